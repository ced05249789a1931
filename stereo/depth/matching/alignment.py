"""Measuring and undoing the fraction of a row by which real rectified images still miss each other."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stereo.depth.matching.features import GREY_LEVEL, Grey
from stereo.depth.matching.search import STEPS, Search, Winners
from stereo.depth.matching.simd import LANES, cast, distance, full, load, store
from stereo.depth.matching.tiles import BORDER
from stereo.geometry.arrays import Floats
from stereo.support.compiling import inlined, kernel

_MAX_ROWS = 2
_PATCHES = 250
_PATCH_RADIUS = 4
_ROUNDS = 2
_NEGLIGIBLE_ROWS = 0.08
_SCATTER_ROWS = 0.3
# The weight of the belief that the rows line up: about that of one good patch.
_PRIOR = 3.0


def align_rows(left: Grey, right: Grey, winners: Winners, search: Search) -> Grey:
    """Resample the right tile by a smooth field of vertical shifts, fitted to patches around the best matches."""
    x, y = _strongest(winners)
    own_x, own_y = search.first_column + x * search.stride + BORDER, y * search.stride + BORDER
    other_x = own_x - search.first_disparity - (winners.steps[x, y].astype(int) + STEPS // 2) // STEPS
    inside = (other_x >= BORDER) & (other_x < len(right) - BORDER)
    own_x, own_y, other_x = own_x[inside], own_y[inside], other_x[inside]

    across, down = (np.vander(np.linspace(-1, 1, side), 3, increasing=True) for side in right.shape)
    terms = (across[other_x, :, None] * down[own_y, None, :2]).reshape(-1, 6)
    places, aligned, field = np.column_stack([own_x, other_x, own_y]), right, np.zeros(6)
    for _ in range(_ROUNDS):
        shifts, weights = _vertical_shifts(left, aligned, places)
        change = _robust_fit(terms, shifts, weights)
        if np.abs(terms @ change).max(initial=0) < _NEGLIGIBLE_ROWS:
            break
        field += change
        aligned = right.copy()
        _shift_rows(right, across @ field.reshape(3, 2), np.ascontiguousarray(down[:, 1], np.float32), aligned)
    return aligned


def _strongest(winners: Winners) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Pick the clearest match in each cell of a grid."""
    cell = min(int(np.sqrt(winners.steps.size / _PATCHES)) + 1, *winners.steps.shape)
    columns, rows = (side // cell for side in winners.steps.shape)
    leads = (winners.lead * (winners.steps > 0))[: columns * cell, : rows * cell]
    cells = leads.reshape(columns, cell, rows, cell).swapaxes(1, 2).reshape(columns, rows, -1)
    column, row = np.nonzero(cells.max(axis=-1))
    x, y = np.divmod(cells.argmax(axis=-1)[column, row], cell)
    return column * cell + x, row * cell + y


@kernel
def _patch_moments(left: Grey, right: Grey, places: NDArray[np.intp]) -> Floats:
    """For the patches at each (left x, right x, y), sum the products of their two slopes and their difference."""
    moments = np.empty((len(places), 3, 3))
    for patch in range(len(places)):
        own_x, other_x, middle = places[patch, 0], places[patch, 1], places[patch, 2]
        xx = xy = yy = xd = yd = dd = sum_x = sum_y = sum_d = 0
        for dx in range(-_PATCH_RADIUS, _PATCH_RADIUS):
            for y in range(middle - _PATCH_RADIUS, middle + _PATCH_RADIUS):
                own, other = _square(left, own_x + dx, y), _square(right, other_x + dx, y)
                by_x, by_y, difference = own[0] + other[0], own[1] + other[1], own[2] - other[2]
                xx, xy, yy = xx + by_x * by_x, xy + by_x * by_y, yy + by_y * by_y
                xd, yd, dd = xd + by_x * difference, yd + by_y * difference, dd + difference * difference
                sum_x, sum_y, sum_d = sum_x + by_x, sum_y + by_y, sum_d + difference
        # The mean difference is one of brightness.
        mean = sum_d / (2 * _PATCH_RADIUS) ** 2
        across, down, miss = xd - mean * sum_x, yd - mean * sum_y, dd - mean * sum_d
        for index, total in enumerate((xx * 1.0, xy * 1.0, across, xy * 1.0, yy * 1.0, down, across, down, miss)):
            moments[patch, index // 3, index % 3] = total / (4 * GREY_LEVEL) ** 2
    return moments


@inlined
def _square(grey: Grey, x: int, y: int) -> tuple[Any, Any, Any]:
    """Give twice the slopes of 2x2 pixels along x and y, and their sum."""
    first, below = np.intp(grey[x, y]), np.intp(grey[x, y + 1])
    beside, last = np.intp(grey[x + 1, y]), np.intp(grey[x + 1, y + 1])
    return beside + last - first - below, below + last - first - beside, first + below + beside + last


def _vertical_shifts(left: Grey, right: Grey, places: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """Solve each patch's shift in both directions, and give the vertical part with the inverse of its variance."""
    moments = _patch_moments(left, right, places) + 0.1 * np.eye(3)
    # Eliminate the horizontal shift: a straight edge can't tell the two apart.
    moments = moments[:, 1:, 1:] - moments[:, 1:, :1] * moments[:, :1, 1:] / moments[:, :1, :1]
    information = moments[:, 0, 0]
    shifts = moments[:, 0, 1] / information
    return shifts, information / (moments[:, 1, 1] - shifts**2 * information + 0.05 * information + 3)


def _robust_fit(terms: Floats, shifts: Floats, weights: Floats) -> Floats:
    trusted = weights
    for _ in range(4):
        fitted = np.linalg.solve(
            terms.T @ (trusted[:, None] * terms) + _PRIOR * np.eye(6), terms.T @ (trusted * shifts)
        )
        trusted = weights / (1 + ((shifts - terms @ fitted) / _SCATTER_ROWS) ** 2)
    return np.asarray(fitted, np.float64)


@kernel
def _shift_rows(grey: Grey, lines: Floats, heights: NDArray[np.float32], shifted: Grey) -> None:
    """Read column x at `lines[x, 0] + lines[x, 1] * heights[y]` rows below y."""
    for x in range(len(grey)):
        for y in range(BORDER, grey.shape[1] - BORDER, LANES):
            shift = min(max(load(heights, (y,)) * lines[x, 1] + lines[x, 0], -_MAX_ROWS), _MAX_ROWS)
            total = full(0, np.float32)
            for dy in range(-_MAX_ROWS, _MAX_ROWS + 1):
                weight = max(full(1, np.float32) - distance(shift, full(dy, np.float32)), 0)
                total += weight * cast(load(grey, (x, y + dy)), np.float32)
            store(shifted, (x, y), cast(total + 0.25, np.uint16))
