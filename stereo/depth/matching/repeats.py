"""Finding patterns that repeat along a row, such as a grille or a row of like breakers.

Each repeat matches equally well, and smoothing then favours, with full confidence, whichever lies nearest a whole
number of pixels away. Only the image's likeness to itself shows the danger.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth.matching.features import LEVEL_SLOPE, SLOPE_PLANE, Bytes
from stereo.depth.matching.search import Search
from stereo.depth.matching.simd import LANES, Vector, average, cast, distance, full, load, store, where
from stereo.support.compiling import inlined, kernel

_CELL_COLUMNS = 16
_CELL_SAMPLES = _CELL_COLUMNS // 2
_WINDOW_CELLS = 5
# A repeat differs from the window by less than this many 32nds of what a nearer shift does.
_REPEAT_32NDS = 11
_MIN_MEAN_DIFFERENCE = 4


def find_repeats(features: Bytes, search: Search) -> NDArray[np.bool_]:
    """Tell which of the pixels searched lie in a pattern that repeats within the range of levels."""
    cells = -(-search.columns * search.stride // _CELL_COLUMNS)
    differences = np.zeros((max(cells, _WINDOW_CELLS), search.levels - 2, LANES), np.uint16)
    repeating = np.empty((cells, len(features) * LANES), np.uint8)
    _find_repeats(np.ascontiguousarray(features[:, :, SLOPE_PLANE]), search.first_column, differences, repeating)
    agreed = cv2.dilate(cv2.blur(repeating, (7, 1)), np.ones((3, 7), np.uint8)) > 160
    return np.repeat(agreed, _CELL_COLUMNS // search.stride, axis=0)[: search.columns]


@kernel
def _find_repeats(slopes: Bytes, first_column: int, differences: NDArray[np.uint16], repeating: Bytes) -> None:
    for group in range(len(slopes)):
        for cell in range(len(repeating)):
            for shift in range(differences.shape[1]):
                total = _cell_difference(slopes, group, first_column + cell * _CELL_COLUMNS, shift)
                store(differences, (cell, shift, 0), total)
        for cell in range(len(repeating)):
            # A window cut short by the tile's end would too often find its like by chance.
            first = min(max(cell - _WINDOW_CELLS // 2, 0), len(differences) - _WINDOW_CELLS)
            # Passing over stronger texture elsewhere mustn't make two plain stretches seem a repeat.
            most = _window_difference(differences, first, 0) * 2
            peak, found = full(0, np.uint16), full(0, np.uint16)
            for shift in range(1, differences.shape[1]):
                total = _window_difference(differences, first, shift)
                textured = peak > _MIN_MEAN_DIFFERENCE * _CELL_SAMPLES * _WINDOW_CELLS
                found = where(textured & (total < ((peak >> 2) * _REPEAT_32NDS) >> 3), 255, found)
                peak = min(max(peak, total), most)
            store(repeating, (cell, group * LANES), cast(found, np.uint8))


@inlined
def _cell_difference(slopes: Bytes, group: int, start: int, shift: int) -> Vector:
    """Sum how a cell differs from those `shift` columns to each side or, for no shift, from a plain one."""
    last, total = slopes.shape[1] - 1, full(0, np.uint16)
    if 0 < shift <= start and start + _CELL_COLUMNS + shift <= last:
        for sample in range(_CELL_SAMPLES):
            x = start + 2 * sample
            total += _difference(slopes, group, x, x - shift, x + shift)
        return total
    for x in range(start, min(start + _CELL_COLUMNS, last + 1), 2):
        if shift:
            before = x - shift if x >= shift else min(x + shift, last)
            total += _difference(slopes, group, x, before, x + shift if x + shift <= last else before)
        else:
            total += cast(distance(load(slopes, (group, x, 0)), full(LEVEL_SLOPE, np.uint8)), np.uint16)
    return total


@inlined
def _difference(slopes: Bytes, group: int, x: int, before: int, after: int) -> Vector:
    own = load(slopes, (group, x, 0))
    to_before, to_after = (
        distance(own, load(slopes, (group, before, 0))),
        distance(own, load(slopes, (group, after, 0))),
    )
    return cast(average(to_before, to_after), np.uint16)


@inlined
def _window_difference(differences: NDArray[np.uint16], first: int, shift: int) -> Vector:
    total = load(differences, (first, shift, 0))
    for away in range(1, _WINDOW_CELLS):
        total += load(differences, (first + away, shift, 0))
    return total
