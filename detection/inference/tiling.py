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
from detection.detections import Detections, Outline
from detection.patches import Patch

Window = tuple[int, int, int, int]
"""x1, y1, x2, y2 in the image."""

OVERLAP = 0.2
"""The least share of a tile's side that its neighbour sees too."""
_CUT_SHARE = 0.015
"""A box this near a tile's inner edge, as a share of the tile's side, may be part of something larger."""
_SAME_OBJECT_IOU, _SAME_OUTLINE_IOU = 0.4, 0.3
_MOST_OF_A_BOX = 0.7
HEARD_SHARE = 0.5
"""A tile reports scores down to this share of a threshold, so that a near miss doesn't count as nothing."""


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
    alike = first.seen.class_ids[:, None] == second.seen.class_ids
    rows, columns = np.nonzero((overlap >= _SAME_OBJECT_IOU) & alike)
    strength = overlap[rows, columns] * np.sqrt(first.seen.scores[rows] * second.seen.scores[columns])
    taken: set[int] = set()
    for index in np.argsort(-strength):
        pair = first.first + int(rows[index]), second.first + int(columns[index])
        if taken.isdisjoint(pair):
            taken.update(pair)
            yield pair
    # The boxes around two stretches of a slanting crack differ even there. And a crack may cross a seam twice.
    if first.seen.outlines and second.seen.outlines:
        shared = [*low.astype(int).tolist(), *high.astype(int).tolist()]
        for row, column in np.argwhere((overlap > 0) & alike).tolist():
            if _outlines_agree(first.seen.outlines[row], second.seen.outlines[column], shared):
                yield first.first + row, second.first + column


def _outlines_agree(first: Outline | None, second: Outline | None, window: Sequence[int]) -> bool:
    if not (isinstance(first, Patch) and isinstance(second, Patch)):
        return False
    one, other = first.within(window), second.within(window)
    return bool(np.count_nonzero(one & other) > _SAME_OUTLINE_IOU * np.count_nonzero(one | other))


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


def _is_better(joined: Patch, box: Boxes, window: Boxes, image_size: Size) -> bool:
    """Whether the outline that is joined from all tiles beats what the best pass saw in its window."""
    extent = np.array(joined.box, np.float32)
    if (window == (0, 0, *image_size)).all():  # Tiles draw finer outlines, but may have found only a part.
        return bool(intersections(extent[None], box[None]).item() > _MOST_OF_A_BOX * np.prod(box[2:] - box[:2]))
    return bool(_clearance(extent, window, image_size) < _CUT_SHARE)


def _joint_score(says: NDArray[np.floating], tiles: NDArray[np.intp], scores: NDArray[np.float32]) -> float:
    """The mean over the tiles that hold a place whole, with 0 for those that found nothing there.

    The best of several looks would be too high, and overlapping tiles would multiply the false alarms.
    """
    given = np.zeros(len(says))
    np.maximum.at(given, tiles, scores)
    return float(np.average(given, weights=says) if says.any() else given.max())


def detect_in_tiles(
    detect: Callable[[Window], Detections],
    image_size: Size,
    tile_size: Size,
    knows_whole: Callable[[], bool] = lambda: False,
) -> Detections:
    """Find the objects of a large image, best first.

    Args:
        detect: Gives the objects in a window of the image, in the image's pixels. The last is the whole image.
        knows_whole: Asked after that. If the model knows such views, they may show it what the tiles don't.
    """
    windows = [*tile_windows(image_size, tile_size), (0, 0, *image_size)]
    passes, trusts_whole = [detect(window) for window in windows], knows_whole()
    # The whole-image pass is coarse, so it has no say on what is small enough to lie whole in some tile.
    sides = passes[-1].xyxy[:, 2:] - passes[-1].xyxy[:, :2]
    passes[-1] = passes[-1][(sides > (OVERLAP - 2 * _CUT_SHARE) * np.array(tile_size)).any(axis=1)]
    counts, areas = [len(seen) for seen in passes], np.array(windows, np.float32)
    firsts = np.cumsum([0, *counts]).tolist()

    seen, sources = Detections.join(passes), np.repeat(np.arange(len(windows)), counts)
    clearance = _clearance(seen.xyxy, areas[sources], image_size)
    # Best is the tile that holds the box farthest from its edges; then the whole image; then the pieces.
    clearance[firsts[-2] :] = _CUT_SHARE
    xyxy, scores, outlines, kept = seen.xyxy.copy(), seen.scores.copy(), list(seen.outlines or ()), []
    for group in _objects([_View(*view) for view in zip(areas, passes, firsts, strict=False)]):
        best, tiled = max(group, key=clearance.__getitem__), [box for box in group if box < firsts[-2]]
        if clearance[best] < _CUT_SHARE:
            xyxy[best] = *seen.xyxy[group, :2].min(axis=0), *seen.xyxy[group, 2:].max(axis=0)
        if outlines and (pieces := [piece for box in tiled if isinstance(piece := outlines[box], Patch)]):
            joined = Patch.union(pieces)
            if _is_better(joined, xyxy[best], areas[sources[best]], image_size):
                xyxy[best], outlines[best] = joined.box, joined
        # A tile has the more say, the more it sees around the place.
        says = (_clearance(xyxy[best], areas[:-1], image_size) - _CUT_SHARE).clip(0, OVERLAP)
        scores[best] = _joint_score(says, sources[tiled], seen.scores[tiled])
        if trusts_whole or not says.any():
            scores[best] = seen.scores[np.setdiff1d(group, tiled)].max(initial=scores[best])
        kept += [best] if scores[best] else []
    merged = replace(seen, xyxy=xyxy, scores=scores, outlines=seen.outlines and tuple(outlines))
    return merged[sorted(kept, key=scores.__getitem__, reverse=True)]
