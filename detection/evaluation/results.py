"""A detector's results on labelled images."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from statistics import median
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from detection.card import ModelCard
from detection.data.dataset import Sample
from detection.detections import Detections
from detection.evaluation.coco import LOWEST_SCORE, CocoMetrics, coco_metrics, mask_metrics
from detection.evaluation.matching import reaching
from detection.evaluation.scores import (
    Scores,
    aligned,
    area_under,
    confusion_matrix,
    image_roc_curves,
    roc_curve,
    score_groups,
)
from detection.inference.detector import Detector
from stereo.support.progress import progress

EVALUATION_VERSION = 1
_TIMED_IMAGES = 10


@dataclass(frozen=True, eq=False)
class Evaluation:
    card: ModelCard
    samples: Sequence[Sample]
    detections: Sequence[Detections]
    """For each sample, down to a score of 0.001."""
    runtime: str
    ms_per_image: float
    """The median, from a decoded image to boxes at the model's thresholds."""
    parameters: int | None = None
    flops: int | None = None
    """For one pass of the network, with a multiply-add as two. Neither figure is known for an export."""

    @classmethod
    def measure(cls, detector: Detector, samples: Sequence[Sample]) -> Self:
        """Run a detector on samples whose class numbers are its own."""
        detections = []
        times_s: list[float] = []
        for sample in progress(samples, "Evaluating"):
            image = sample.read()
            detections.append(detector(image, min_score=min(LOWEST_SCORE, *detector.card.thresholds)))
            if len(times_s) < _TIMED_IMAGES:
                started = time.perf_counter()
                detector(image)
                times_s.append(time.perf_counter() - started)
        return cls(detector.card, samples, detections, detector.runtime, 1000 * median(times_s))

    @cached_property
    def reported(self) -> list[Detections]:
        """The detections that reach the model's thresholds."""
        return reaching(self.detections, self.card.thresholds)

    @cached_property
    def coco(self) -> CocoMetrics:
        return coco_metrics(self.samples, self.detections, self.card.class_names)

    @cached_property
    def masks(self) -> CocoMetrics | None:
        """Average precision by outlines, if both the model and the labels have them."""
        return mask_metrics(self.samples, self.detections, self.card.class_names)

    def _mask_figures(self, name: str | None = None, size: str = "all") -> dict[str, float | None]:
        if self.masks is None:
            return {}
        values = [self.masks.average(strict=strict, name=name, size=size) for strict in (False, True)]
        return {key: None if np.isnan(v) else v for key, v in zip(("mask_map50", "mask_map50_95"), values, strict=True)}

    @cached_property
    def roc_curves(self) -> dict[str, NDArray[np.float64]]:
        return image_roc_curves(self.samples, self.detections, self.card.class_names)

    @cached_property
    def _groups(self) -> tuple[Scores, dict[str, Scores], dict[str, Scores]]:
        areas = {name: area_under(curve) for name, curve in self.roc_curves.items()}
        return score_groups(self.samples, self.reported, self.coco, areas)

    @property
    def overall(self) -> Scores:
        """Counts are pooled over all objects. The mAPs and the AUC are means over the classes."""
        return self._groups[0]

    @property
    def by_class(self) -> dict[str, Scores]:
        return self._groups[1]

    @property
    def by_size(self) -> dict[str, Scores]:
        return self._groups[2]

    @cached_property
    def confusion(self) -> NDArray[np.int64]:
        return confusion_matrix(self.samples, self.reported, len(self.card.class_names))

    @property
    def clean(self) -> NDArray[np.bool_]:
        """Which images hold no object."""
        return np.array([not len(sample.xyxy) for sample in self.samples])

    @property
    def false_alarms_per_clean_image(self) -> float | None:
        return float(np.mean([len(seen) for seen in self.reported], where=self.clean)) if self.clean.any() else None

    @property
    def clean_roc_auc(self) -> float | None:
        """The chance that an image with any object outscores a clean one."""
        curve = roc_curve(np.array([seen.scores.max(initial=0) for seen in self.detections]), ~self.clean)
        return None if curve is None else area_under(curve)

    def to_json(self) -> dict[str, Any]:
        thresholds = dict(zip(self.card.class_names, self.card.thresholds, strict=True))
        return {
            "version": EVALUATION_VERSION,
            "images": len(self.samples),
            **asdict(self.overall),
            **self._mask_figures(),
            "false_alarms_per_image": self.overall.false_alarms / len(self.samples),
            "clean_images": int(self.clean.sum()),
            "false_alarms_per_clean_image": self.false_alarms_per_clean_image,
            "clean_roc_auc": self.clean_roc_auc,
            "classes": {
                name: asdict(row) | self._mask_figures(name) | {"threshold": thresholds[name]}
                for name, row in self.by_class.items()
            },
            "sizes": {size: asdict(row) | self._mask_figures(size=size) for size, row in self.by_size.items()},
            "confusion": self.confusion.tolist(),
            **{name: getattr(self, name) for name in ("parameters", "flops", "runtime", "ms_per_image")},
        }

    def summary(self) -> str:
        """The figures as a table, in per cent."""
        rows = [("all", self.overall, self._mask_figures())]
        rows += [(name, row, self._mask_figures(name)) for name, row in self.by_class.items()]
        sizes = [(size, row) for size, row in self.by_size.items() if row.objects]
        rows += [(f"{size} objects", row, self._mask_figures(size=size)) for size, row in sizes]
        header = ["", "objects", "precision", "recall", "(95%)", "F1", "mAP50", "mAP50-95", "ROC AUC"]
        header += ["mask mAP50", "mAP50-95"] if self.masks else []
        lines = aligned([header, *([name, *_cells(row), *_per_cent(*masks.values())] for name, row, masks in rows)])
        alarms = f"False alarms: {self.overall.false_alarms / len(self.samples):.2f} an image in {len(self.samples)}"
        if self.false_alarms_per_clean_image is not None:
            alarms += f", and {self.false_alarms_per_clean_image:.2f} an image in the {self.clean.sum()} clean ones"
        cost = f"{self.ms_per_image:.1f} ms an image on {self.runtime}"
        if self.parameters and self.flops:
            cost += f", {self.parameters:,} parameters, {self.flops / 1e9:.2f} GFLOPs a pass"
        definition = "ROC AUC is the chance that an image with the class outscores one without it."
        return "\n".join([*lines, "", f"{alarms}.", f"{cost}.", definition])


def _per_cent(*values: float | None) -> list[str]:
    return ["-" if value is None else f"{100 * value:.1f}" for value in values]


def _cells(row: Scores) -> list[str]:
    interval = "-".join(f"{100 * end:.0f}" for end in row.recall_interval or ()) or "-"
    later = _per_cent(row.f1, row.map50, row.map50_95, row.roc_auc)
    return [str(row.objects), *_per_cent(row.precision, row.recall), interval, *later]
