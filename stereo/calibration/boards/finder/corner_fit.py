"""Sub-pixel corners: the two edges of each are fitted in turn, each from the corner's own neighbourhood."""

import numpy as np

from stereo.calibration.boards.finder.edge_fit import (
    BLUR,
    BOW_SHIFT,
    CAPACITY,
    HALF_CONTRAST,
    HALF_LENGTH,
    HALF_WIDTH,
    MIN_BLUR_PX,
    MISFIT,
    OFFSET,
    SLOPE,
    UNKNOWNS,
    Strip,
    gather,
    improve,
    survey,
)
from stereo.calibration.boards.finder.lattice import ALONG, CONTRAST, DOWN, POSITION, Lattice
from stereo.calibration.boards.finder.pyramid import Pyramid, cross, is_inside, kernel, length, level_for, rescale
from stereo.geometry.arrays import Floats

REACH = 0.5
"""How far a strip runs, in squares. At a half, no two corners share a pixel, so their errors are independent."""
MAX_REACH_PX = 64.0
MAX_BLUR_PX = 9.0
MARGIN_PX = 2.0
MAX_MISFIT = 0.6
TOLERANCE_PX = 0.03
"""A step this small ends the fit. The next would be under a tenth of it."""


@kernel
def _fit_corner(pyramid: Pyramid, cell: Lattice, clear: float, blurs: Floats, strips: Strip, found: Floats) -> bool:
    """Fit one corner, starting from `blurs`, and update them. Write its x, y and the strips' reach to `found`."""
    position, along, down = cell[POSITION], cell[ALONG], cell[DOWN]
    edges, system = np.zeros((2, BOW_SHIFT + 1)), np.empty((UNKNOWNS, UNKNOWNS + 2))
    area = cross(along, down)
    heights = (area / length(down), area / length(along))
    axes = (along * (1 / heights[0]), down * (1 / heights[1]))
    counts = np.zeros(2, np.intp)
    for attempt in range(4):
        level = level_for(2 * max(blurs[0], blurs[1]) / MAX_BLUR_PX)
        image, scale = pyramid[level], float(1 << level)
        centre = rescale(position, 1 / scale)
        for axis in range(2):
            edge = edges[axis]
            edge[OFFSET], edge[SLOPE], edge[HALF_CONTRAST] = 0.0, 0.0, cell[CONTRAST].real
            edge[BLUR] = max(blurs[axis] / scale, MIN_BLUR_PX)
            edge[HALF_WIDTH] = max(min(edge[BLUR] + MARGIN_PX, clear * heights[1 - axis] / scale), 2.0)
            edge[HALF_LENGTH] = min(REACH * heights[axis] / scale, MAX_REACH_PX)
            survey(image, centre, axes[axis], axes[1 - axis], edge)
            counts[axis] = gather(image, centre, axes[axis], axes[1 - axis], edge, strips[axis])
        moved = 0.0
        for _ in range(12):
            moved = improve(strips[0], counts[0], edges[0], edges[1], system)
            moved = max(moved, improve(strips[1], counts[1], edges[1], edges[0], system))
            if not moved > TOLERANCE_PX:
                break
        position += (axes[1] * edges[0, OFFSET] + axes[0] * edges[1, OFFSET]) * scale
        if not length(position - cell[POSITION]) < 1 + 0.25 * min(heights):
            return False
        settled = True
        for axis in range(2):
            change = edges[axis, BLUR] * scale / blurs[axis]
            blurs[axis] *= change
            settled &= abs(edges[axis, OFFSET]) < 0.6 and 0.7 < change < 1.3
            found[2 + axis] = max(edges[axis, BOW_SHIFT], 1.0) ** 0.5 * scale / heights[axis]
        if settled or attempt == 3:
            found[0], found[1] = position.real, position.imag
            plausible = max(edges[0, MISFIT], edges[1, MISFIT]) < MAX_MISFIT and is_inside(pyramid[0], position)
            return plausible and moved < 0.05 * edges[0, BLUR]
    return False


@kernel
def fit_corners(pyramid: Pyramid, cells: Lattice, clear: float) -> Floats:
    """Fit the corners of (N, 4) lattice cells.

    Args:
        clear: The share of a square's side that is plain beside each edge.

    Returns:
        (N, 4) x, y, and the reach along the row and the column: the root mean square distance, in squares, of the
        pixels that placed the corner. NaN where no corner fits.
    """
    found = np.empty((len(cells), 4))
    strips = np.empty((2, 3, CAPACITY), np.float32)
    blurs, last_blurs = np.empty(2), np.zeros(2)
    for index in range(len(cells)):
        cell, fitted = cells[index], False
        side = min(length(cell[ALONG]), length(cell[DOWN]))
        # The last corner's blur is nearly always right. Failing that, start from a wide one, which reaches further.
        for attempt in range(2):
            if cell[CONTRAST] != 0 and not fitted and (attempt == 1 or last_blurs[0] > 0):
                for axis in range(2):
                    blurs[axis] = max(last_blurs[axis], side / 50) if attempt == 0 else max(clear * side / 4, 2.0)
                fitted = _fit_corner(pyramid, cell, clear, blurs, strips, found[index])
        if fitted:
            last_blurs[0], last_blurs[1] = blurs[0], blurs[1]
        else:
            found[index] = np.nan
    return found
