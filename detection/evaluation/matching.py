"""Which detection found which object."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from detection.boxes import Boxes, box_iou
from detection.data.dataset import Sample
from detection.detections import Detections

MATCH_IOU = 0.5


def reaching(detections: Sequence[Detections], thresholds: Sequence[float]) -> list[Detections]:
    """Of each image's detections, those that reach their class's threshold."""
    least = np.array(thresholds, np.float32)
    return [seen[seen.scores >= least[seen.class_ids]] for seen in detections]


def match_objects(sample: Sample, seen: Detections, *, any_class: bool = False) -> NDArray[np.intp]:
    """For each detection, the index of the object that it found, or -1. Higher scores choose first, as in COCO."""
    overlap = box_iou(seen.xyxy, sample.xyxy)
    if not any_class:
        overlap *= seen.class_ids[:, None] == sample.class_ids
    matches = np.full(len(seen), -1)
    order = np.argsort(-seen.scores, kind="stable")
    for index in order[overlap[order].max(axis=1, initial=0) >= MATCH_IOU]:
        best = overlap[index].argmax()
        if overlap[index, best] >= MATCH_IOU:
            matches[index], overlap[:, best] = best, 0
    return matches


@dataclass(frozen=True, eq=False)
class Matches:
    """All detections on a set of images, end to end, each with the object that it found."""

    seen: Detections
    true_xyxy: Boxes
    """NaN for a false alarm."""

    @property
    def correct(self) -> NDArray[np.bool_]:
        return np.isfinite(self.true_xyxy[:, 0])


def match_all(samples: Sequence[Sample], detections: Sequence[Detections]) -> Matches:
    truths = [
        np.vstack([sample.xyxy, np.full(4, np.nan)])[match_objects(sample, seen)]
        for sample, seen in zip(samples, detections, strict=True)
    ]
    return Matches(Detections.join(detections), np.concatenate([np.empty((0, 4)), *truths]))
