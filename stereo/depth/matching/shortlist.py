"""Which levels are worth searching in each part of a tile.

One search tries every level at every pixel, so it misses nothing for being thin. Later searches of the tile try only
the levels that it found nearby.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth.matching.features import Bytes
from stereo.depth.matching.search import STEP_BITS, STEPS, Search, Steps
from stereo.depth.matching.simd import MAX_LANES
from stereo.support.compiling import kernel

CELL_COLUMNS = 16
CELL_ROWS = MAX_LANES
"""The size of a cell, in pixels searched. A vector's rows share a list, and the result mustn't depend on its width."""


class Shortlist(NamedTuple):
    """For each cell, by column and row."""

    counts: NDArray[np.uint16]
    levels: NDArray[np.uint16]  # in rising order, then the number of levels in the whole search, to mark the end


def every_level(search: Search, rows: int) -> Shortlist:
    cells = _cells(search, rows)
    levels = np.tile(np.arange(search.levels + 1, dtype=np.uint16), (*cells, 1))
    return Shortlist(np.full(cells, search.levels, np.uint16), levels)


def levels_found(steps: Steps, done: Search, search: Search, margin: int) -> Shortlist:
    """List for `search`, of either view, the levels that a search of the left view gave as `steps`, with a margin."""
    cells = _cells(search, steps.shape[1] * done.stride // search.stride)
    found = np.zeros((*cells, search.levels), np.uint8)
    _mark_levels(steps, done, search, found)
    wanted = cv2.dilate(found.reshape(-1, search.levels), np.ones((1, 2 * margin + 1), np.uint8)).reshape(found.shape)
    shortlist = Shortlist(np.empty(cells, np.uint16), np.empty((*cells, search.levels + 1), np.uint16))
    _list_levels(wanted, shortlist)
    return shortlist


def _cells(search: Search, rows: int) -> tuple[int, int]:
    return -(-search.columns // CELL_COLUMNS), rows // CELL_ROWS


@kernel
def _mark_levels(steps: Steps, done: Search, search: Search, found: Bytes) -> None:
    other_view, rows = search.side != done.side, CELL_ROWS * search.stride // done.stride
    for x in range(len(steps)):
        origin = done.first_column + x * done.stride - search.first_column - other_view * done.first_disparity
        for row in range(found.shape[1]):
            for own in steps[x, row * rows : (row + 1) * rows : 2]:
                level = (own + STEPS // 2) >> STEP_BITS
                cell = ((origin - other_view * level) >> (search.stride // 2)) // CELL_COLUMNS
                if own and 0 <= cell < len(found):
                    found[cell, row, level] = 1


@kernel
def _list_levels(wanted: Bytes, shortlist: Shortlist) -> None:
    for column, row in np.ndindex(shortlist.counts.shape):
        count, levels = 0, shortlist.levels[column, row]
        for level in range(wanted.shape[2]):
            levels[count] = level
            count += wanted[column, row, level]
        shortlist.counts[column, row], levels[count] = count, wanted.shape[2]
