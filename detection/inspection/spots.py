"""One spot is one finding, however many boxes, classes and detectors mark it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from detection.boxes import areas, box_iou, intersections
from detection.detections import Outline
from detection.inspection.outlines import Size, as_mask
from detection.inspection.tags import Tag
from stereo.geometry.arrays import Floats

INSIDE = 0.6
"""A box lies in another if they share this much of its area."""
ALIKE = 0.5
"""Boxes are alike in size if the shorter diagonal is this share of the longer. A screw in a stain is its own thing."""
_SAME_EXTENT = 0.55  # IoU


@dataclass(frozen=True, eq=False, kw_only=True)
class Mark:
    """One box from one detector.

    Attributes:
        rank: Of the marks on one spot, the highest names it.
        box_error: The RMS error of its edges, as a share of its sides.
        catch_all: Whether its label says only that something is amiss.
    """

    label: str
    score: float
    rank: tuple[float, ...]
    xyxy: Floats
    outline: Outline | None
    box_error: float
    equipment: bool
    catch_all: bool


@dataclass(frozen=True, eq=False)
class Spot:
    """The marks on one thing.

    Attributes:
        marks: By falling rank.
        shape: The one to measure: the first with an outline of the whole thing, or else the first.
    """

    marks: tuple[Mark, ...]
    shape: Mark


def find_spots(marks: Sequence[Mark], tags: Iterable[Tag], size: Size) -> list[Spot]:
    """Group marks, and keep their order. A defect marked on an asset's tag is dropped."""
    labels = np.reshape([tag.label_xyxy for tag in tags], (-1, 4))
    order = {mark: index for index, mark in enumerate(marks)}
    kept = [mark for mark in marks if mark.equipment or not _lies_in(mark.xyxy[None], labels).any()]
    spots = _grouped(sorted(kept, key=lambda mark: mark.rank, reverse=True), size) if kept else []
    return sorted(spots, key=lambda spot: order[spot.marks[0]])


def _grouped(marks: Sequence[Mark], size: Size) -> list[Spot]:
    boxes = np.array([mark.xyxy for mark in marks])
    diagonals = np.hypot(*(boxes[:, 2:] - boxes[:, :2]).T)
    inside, smaller = _lies_in(boxes, boxes), diagonals[:, None] < ALIKE * diagonals
    same_thing = (inside | inside.T) & ~(smaller | smaller.T)

    groups: dict[int, list[int]] = {}
    for index, mark in enumerate(marks):
        earlier = (first for first in np.flatnonzero(same_thing[index]).tolist() if first in groups)
        first = next((first for first in earlier if _can_be_one(mark, marks[first], size)), index)
        groups.setdefault(first, []).append(index)
    shapes = {
        first: next((marks[index] for index in group if _outlines_whole(marks[index], marks[first])), marks[first])
        for first, group in groups.items()
    }

    # A detector often marks a piece of a long defect as well as the whole.
    for first in sorted(groups, key=lambda first: diagonals[first]):
        piece = marks[first]
        for whole in np.flatnonzero(inside[first] & smaller[first]).tolist():
            alike = piece.catch_all or piece.label == marks[whole].label
            if whole in groups and alike and not piece.equipment and _can_be_one(piece, marks[whole], size):
                groups[whole] += groups.pop(first)
                break
    return [Spot(tuple(marks[index] for index in sorted(group)), shapes[first]) for first, group in groups.items()]


def _outlines_whole(mark: Mark, named: Mark) -> bool:
    """A change may be only the shaded half of a dent."""
    return mark.outline is not None and box_iou(mark.xyxy[None], named.xyxy[None]).item() > _SAME_EXTENT


def _lies_in(boxes: Floats, others: Floats) -> NDArray[np.bool_]:
    return intersections(boxes, others) > INSIDE * areas(boxes)[:, None].clip(0)


def _can_be_one(mark: Mark, other: Mark, size: Size) -> bool:
    """A defect on a meter is not the meter, and two outlines that don't touch are two things."""
    if mark.equipment or other.equipment:
        return mark.label == other.label
    if mark.outline is None or other.outline is None:
        return True
    return bool((as_mask(mark.outline, size) & as_mask(other.outline, size)).any())
