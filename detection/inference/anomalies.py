"""From a model of good photos to a map, a score and outlines. Learning and every runtime share this."""

import itertools
import math
from collections.abc import Callable, Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.card import ANOMALY, CELL_PX, MAX_TILE_CELLS, GoodPhotos
from detection.data.preprocessing import Size, resize
from detection.detections import Detections
from detection.inference.decoding import MAX_DETECTIONS
from detection.inference.tiling import Window
from stereo.formats.images import Image, to_rgb8

Grid = NDArray[np.float32]
"""(rows, columns, ...) values, one entry for each cell."""

_MARGIN_CELLS = 2
"""A tile sees this far beyond the cells that it answers for."""
_SAMPLES_A_CELL = 4
_OUTLINE_LEVEL = 0.6
"""At this level, the median box of real defects has their true length."""
_OUTLINE_FLOOR = 0.9
"""An outline reaches out to this score at most, so a region that barely passes still has an extent."""
_STEEPNESS = 4
_LARGEST_DEFECT_SHARE = 0.8


def to_cells(image: Image, cells: int, bit_depth: int | None = None) -> NDArray[np.uint8]:
    """Scale an image to about this many whole cells, keeping its shape, as 8-bit RGB."""
    height, width = image.shape[:2]
    cells_per_px = math.sqrt(cells / (width * height))
    columns, rows = (min(max(round(side * cells_per_px), 2), cells) for side in (width, height))
    return to_rgb8(resize(image, (columns * CELL_PX, rows * CELL_PX)), bit_depth)


def shown_window(size: Size, valid: NDArray[np.bool_] | None) -> Window:
    """A large rectangle within the blank rim of a rectified image. The rim, even if filled in, would be an anomaly."""
    window = [0, 0, *size]
    while valid is not None and min((part := valid[window[1] : window[3], window[0] : window[2]]).shape) > 1:
        shown = [edge.mean() for edge in (part[:, 0], part[0], part[:, -1], part[-1])]
        if min(shown) == 1:
            break
        side = int(np.argmin(shown))
        window[side] += 1 if side < 2 else -1
    return window[0], window[1], window[2], window[3]


def _spans(cells: int) -> Iterator[tuple[slice, slice]]:
    """For each tile along one side: the pixels that it sees, and the cells among them that it answers for."""
    count = 1 if cells <= MAX_TILE_CELLS else math.ceil(cells / (MAX_TILE_CELLS - 2 * _MARGIN_CELLS))
    for start, stop in itertools.pairwise(np.linspace(0, cells, count + 1).round().astype(int).tolist()):
        first, last = max(start - _MARGIN_CELLS, 0), min(stop + _MARGIN_CELLS, cells)
        yield slice(first * CELL_PX, last * CELL_PX), slice(start - first, stop - first)


def by_tiles(canvas: NDArray[np.uint8], run: Callable[[NDArray[np.uint8]], NDArray[np.float32]]) -> Grid:
    """Join what `run` gives for the cells of each tile, row by row, into one grid."""

    def tile(rows: tuple[slice, slice], columns: tuple[slice, slice]) -> Grid:
        pixels = np.ascontiguousarray(canvas[rows[0], columns[0]])
        values = run(pixels)
        return values.reshape(len(pixels) // CELL_PX, -1, *values.shape[1:])[rows[1], columns[1]]

    down, across = (list(_spans(side // CELL_PX)) for side in canvas.shape[:2])
    return np.vstack([np.hstack([tile(rows, columns) for columns in across]) for rows in down])


def image_score(cells: NDArray[np.floating], scored_cells: int) -> float:
    """The mean of the highest few cells. A defect raises its neighbours too, and chance seldom does."""
    return float(np.sort(cells, axis=None)[-scored_cells:].mean())


def background_score(cells: NDArray[np.floating]) -> float:
    """The score of the part of an image that even a large defect leaves alone. Another subject raises that too."""
    return float(np.quantile(cells, 1 - _LARGEST_DEFECT_SHARE))


def box_score(score: float) -> float:
    """An anomaly score on the scale of other detectors' scores, from 0 to 1. The threshold is at a half."""
    return score**_STEEPNESS / (1 + score**_STEEPNESS)


def _threshold(least_box_score: float) -> float:
    return (least_box_score / (1 - least_box_score)) ** (1 / _STEEPNESS) if least_box_score < 1 else math.inf


def _regions(grid: Grid, threshold: float) -> Iterator[tuple[float, NDArray[np.float32]]]:
    """Each region's highest score, and its outline in cells.

    The network's response spreads beyond a defect, the more so the stronger it is. So an outline lies at a fixed
    share of the way from the image's usual score to the region's peak.
    """
    fine = cv2.resize(grid, None, fx=_SAMPLES_A_CELL, fy=_SAMPLES_A_CELL)
    centres = slice(_SAMPLES_A_CELL // 2, None, _SAMPLES_A_CELL)
    fine[centres, centres] = grid  # No sample lies on a cell's centre, and no peak may be lost.
    usual, floor = min(float(np.median(grid)), threshold), _OUTLINE_FLOOR * threshold
    _, labels, boxes, _ = cv2.connectedComponentsWithStats((fine > floor).view(np.uint8))
    for label in np.unique(labels[fine > threshold]):
        x, y, width, height = boxes[label, :4]
        own = np.where(labels[y : y + height, x : x + width] == label, fine[y : y + height, x : x + width], 0)
        count, pieces = cv2.connectedComponents(
            (own > max(floor, usual + _OUTLINE_LEVEL * (own.max() - usual))).view(np.uint8)
        )
        for piece in (pieces == number for number in range(1, count)):
            if (peak := float(own[piece].max())) > threshold:
                yield peak, np.divide(_outline(piece) + np.array([x, y]), _SAMPLES_A_CELL, dtype=np.float32)


def _outline(mask: NDArray[np.bool_]) -> NDArray[np.float32]:
    """The outer edge of a connected mask. OpenCV traces pixels' centres, so it is given the pixels' corners."""
    corners = cv2.dilate(np.pad(mask.view(np.uint8), ((0, 1), (0, 1))), np.ones((2, 2), np.uint8))
    edge = cv2.findContours(corners, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0][0]
    return edge[:, 0].astype(np.float32)


def find_anomalies(
    grid: Grid, size: Size, model: GoodPhotos, least_box_score: float, window: Window | None = None
) -> Detections:
    """Turn the scores of the cells of an image, or of a window of it, into the image's detections."""
    x1, y1, x2, y2 = window or (0, 0, *size)
    refusal = None
    if background_score(grid) > model.strange_score:
        refusal = "The view is unlike all the good photos that the model learnt from."
    score, threshold, regions = image_score(grid, model.scored_cells), _threshold(least_box_score), []
    if score > threshold and not refusal:
        regions = sorted(_regions(grid, threshold), key=lambda region: -region[0])[:MAX_DETECTIONS]
    cell_px = np.divide((x2 - x1, y2 - y1), grid.shape[::-1])
    outlines = tuple((outline * cell_px + (x1, y1)).astype(np.float32) for _, outline in regions)
    scores, unseen = np.asarray(cv2.resize(np.minimum(grid, score), (x2 - x1, y2 - y1)), np.float32), None
    if scores.shape != size[::-1]:
        rim = (y1, size[1] - y2), (x1, size[0] - x2)
        scores, unseen = np.pad(scores, rim), np.pad(np.zeros(scores.shape, bool), rim, constant_values=True)
    return Detections(
        np.array([[*outline.min(axis=0), *outline.max(axis=0)] for outline in outlines], np.float32).reshape(-1, 4),
        np.array([box_score(peak) for peak, _ in regions], np.float32),
        np.zeros(len(regions), np.int64),
        (ANOMALY,) * len(regions),
        outlines,
        unseen=unseen,
        refusal=refusal,
        anomaly_score=score,
        anomaly_map=scores,
    )
