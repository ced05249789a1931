"""The task-aligned assigner: which cells answer for which object."""

from typing import NamedTuple

import torch
from torch import Tensor

from detection.models.head import Prediction, decode_boxes
from detection.training.overlap import complete_iou

CELLS_PER_OBJECT = 10
SCORE_POWER = 0.5
OVERLAP_POWER = 6.0


class Targets(NamedTuple):
    """The objects of a whole batch, one row each."""

    image_ids: Tensor
    class_ids: Tensor
    xyxy: Tensor
    presence: Tensor  # 1, or the image's share in a Mixup blend.
    points: Tensor | None = None  # For a model with outlines. See `outline_points`.


class Assignment(NamedTuple):
    """One row for each positive cell."""

    objects: Tensor
    cells: Tensor
    quality: Tensor  # The soft label, in 0..1.


def rank_in_group(groups: Tensor, values: Tensor) -> Tensor:
    """Each value's place within its group, 0 for the largest."""
    order = values.argsort(descending=True, stable=True)
    sorted_groups, regrouping = groups[order].sort(stable=True)
    places = torch.arange(len(groups), device=groups.device) - torch.searchsorted(sorted_groups, sorted_groups)
    return torch.empty_like(places).index_put_((order[regrouping],), places)


@torch.no_grad()
def assign(prediction: Prediction, targets: Targets) -> Assignment:
    """Give each object the cells inside it that already predict it best. Only such pairs are ever computed."""
    middles = (targets.xyxy[:, :2] + targets.xyxy[:, 2:]) / 2
    # An object narrower than a cell may hold no cell's centre, and would never be learnt.
    reach = (targets.xyxy[:, 2:] - middles).clamp(min=prediction.strides[0] * 0.501)
    x, y = prediction.centres.T.contiguous()
    inside = ((x - middles[:, :1]).abs_() < reach[:, :1]) & ((y - middles[:, 1:]).abs_() < reach[:, 1:])
    objects, cells = inside.nonzero(as_tuple=True)

    images = targets.image_ids[objects]
    boxes = decode_boxes(prediction.side_logits[images, cells], prediction.centres[cells], prediction.strides[cells])
    overlap = complete_iou(boxes, targets.xyxy[objects]).clamp(min=0)
    score = prediction.class_logits[images, cells, targets.class_ids[objects]].float().sigmoid()
    alignment = score**SCORE_POWER * overlap**OVERLAP_POWER

    best = (rank_in_group(objects, alignment) < CELLS_PER_OBJECT).nonzero()[:, 0]
    kept = best[rank_in_group(images[best] * len(x) + cells[best], overlap[best]) == 0]
    objects, cells, overlap, alignment = objects[kept], cells[kept], overlap[kept], alignment[kept]

    def object_maximum(values: Tensor) -> Tensor:
        return values.new_zeros(len(middles)).scatter_reduce_(0, objects, values, "amax")[objects]

    return Assignment(objects, cells, alignment / object_maximum(alignment).clamp(min=1e-30) * object_maximum(overlap))
