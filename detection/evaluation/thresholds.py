"""What a model's card takes from held-out images: a score threshold for each class, and the error of its boxes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from detection.data.dataset import Sample, class_counts
from detection.detections import Detections
from detection.evaluation.matching import match_all

DEFAULT_THRESHOLD = 0.25
MIN_OBJECTS = 10
"""A class with fewer held-out objects takes the threshold that is best for all classes together."""
_CANDIDATES = np.linspace(0.02, 0.95, 94)
_NEAR_BEST_F1 = 0.01


def _best_threshold(scores: NDArray[np.float32], correct: NDArray[np.bool_], objects: int) -> float | None:
    """The middle of the thresholds whose F1 is near the best. The very best is mostly luck on a small set."""
    found, kept = (len(values) - np.searchsorted(np.sort(values), _CANDIDATES) for values in (scores[correct], scores))
    if not found.any():
        return None
    f1 = 2 * found / (kept + objects)
    good = _CANDIDATES[f1 >= f1.max() - _NEAR_BEST_F1]
    return round(float(good[len(good) // 2]), 2)


def choose_thresholds(
    samples: Sequence[Sample],
    detections: Sequence[Detections],
    class_names: Sequence[str],
    current: Sequence[float] = (),
) -> tuple[float, ...]:
    """The threshold that gives each class its best F1, from detections made with a very low one.

    Args:
        current: Thresholds that classes with too few objects keep.
    """
    matches, counts = match_all(samples, detections), class_counts(samples, len(class_names))
    scores, correct = matches.seen.scores, matches.correct
    shared = _best_threshold(scores, correct, int(counts.sum())) or DEFAULT_THRESHOLD
    thresholds = []
    for class_id, count in enumerate(counts.tolist()):
        own = matches.seen.class_ids == class_id
        best = _best_threshold(scores[own], correct[own], count) if count >= MIN_OBJECTS else None
        thresholds.append(best or (current[class_id] if current else shared))
    return tuple(thresholds)


def box_error(samples: Sequence[Sample], detections: Sequence[Detections]) -> float | None:
    """The RMS error of a correct box's edges, as a share of the true box's side. None if no box is correct."""
    matches = match_all(samples, detections)
    if not matches.correct.any():
        return None
    found, truth = matches.seen.xyxy[matches.correct], matches.true_xyxy[matches.correct]
    return float(np.sqrt(np.mean(((found - truth) / np.tile(truth[:, 2:] - truth[:, :2], 2)) ** 2)))
