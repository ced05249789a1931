"""Finding fine patterns that repeat along a row, such as a grille.

Each repeat matches equally well, and smoothing then favours, with full confidence, whichever lies nearest a whole
number of pixels away. Only the image's likeness to itself shows the danger.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth.matching.aggregation import Search
from stereo.depth.matching.features import SLOPE_PLANE, Bytes
from stereo.depth.matching.simd import LANES, average, cast, distance, full, load, store, where
from stereo.support.compiling import kernel

_MAX_PERIOD = 64
_CELL_COLUMNS = 16
_WINDOW_CELLS = 5
# A repeat differs from the window by less than this many sixteenths of what a nearer shift does.
_REPEAT_SIXTEENTHS = 5
_MIN_MEAN_DIFFERENCE = 4


def find_repeats(features: Bytes, search: Search) -> NDArray[np.bool_]:
    """Tell which of the pixels searched lie in a pattern that repeats within the range of levels."""
    cells = -(-search.columns * search.stride // _CELL_COLUMNS)
    differences = np.zeros((cells + _WINDOW_CELLS - 1, min(search.levels - 2, _MAX_PERIOD), LANES), np.uint16)
    repeating = np.empty((cells, len(features) * LANES), np.uint8)
    _find_repeats(features, search.first_column, differences, repeating)
    agreed = cv2.dilate(cv2.blur(repeating, (7, 1)), np.ones((3, 7), np.uint8)) > 160
    return np.repeat(agreed, _CELL_COLUMNS // search.stride, axis=0)[: search.columns]


@kernel
def _find_repeats(features: Bytes, first_column: int, differences: NDArray[np.uint16], repeating: Bytes) -> None:
    last, shifts = features.shape[1] - 1, differences.shape[1]
    for group in range(len(features)):
        for cell in range(len(repeating)):
            start = first_column + cell * _CELL_COLUMNS
            for shift in range(shifts):
                total = full(0, np.uint16)
                for x in range(start, min(start + _CELL_COLUMNS, last + 1)):
                    before = x - shift if x >= shift else min(x + shift, last)
                    after = x + shift if x + shift <= last else before
                    own = load(features, (group, x, SLOPE_PLANE, 0))
                    to_before = distance(own, load(features, (group, before, SLOPE_PLANE, 0)))
                    total += cast(
                        average(to_before, distance(own, load(features, (group, after, SLOPE_PLANE, 0)))), np.uint16
                    )
                store(differences, (cell + _WINDOW_CELLS // 2, shift, 0), total)
        for cell in range(len(repeating)):
            peak, found = full(0, np.uint16), full(0, np.uint8)
            for shift in range(shifts):
                total = full(0, np.uint16)
                for near in range(cell, cell + _WINDOW_CELLS):
                    total += load(differences, (near, shift, 0))
                textured = peak > _MIN_MEAN_DIFFERENCE * _CELL_COLUMNS * _WINDOW_CELLS
                found = where(textured & (total < (peak >> 4) * _REPEAT_SIXTEENTHS), 255, found)
                peak = max(peak, total)
            store(repeating, (cell, group * LANES), found)
