"""Large images: overlapping tiles and one whole-image pass, merged so that each object appears once."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from detection.boxes import Boxes, box_iou, intersections
from detection.data.preprocessing import Size
from detection.detections import Detections

Window = tuple[int, int, int, int]
"""x1, y1, x2, y2 in the image."""

OVERLAP = 0.2
"""The least share of a tile's side that its neighbour sees too."""
_CUT_SHARE = 0.015
"""A box this near a tile's inner edge, as a share of the tile's side, may be part of something larger."""
_SAME_OBJECT_IOU = 0.4


def tile_windows(image_size: Size, tile_size: Size) -> list[Window]:
    """Cover an image with evenly spread tiles, row by row."""
    spans = []
    for length, side in zip(image_size, tile_size, strict=True):
        side = min(side, length)
        count = math.ceil((length - side) / (side * (1 - OVERLAP))) + 1
        spans.append([(round(start), round(start) + side) for start in np.linspace(0, length - side, count)])
    return [(x1, y1, x2, y2) for (y1, y2), (x1, x2) in itertools.product(spans[1], spans[0])]


@dataclass(frozen=True, eq=False)
class _View:
    """What one pass saw, in the image's pixels."""

    window: NDArray[np.float32]
    seen: Detections
    first: int
    """The number of its first box among those of all views."""


def _clearance(xyxy: Boxes, windows: Boxes, image_size: Size) -> Boxes:
    """How far boxes lie inside windows, as a share of the window's side. The image's own edges cut nothing."""
    gaps = (xyxy - windows) * [1, 1, -1, -1] / np.tile(windows[..., 2:] - windows[..., :2], 2)
    return np.where(windows == [0, 0, *image_size], OVERLAP, gaps).min(axis=-1)


def _links(first: _View, second: _View) -> Iterator[tuple[int, int]]:
    """Pair the boxes of two views that agree within the area that both views saw."""
    low, high = np.maximum(first.window[:2], second.window[:2]), np.minimum(first.window[2:], second.window[2:])
    overlap = box_iou(*(view.seen.xyxy.clip(np.tile(low, 2), np.tile(high, 2)) for view in (first, second)))
    rows, columns = np.nonzero((overlap >= _SAME_OBJECT_IOU) & (first.seen.class_ids[:, None] == second.seen.class_ids))
    strength = overlap[rows, columns] * np.sqrt(first.seen.scores[rows] * second.seen.scores[columns])
    taken: set[int] = set()
    for index in np.argsort(-strength):
        pair = first.first + int(rows[index]), second.first + int(columns[index])
        if taken.isdisjoint(pair):
            taken.update(pair)
            yield pair


def _objects(views: Sequence[_View]) -> list[list[int]]:
    """Group the boxes of all views by the object that they show."""
    leaders = list(range(sum(len(view.seen) for view in views)))

    def leader(box: int) -> int:
        while leaders[box] != box:
            leaders[box] = leaders[leaders[box]]
            box = leaders[box]
        return box

    views = [view for view in views if len(view.seen)]
    windows = np.array([view.window for view in views]).reshape(-1, 4)
    for index, view in enumerate(views):
        for neighbour in np.flatnonzero(intersections(view.window[None], windows[:index])):
            for one, other in _links(view, views[neighbour]):
                leaders[leader(one)] = leader(other)
    groups = defaultdict(list)
    for box in range(len(leaders)):
        groups[leader(box)].append(box)
    return list(groups.values())


def detect_in_tiles(detect: Callable[[Window], Detections], image_size: Size, tile_size: Size) -> Detections:
    """Find the objects of a large image, best first.

    Args:
        detect: Gives the objects in a window of the image, in the image's pixels.
    """
    windows = [*tile_windows(image_size, tile_size), (0, 0, *image_size)]
    passes = [detect(window) for window in windows]
    # The whole-image pass is coarse, so it has no say on what is small enough to lie whole in some tile.
    sides = passes[-1].xyxy[:, 2:] - passes[-1].xyxy[:, :2]
    passes[-1] = passes[-1][(sides > (OVERLAP - 2 * _CUT_SHARE) * np.array(tile_size)).any(axis=1)]
    counts, areas = [len(seen) for seen in passes], np.array(windows, np.float32)
    firsts = np.cumsum([0, *counts]).tolist()

    seen = Detections.join(passes)
    clearance = _clearance(seen.xyxy, areas.repeat(counts, axis=0), image_size)
    # Best is the tile that holds the box farthest from its edges; then the whole image; then the pieces.
    clearance[firsts[-2] :] = _CUT_SHARE
    xyxy, scores, kept = seen.xyxy.copy(), seen.scores.copy(), []
    for group in _objects([_View(*view) for view in zip(areas, passes, firsts, strict=False)]):
        best = max(group, key=clearance.__getitem__)
        if clearance[best] < _CUT_SHARE:
            xyxy[best] = *seen.xyxy[group, :2].min(axis=0), *seen.xyxy[group, 2:].max(axis=0)
            if _clearance(xyxy[best], areas[:-1], image_size).max() >= 2 * _CUT_SHARE:
                continue  # Another tile saw all of this, and found no such object.
        scores[best] = seen.scores[group].max()
        kept.append(best)
    return replace(seen, xyxy=xyxy, scores=scores)[sorted(kept, key=scores.__getitem__, reverse=True)]
