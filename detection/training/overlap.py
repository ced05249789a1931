"""How well boxes match, pair by pair. Boxes are (..., 4) corners."""

import math

import torch
from torch import Tensor

EPSILON = 1e-7
FOCALER_FULL_IOU = 0.95
PIOU_FOCUS = 1.3


def _sides(boxes: Tensor) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def _area(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]


def iou(boxes: Tensor, truth: Tensor) -> Tensor:
    common = _area((boxes[..., 2:].minimum(truth[..., 2:]) - boxes[..., :2].maximum(truth[..., :2])).clamp(min=0))
    return common / (_area(_sides(boxes)) + _area(_sides(truth)) - common + EPSILON)


def complete_iou(boxes: Tensor, truth: Tensor) -> Tensor:
    """IoU, less penalties for the distance between the centres and for unequal aspect ratios."""
    overlap = iou(boxes, truth)
    hull = boxes[..., 2:].maximum(truth[..., 2:]) - boxes[..., :2].minimum(truth[..., :2])
    shift = ((boxes - truth)[..., :2] + (boxes - truth)[..., 2:]) / 2
    angle, true_angle = (torch.atan(side[..., 0] / (side[..., 1] + EPSILON)) for side in map(_sides, (boxes, truth)))
    aspect = 4 / math.pi**2 * (angle - true_angle).square()
    trade_off = (aspect / (1 - overlap + aspect + EPSILON)).detach()
    return overlap - shift.square().sum(-1) / (hull.square().sum(-1) + EPSILON) - trade_off * aspect


def box_loss(kind: str, boxes: Tensor, truth: Tensor) -> Tensor:
    """The loss that `DetectorConfig.box_loss` names: zero for a perfect box, and never negative."""
    if kind == "ciou":
        return 1 - complete_iou(boxes, truth)
    overlap = iou(boxes, truth)
    if kind.startswith("focaler"):
        overlap = (overlap / FOCALER_FULL_IOU).clamp(max=1)
    edge_error = ((boxes - truth).abs() / (_sides(truth).tile(2) + EPSILON)).mean(-1)
    loss = (1 - overlap) + (1 - torch.exp(-edge_error.square()))
    if kind.endswith("2"):
        quality = PIOU_FOCUS * torch.exp(-edge_error)
        return 3 * quality * torch.exp(-quality.square()) * loss
    return loss
