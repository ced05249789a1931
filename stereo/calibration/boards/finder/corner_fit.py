"""Sub-pixel corners: the two edges of each are fitted in turn, each from the corner's own neighbourhood."""

import numpy as np

from stereo.calibration.boards.finder.edge_fit import (
    BLUR,
    BOW_SHIFT,
    EDGE_SLOTS,
    HALF_CONTRAST,
    HALF_LENGTH,
    HALF_WIDTH,
    LEAST_BLUR,
    MISFIT,
    OFFSET,
    PIXELS,
    SLOPE,
    STRIP_SIZE,
    SYSTEM_COLUMNS,
    UNKNOWNS,
    Strip,
    gather,
    improve,
    survey,
)
from stereo.calibration.boards.finder.lattice import ALONG, CONTRAST, DOWN, POSITION, Lattice
from stereo.calibration.boards.finder.pyramid import (
    Pyramid,
    cross,
    is_inside,
    length,
    level_for,
    rescale,
    sample,
)
from stereo.geometry.arrays import Floats
from stereo.support.compiling import fast_math_kernel, fast_math_part, zeros_on_stack

REACH = 0.5
"""How far a strip runs, in squares. At a half, no two corners share a pixel, so their errors are independent."""
MAX_REACH_PX = 64.0
MIN_BLUR_PX, SHARPENED_BLUR_PX, MAX_BLUR_PX = 1.6, 5.0, 9.0
"""Blur is the half-width of the whole step, about three standard deviations. A sharper one would follow pixel phase."""
CLEAN_RINGING, SHARPENED_RINGING = 0.005, 0.025
SMOOTH_STEPS, ALIASED_STEPS, ALIASED_BLUR_PX = 0.33, 0.25, 3.0
"""How alike neighbouring steps across an edge are. At a quarter, nothing but the pixels' own area blurs it."""
HALO_PX = 5
MARGIN_PX = 2.0
MAX_MISFIT = 0.6
TOLERANCE_PX = 0.03
"""A step this small ends the fit. The next would be under a tenth of it."""


@fast_math_part
def _fit_corner(
    pyramid: Pyramid, cell: Lattice, clear: float, least_blur: float, blurs: Floats, strips: Strip, found: Floats
) -> bool:
    """Fit one corner, starting from `blurs`, and update them. Write its x, y and the strips' reach to `found`."""
    position, along, down = cell[POSITION], cell[ALONG], cell[DOWN]
    edges, system = zeros_on_stack(2, EDGE_SLOTS), zeros_on_stack(UNKNOWNS, SYSTEM_COLUMNS)
    area = cross(along, down)
    heights = (area / length(down), area / length(along))
    axes = (along * (1 / heights[0]), down * (1 / heights[1]))
    for attempt in range(4):
        level = level_for(2 * max(blurs[0], blurs[1]) / MAX_BLUR_PX)
        image, scale = pyramid[level], float(1 << level)
        centre = rescale(position, 1 / scale)
        for axis in range(2):
            edge = edges[axis]
            edge[OFFSET], edge[SLOPE], edge[HALF_CONTRAST] = 0.0, 0.0, cell[CONTRAST].real
            room = clear * heights[1 - axis] / scale
            edge[LEAST_BLUR] = max(min(least_blur / scale, 0.6 * room), MIN_BLUR_PX)
            edge[BLUR] = max(blurs[axis] / scale, edge[LEAST_BLUR])
            edge[HALF_WIDTH] = max(min(edge[BLUR] + MARGIN_PX, room), 2.0)
            edge[HALF_LENGTH] = min(REACH * heights[axis] / scale, MAX_REACH_PX)
            survey(image, centre, axes[axis], axes[1 - axis], edge)
            edge[PIXELS] = gather(image, centre, axes[axis], axes[1 - axis], edge, strips[axis])
        moved = 0.0
        for iteration in range(12):
            # Edges steeper than the model make whole steps overshoot.
            share = 1.0 if iteration < 3 else 0.6
            moved = improve(strips[0], edges[0], edges[1], system, share)
            moved = max(moved, improve(strips[1], edges[1], edges[0], system, share))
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
            allowed = MAX_MISFIT * (least_blur / MIN_BLUR_PX) ** 0.4  # A model widened on purpose fits less well.
            plausible = max(edges[0, MISFIT], edges[1, MISFIT]) < allowed and is_inside(pyramid[0], position)
            return plausible and moved < 0.05 * edges[0, BLUR]
    return False


@fast_math_kernel
def _least_blur(pyramid: Pyramid, cells: Lattice, clear: float) -> float:
    """Choose the sharpest model to allow, from how much the edges ring.

    A camera's sharpening makes an edge's steepest part follow the pixel grid. A model wide enough to take in the halo
    finds the edge's centroid, which sharpening leaves in place. On clean edges it would only take in more noise.
    An edge that is sharper than a pixel, as in a small or shrunk image, follows the grid too.
    """
    # Across a clean edge the grey only rises, so steps a few pixels apart never have opposite signs on average.
    steps, energy, one_apart, two_apart, three_apart = np.empty(2 * HALO_PX), 1.0, 1.0, 0.0, 0.0
    for index in range(0, len(cells), len(cells) // 24 + 1):
        cell = cells[index]
        for along, across in ((cell[ALONG], cell[DOWN]), (cell[DOWN], cell[ALONG])):
            if cell[CONTRAST] != 0 and clear * length(across) >= HALO_PX:
                middle = cell[POSITION] + along * 0.3
                unit = 1j if abs(along.real) > abs(along.imag) else 1 + 0j
                first = complex(int(middle.real + 0.5), int(middle.imag + 0.5)) - unit * HALO_PX
                for step in range(2 * HALO_PX):
                    steps[step] = sample(pyramid[0], first + unit * (step + 1)) - sample(
                        pyramid[0], first + unit * step
                    )
                    energy += steps[step] ** 2
                    one_apart += steps[step] * steps[step - 1] if step >= 1 else 0.0
                    two_apart += steps[step] * steps[step - 2] if step >= 2 else 0.0
                    three_apart += steps[step] * steps[step - 3] if step >= 3 else 0.0
    ringing = -min(two_apart, three_apart) / energy
    sharpened = min(max((ringing - CLEAN_RINGING) / (SHARPENED_RINGING - CLEAN_RINGING), 0.0), 1.0)
    aliased = min(max((one_apart / energy - SMOOTH_STEPS) / (ALIASED_STEPS - SMOOTH_STEPS), 0.0), 1.0)
    return MIN_BLUR_PX + max(sharpened * (SHARPENED_BLUR_PX - MIN_BLUR_PX), aliased * (ALIASED_BLUR_PX - MIN_BLUR_PX))


@fast_math_kernel
def fit_corners(pyramid: Pyramid, cells: Lattice, clear: float) -> Floats:
    """Fit the corners of (N, 4) lattice cells.

    Args:
        clear: The share of a square's side that is plain beside each edge.

    Returns:
        (N, 4) x, y, and the reach along the row and the column: the root mean square distance, in squares, of the
        pixels that placed the corner. NaN where no corner fits.
    """
    found = np.empty((len(cells), 4))
    strips = np.empty((2, STRIP_SIZE), np.float32)
    least_blur = _least_blur(pyramid, cells, clear)
    blurs, last_blurs = np.empty(2), np.zeros(2)
    for index in range(len(cells)):
        cell, fitted = cells[index], False
        side = min(length(cell[ALONG]), length(cell[DOWN]))
        # The last corner's blur is nearly always right. Failing that, start from a wide one, which reaches further.
        for attempt in range(2):
            if cell[CONTRAST] != 0 and not fitted and (attempt == 1 or last_blurs[0] > 0):
                for axis in range(2):
                    blurs[axis] = max(last_blurs[axis], side / 50) if attempt == 0 else max(clear * side / 4, 2.0)
                fitted = _fit_corner(pyramid, cell, clear, least_blur, blurs, strips, found[index])
        if fitted:
            last_blurs[0], last_blurs[1] = blurs[0], blurs[1]
        else:
            found[index] = np.nan
    return found
