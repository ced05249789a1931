"""Scoring a network during training, through the same `Detector` that will run it."""

import math
from collections.abc import Sequence

from detection.card import ModelCard
from detection.data.dataset import Sample
from detection.detections import Detections
from detection.evaluation.coco import LOWEST_SCORE, coco_metrics
from detection.evaluation.thresholds import box_error, choose_thresholds
from detection.inference import Detector
from detection.models.network import Network
from detection.training.run import Scores


def detect_all(network: Network, card: ModelCard, samples: Sequence[Sample]) -> list[Detections]:
    detector = Detector.from_network(network, card)
    return [detector(sample.read(), min_score=LOWEST_SCORE) for sample in samples]


def score(samples: Sequence[Sample], detections: Sequence[Detections], class_names: Sequence[str]) -> Scores:
    """Average precision, which is 0 for images that hold no object."""
    metrics = coco_metrics(samples, detections, class_names)
    map50, map50_95 = (0.0 if math.isnan(value) else value for value in (metrics.map50, metrics.map50_95))
    ap50 = {name: None if math.isnan(value) else value for name, value in metrics.ap50.items()}
    return Scores(images=len(samples), map50=map50, map50_95=map50_95, ap50=ap50)


def calibrated(card: ModelCard, samples: Sequence[Sample], detections: Sequence[Detections]) -> ModelCard:
    """The card with the thresholds that suit these images, and the error of the boxes that pass them."""
    thresholds = choose_thresholds(samples, detections, card.class_names)
    passed = [seen[seen.scores >= [thresholds[i] for i in seen.class_ids]] for seen in detections]
    return card.model_copy(update={"thresholds": thresholds, "box_error": box_error(samples, passed)})
