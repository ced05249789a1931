"""The figures of an evaluation. They run from 0 to 1, and are None where the data can't give them."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

import numpy as np
from numpy.typing import NDArray

from detection.boxes import Boxes, areas
from detection.data.dataset import Sample
from detection.detections import Detections
from detection.evaluation.coco import SIZES, CocoMetrics
from detection.evaluation.matching import match_all, match_objects

_SIZE_LIMITS = (32**2, 96**2)


@dataclass(frozen=True)
class Scores:
    """Counts, precision, recall and F1 are at the model's thresholds and IoU 0.5. The others use every score."""

    objects: int
    found: int
    false_alarms: int
    precision: float | None
    recall: float | None
    recall_interval: tuple[float, float] | None
    """Wilson's 95% interval."""
    f1: float | None
    map50: float | None
    map50_95: float | None
    roc_auc: float | None
    """The chance that an image with the class outscores one without it, an image's score being its best box's."""


def wilson_interval(hits: int, trials: int) -> tuple[float, float]:
    z = NormalDist().inv_cdf(0.975)
    centre, half = hits + z**2 / 2, z * (hits * (trials - hits) / trials + z**2 / 4) ** 0.5
    return max(0.0, (centre - half) / (trials + z**2)), min(1.0, (centre + half) / (trials + z**2))


def aligned(table: Sequence[Sequence[str]]) -> list[str]:
    """Rows of a name and figures, as lines with the figures in columns."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table]


def roc_curve(scores: NDArray[np.floating], positive: NDArray[np.bool_]) -> NDArray[np.float64] | None:
    """(2, N) false and true positive rates as the threshold falls. None unless both kinds of case occur."""
    if positive.all() or not positive.any():
        return None
    thresholds = np.r_[np.inf, np.unique(scores)[::-1]]
    kinds = np.sort(scores[~positive]), np.sort(scores[positive])
    return np.array([1 - np.searchsorted(kind, thresholds) / len(kind) for kind in kinds])


def image_roc_curves(
    samples: Sequence[Sample], detections: Sequence[Detections], class_names: Sequence[str]
) -> dict[str, NDArray[np.float64]]:
    """For each class, how well an image's best score tells whether the image holds that class."""
    best, holds = np.zeros((len(samples), len(class_names))), np.zeros((len(samples), len(class_names)), bool)
    for row, (sample, seen) in enumerate(zip(samples, detections, strict=True)):
        np.maximum.at(best[row], seen.class_ids, seen.scores)
        holds[row, sample.class_ids] = True
    curves = {name: roc_curve(best[:, index], holds[:, index]) for index, name in enumerate(class_names)}
    return {name: curve for name, curve in curves.items() if curve is not None}


def area_under(curve: NDArray[np.float64]) -> float:
    return float(np.trapezoid(curve[1], curve[0]))


def confusion_matrix(samples: Sequence[Sample], reported: Sequence[Detections], classes: int) -> NDArray[np.int64]:
    """Counts by true class (rows) and reported class (columns). The last row and column stand for nothing."""
    counts = np.zeros((classes + 1, classes + 1), np.int64)
    for sample, seen in zip(samples, reported, strict=True):
        matches = match_objects(sample, seen, any_class=True)
        np.add.at(counts, (np.r_[sample.class_ids, classes][matches], seen.class_ids), 1)
        np.add.at(counts[:, classes], np.delete(sample.class_ids, matches[matches >= 0]), 1)
    return counts


def _size_ids(xyxy: Boxes) -> NDArray[np.intp]:
    return np.digitize(areas(xyxy), _SIZE_LIMITS)


def score_groups(
    samples: Sequence[Sample], reported: Sequence[Detections], coco: CocoMetrics, roc_auc: dict[str, float]
) -> tuple[Scores, dict[str, Scores], dict[str, Scores]]:
    """The scores of all objects, by class, and by size. A false alarm counts towards the size of its own box."""
    matches = match_all(samples, reported)
    true_classes = np.concatenate([sample.class_ids for sample in samples])
    true_sizes = _size_ids(np.concatenate([sample.xyxy for sample in samples]))
    sizes = _size_ids(np.where(matches.correct[:, None], matches.true_xyxy, matches.seen.xyxy))

    def scores(objects: int, correct: NDArray[np.bool_], auc: float | None, name: str | None, size: str) -> Scores:
        found = int(correct.sum())
        return Scores(
            objects=objects,
            found=found,
            false_alarms=len(correct) - found,
            precision=found / len(correct) if len(correct) else None,
            recall=found / objects if objects else None,
            recall_interval=wilson_interval(found, objects) if objects else None,
            f1=2 * found / (objects + len(correct)) if objects else None,
            map50=coco.average(strict=False, name=name, size=size) if objects else None,
            map50_95=coco.average(strict=True, name=name, size=size) if objects else None,
            roc_auc=auc,
        )

    overall = scores(len(true_classes), matches.correct, fmean(roc_auc.values()) if roc_auc else None, None, "all")
    by_class = {
        name: scores(
            int((true_classes == i).sum()), matches.correct[matches.seen.class_ids == i], roc_auc.get(name), name, "all"
        )
        for i, name in enumerate(coco.class_names)
    }
    by_size = {
        size: scores(int((true_sizes == i).sum()), matches.correct[sizes == i], None, None, size)
        for i, size in enumerate(SIZES[1:])
    }
    return overall, by_class, by_size
