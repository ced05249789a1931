"""The detection loss."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from detection.card import MAPS
from detection.models.head import BINS, Prediction, decode_boxes
from detection.models.outliner import maps_at
from detection.presets import DetectorConfig
from detection.training.assigner import CELLS_PER_OBJECT, Assignment, Targets, assign, rank_in_group
from detection.training.overlap import box_loss, iou

BOX_GAIN, CLASS_GAIN, DFL_GAIN, OUTLINE_GAIN = 7.5, 0.5, 1.5, 4.0
MAX_WEIGHT_RATIO = 5.0


class Loss(NamedTuple):
    """Sums over a batch. Dividing by `mass`, the sum of the soft labels, gives means."""

    box: Tensor
    cls: Tensor
    dfl: Tensor
    outline: Tensor
    iou: Tensor  # For the record only.
    mass: Tensor

    @property
    def total(self) -> Tensor:
        return self.box + self.cls + self.dfl + self.outline


def class_weights(counts: Tensor, max_ratio: float = MAX_WEIGHT_RATIO) -> Tensor:
    """Weights inverse to the counts, at most `max_ratio` apart, with a mean of 1. Empty classes get 1."""
    present = counts > 0
    inverse = 1 / counts[present].float().clamp(min=counts.max() / max_ratio)
    return torch.ones(len(counts)).masked_scatter(present, inverse / inverse.mean())


def distribution_focal_loss(side_logits: Tensor, distances: Tensor) -> Tensor:
    """Cross-entropy with the two bins around each of (cells, 4) true distances in strides, averaged over sides."""
    bins = torch.arange(BINS, device=distances.device)
    shares = (1 - (distances.clamp(0, BINS - 1.01)[..., None] - bins).abs()).clamp(min=0)
    return -(shares * side_logits.unflatten(-1, (4, BINS)).log_softmax(-1)).sum(-1).mean(-1)


def outline_loss(prediction: Prediction, targets: Targets, assignment: Assignment) -> Tensor:
    """Cross-entropy and Dice loss over each object's window, estimated from its points, and summed as the others are.

    An object's cells share its points, so they are laid side by side, and one product gives all their masks.
    """
    objects, cells, quality = assignment
    if prediction.mixes is None or prediction.maps is None or targets.points is None:
        return quality.new_zeros(())
    places = objects, rank_in_group(objects, quality)
    mixes = quality.new_zeros(len(targets.points), CELLS_PER_OBJECT, MAPS)
    mixes[places] = prediction.mixes[targets.image_ids[objects], cells].float()
    logits = mixes @ maps_at(prediction.maps, targets.image_ids, targets.points[..., :2]).mT
    truth, shares = targets.points[:, None, :, 2], targets.points[:, None, :, 3]
    entropy = (shares * (F.softplus(logits) - truth * logits)).sum(-1)
    chances = logits.sigmoid()
    dice = (shares * (chances - truth).abs()).sum(-1) / (shares * (chances + truth)).sum(-1).clamp(min=1e-6)
    return (quality * (entropy + dice)[places]).sum()


def detection_loss(
    prediction: Prediction, targets: Targets, config: DetectorConfig, weights: Tensor | None = None
) -> Loss:
    """Score a prediction. `weights` scales each class's share of the classification loss."""
    objects, cells, quality = assign(prediction, targets)
    images, truth = targets.image_ids[objects], targets.xyxy[objects]
    quality = quality * targets.presence[objects]

    labels = torch.zeros_like(prediction.class_logits, dtype=torch.float32)
    labels[images, cells, targets.class_ids[objects]] = quality
    classification = F.binary_cross_entropy_with_logits(
        prediction.class_logits.float(), labels, weights, reduction="sum"
    )

    side_logits = prediction.side_logits.flatten(0, 1).index_select(0, images * len(prediction.centres) + cells).float()
    centres, strides = prediction.centres[cells], prediction.strides[cells]
    boxes = decode_boxes(side_logits, centres, strides)
    distances = torch.cat([centres - truth[:, :2], truth[:, 2:] - centres], 1) / strides
    return Loss(
        box=BOX_GAIN * (quality * box_loss(config.box_loss, boxes, truth)).sum(),
        cls=CLASS_GAIN * classification,
        dfl=DFL_GAIN * (quality * distribution_focal_loss(side_logits, distances)).sum(),
        outline=OUTLINE_GAIN * outline_loss(prediction, targets, Assignment(objects, cells, quality)),
        iou=(quality * iou(boxes.detach(), truth)).sum(),
        mass=quality.sum(),
    )
