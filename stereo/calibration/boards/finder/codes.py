"""Reading the markers in a chequer's squares. Its corners say where every bit lies, so no outline is traced."""

import numpy as np
from numpy.typing import NDArray

from stereo.calibration.boards.finder.lattice import CONTRAST, POSITION, Lattice, predict
from stereo.calibration.boards.finder.pyramid import Pyramid, cross, is_inside, length, level_for, rescale, sample
from stereo.geometry.arrays import Floats
from stereo.support.compiling import fast_math_kernel, fast_math_part

MIN_BIT_CONTRAST = 0.2
"""As a share of the nearest corner's contrast. A square with less is plain."""
MAX_BORDER_FLAWS = 0.25
"""The share of a marker's border that glare or blur may turn to the other colour."""


@fast_math_part
def _outline(lattice: Lattice, row: int, column: int, stagger: float, corners: NDArray[np.complex128]) -> float:
    """Write a square's corners row by row, predicting any unseen. Give their contrast, or 0 if none is seen."""
    seen_row, seen_column = -1, -1
    for index in range(4):
        if lattice[row + index // 2, column + index % 2, CONTRAST] != 0:
            seen_row, seen_column = row + index // 2, column + index % 2
    if seen_row < 0:
        return 0.0
    for index in range(4):
        at_row, at_column = row + index // 2, column + index % 2
        corners[index] = lattice[at_row, at_column, POSITION]
        if lattice[at_row, at_column, CONTRAST] == 0:
            corners[index] = predict(lattice, at_row, at_column, seen_row, seen_column, stagger)[0]
    return abs(lattice[seen_row, seen_column, CONTRAST].real)


@fast_math_part
def _sample_cells(pyramid: Pyramid, corners: NDArray[np.complex128], share: float, greys: Floats) -> bool:
    """Write the grey of each cell of a marker that fills a share of a square's side. False if it leaves the image."""
    first, second, third, fourth = corners[0], corners[1], corners[2], corners[3]
    area = cross(second - fourth, third - fourth)
    if not area < 0:
        return False
    # The perspective that takes a unit square to the corners (Heckbert, 1989).
    skew = first - second - third + fourth
    x_depth, y_depth = cross(skew, third - fourth) / area, cross(second - fourth, skew) / area
    along, down = second * (1 + x_depth) - first, third * (1 + y_depth) - first
    cell = share / len(greys)
    level = level_for(cell * min(length(second - first), length(third - first)) / 2)
    image, scale = pyramid[level], 1 / (1 << level)
    for row in range(len(greys)):
        for column in range(len(greys)):
            x, y = (1 - share) / 2 + (column + 0.5) * cell, (1 - share) / 2 + (row + 0.5) * cell
            point = rescale((first + along * x + down * y) * (1 / (1 + x_depth * x + y_depth * y)), scale)
            if not is_inside(image, point):
                return False
            greys[row, column] = sample(image, point)
    return True


@fast_math_part
def _bits(greys: Floats, border: int, contrast: float) -> tuple[int, bool]:
    """Give a marker's bits in reading order, or -1 if it is none; and whether it is white on black."""
    darkest, lightest, side = 255.0, 0.0, len(greys)
    for row in range(side):
        for column in range(side):
            darkest, lightest = min(darkest, greys[row, column]), max(lightest, greys[row, column])
    code = light_border = 0
    for row in range(side):
        for column in range(side):
            light = int(2 * greys[row, column] > darkest + lightest)
            if border <= min(row, column) and max(row, column) < side - border:
                code = code << 1 | light
            else:
                light_border += light
    count = (side - 2 * border) ** 2
    light_share = light_border / (side**2 - count)
    if lightest - darkest < MIN_BIT_CONTRAST * contrast or min(light_share, 1 - light_share) > MAX_BORDER_FLAWS:
        return -1, False
    return (code ^ ((1 << count) - 1), True) if light_share > 0.5 else (code, False)


@fast_math_part
def _nearest(codes: NDArray[np.int64], code: int) -> tuple[int, int]:
    """Find the code that differs in the fewest bits. Give its index and their number."""
    best = 1 << 40
    for index in range(len(codes)):
        # The usual way to count set bits, which compiles to one instruction.
        bits = codes[index] ^ code
        bits -= (bits >> 1) & 0x5555555555555555
        bits = (bits & 0x3333333333333333) + ((bits >> 2) & 0x3333333333333333)
        best = min(best, (((bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101) >> 56 << 32 | index)
    return best & 0xFFFFFFFF, best >> 32


@fast_math_kernel
def read_codes(
    pyramid: Pyramid,
    lattice: Lattice,
    stagger: float,
    share: float,
    side: int,
    border: int,
    codes: NDArray[np.int64],
    max_errors: int,
) -> NDArray[np.intp]:
    """Read every square that has a corner in a lattice.

    Args:
        share: A marker's side over its square's.
        side, border: The cells across a marker, its border included, and across that border.

    Returns:
        (rows - 1, columns - 1): twice the index in `codes`, plus 1 if white on black; or -1.
    """
    found = np.empty((lattice.shape[0] - 1, lattice.shape[1] - 1), np.intp)
    corners, greys = np.empty(4, np.complex128), np.empty((side, side))
    for row in range(found.shape[0]):
        for column in range(found.shape[1]):
            found[row, column] = -1
            if stagger > 0 and (row % 2 or column % 2):
                continue
            contrast = _outline(lattice, row, column, stagger, corners)
            if contrast > 0 and _sample_cells(pyramid, corners, share, greys):
                code, inverted = _bits(greys, border, contrast)
                if code >= 0:
                    index, errors = _nearest(codes, code)
                    if errors <= max_errors:
                        found[row, column] = 2 * index + inverted
    return found
