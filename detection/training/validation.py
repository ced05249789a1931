"""Scoring a network during training, through the same `Detector` that will run it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from detection.card import ModelCard
from detection.data.dataset import Sample, class_counts
from detection.detections import Detections
from detection.evaluation.coco import LOWEST_SCORE, coco_metrics, mask_metrics
from detection.evaluation.matching import match_objects, reaching
from detection.evaluation.thresholds import (
    MIN_IMAGES,
    Evidence,
    Threshold,
    box_error,
    gather_evidence,
    image_counts,
    settle_thresholds,
)
from detection.inference import Detector
from detection.models.network import Network
from detection.training.run import Counts, Scores
from stereo.measuring.locating import ASSUMED_BOX_ERROR


def detect_all(network: Network, card: ModelCard, samples: Sequence[Sample]) -> list[Detections]:
    detector = Detector.from_network(network, card)
    return [detector(sample.read(), min_score=LOWEST_SCORE) for sample in samples]


def score(
    samples: Sequence[Sample],
    detections: Sequence[Detections],
    class_names: Sequence[str],
    thresholds: Sequence[float] = (),
) -> Scores:
    """Average precision, which is 0 for images that hold no object. With thresholds, each class's counts too."""
    metrics = coco_metrics(samples, detections, class_names)
    map50, map50_95 = (0.0 if math.isnan(value) else value for value in (metrics.map50, metrics.map50_95))
    ap50 = {name: None if math.isnan(value) else value for name, value in metrics.ap50.items()}
    evidence = gather_evidence(samples, reaching(detections, thresholds), len(class_names)) if thresholds else []
    classes = {
        name: Counts(objects=own.objects, found=own.correct.sum(), false_alarms=(~own.correct).sum())
        for name, own in zip(class_names, evidence, strict=False)
    }
    scores = Scores(images=len(samples), map50=map50, map50_95=map50_95, ap50=ap50, classes=classes)
    if masks := mask_metrics(samples, detections, class_names):
        scores.mask_map50, scores.mask_map50_95 = masks.map50, masks.map50_95
    return scores


def luck_in(samples: Sequence[Sample], classes: int) -> float:
    """Two standard errors of these images' mAP, if each class's AP were a share of its objects near one half."""
    counts = class_counts(samples, classes)
    return float(np.sqrt(np.sum(1 / counts[counts > 0])) / max(1, np.count_nonzero(counts)))


def witnesses_of(samples: Sequence[Sample], class_ids: Sequence[int]) -> list[Sample]:
    """Some images of each of these classes, and some of any kind for the false alarms."""
    mixed = [samples[index] for index in np.random.default_rng(0).permutation(len(samples))]
    showing = ([sample for sample in mixed if class_id in sample.class_ids][: 2 * MIN_IMAGES] for class_id in class_ids)
    return list(dict.fromkeys(chain(mixed[: 4 * MIN_IMAGES], *showing)))


@dataclass(frozen=True)
class Calibrator:
    """Gives a card the thresholds that suit the held-out images, and the error of the boxes that pass them."""

    card: ModelCard
    held_out: Sequence[Sample]
    min_recall: Mapping[str, float]
    earlier: ModelCard | None = None
    """Its thresholds and error stand, where too few images speak against them."""

    def __call__(
        self, detections: Sequence[Detections], in_training: Sequence[Evidence] = ()
    ) -> tuple[ModelCard, dict[str, Threshold]]:
        names = self.card.class_names
        evidence = gather_evidence(self.held_out, detections, len(names))
        current = dict(zip(self.earlier.class_names, self.earlier.thresholds, strict=True)) if self.earlier else {}
        thresholds = settle_thresholds(evidence, names, current, self.min_recall, in_training)
        values = tuple(threshold.value for threshold in thresholds.values())
        passed = reaching(detections, values)
        error = box_error(self.held_out, passed)
        if sum(map(_finds_any, self.held_out, passed)) < MIN_IMAGES:  # Too few to prove it small.
            error = self.earlier.box_error if self.earlier else error and max(error, ASSUMED_BOX_ERROR)
        return self.card.model_copy(update={"thresholds": values, "box_error": error}), thresholds

    def finally_for(self, network: Network, trained_on: Sequence[Sample]) -> tuple[ModelCard, dict[str, Threshold]]:
        """Also consult the training images, on the classes that too few held-out ones show."""
        classes = len(self.card.class_names)
        thin = np.flatnonzero(image_counts(self.held_out, classes) < MIN_IMAGES).tolist()
        thin = [i for i in thin if not self.earlier or self.card.class_names[i] not in self.earlier.class_names]
        witnesses = witnesses_of(trained_on, thin) if thin else []
        detections = detect_all(network, self.card, [*self.held_out, *witnesses])
        held = len(self.held_out)
        return self(detections[:held], gather_evidence(witnesses, detections[held:], classes) if witnesses else ())


def _finds_any(sample: Sample, seen: Detections) -> bool:
    return bool((match_objects(sample, seen) >= 0).any())
