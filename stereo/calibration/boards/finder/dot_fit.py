"""The centroids of round dots, from how much of each pixel they cover.

Lengths here are in steps of the grid, in which a dot is round.
"""

import numpy as np

from stereo.calibration.boards.finder.dots import Complex
from stereo.calibration.boards.finder.pyramid import Grey, cross, length, solve_normal
from stereo.geometry.arrays import Floats
from stereo.support.compiling import fast_math_kernel, fast_math_part, zeros_on_stack

MAX_RADIUS = 0.47
FLAT_SHARE = 0.15
"""A pixel this near to the ground's or the dot's grey counts as wholly that, which keeps its noise out."""


@fast_math_part
def _distance(x: float, y: float, along: complex, down: complex) -> float:
    """Give the length, in steps, of an offset in pixels."""
    across, up = x * down.imag - y * down.real, y * along.real - x * along.imag
    return (across * across + up * up) ** 0.5 * (1 / cross(along, down))


@fast_math_part
def _box(grey: Grey, centre: complex, along: complex, down: complex, radius: float) -> tuple[int, int, int, int]:
    """The left, top, right and bottom of the pixels around a circle."""
    half_x, half_y = radius * length(complex(along.real, down.real)), radius * length(complex(along.imag, down.imag))
    right, bottom = min(int(centre.real + half_x) + 2, grey.shape[1]), min(int(centre.imag + half_y) + 2, len(grey))
    return max(int(centre.real - half_x), 0), max(int(centre.imag - half_y), 0), right, bottom


@fast_math_part
def _levels(
    grey: Grey, centre: complex, along: complex, down: complex, radius: float, gap: float
) -> tuple[float, complex, float]:
    """Give the ground's grey and its slope, from a ring in the gap between the dots, and the dot's grey less that."""
    left, top, right, bottom = _box(grey, centre, along, down, radius + 0.65 * gap)
    core = core_pixels = pixels = xs = ys = xx = xy = yy = total = x_total = y_total = 0.0
    for row in range(top, bottom):
        levels, y = grey[row][left:right], row - centre.imag
        # With weights in place of branches, the loops here compile to vector instructions.
        for column in range(len(levels)):
            x, level = np.int32(column) + (left - centre.real), float(levels[column])
            distance = _distance(x, y, along, down)
            in_core = 1.0 if distance < 0.6 * radius else 0.0
            in_ring = 1.0 if abs(distance - radius - 0.5 * gap) < 0.15 * gap else 0.0
            core, core_pixels = core + in_core * level, core_pixels + in_core
            pixels, xs, ys = pixels + in_ring, xs + in_ring * x, ys + in_ring * y
            xx, xy, yy = xx + in_ring * x * x, xy + in_ring * x * y, yy + in_ring * y * y
            level *= in_ring
            total, x_total, y_total = total + level, x_total + level * x, y_total + level * y
    system = zeros_on_stack(3, 4)
    for row, sums in enumerate(((pixels, xs, ys, total), (xs, xx, xy, x_total), (ys, xy, yy, y_total))):
        system[row, 0], system[row, 1], system[row, 2], system[row, 3] = sums
    solve_normal(system, 3)
    return system[0, 3], complex(system[1, 3], system[2, 3]), core / core_pixels - system[0, 3]


@fast_math_part
def _measure_dot(grey: Grey, centre: complex, along: complex, down: complex, area: float, sign: float) -> complex:
    unknown, doubtful = complex(np.nan, np.nan), False
    for _ in range(2):
        if not (cross(along, down) > 0 and area > 1):
            return unknown
        radius = min((area / np.pi / cross(along, down)) ** 0.5, MAX_RADIUS)
        gap = min(1 - 2 * radius, 1.5 * radius)
        ground, slope, contrast = _levels(grey, centre, along, down, radius, gap)
        if not contrast * sign >= 1:
            return unknown
        left, top, right, bottom = _box(grey, centre, along, down, radius + gap / 2)
        area = x_moment = y_moment = misplaced = cut_off = 0.0
        for row in range(top, bottom):
            levels, y = grey[row][left:right], row - centre.imag
            for column in range(len(levels)):
                x = np.int32(column) + (left - centre.real)
                distance = _distance(x, y, along, down)
                # Uneven light scales a dot and its ground alike.
                shading = slope.real * x + slope.imag * y
                lit = max(1 + shading / max(ground, abs(contrast)), 0.1)
                share = (levels[column] - ground - shading) / (contrast * lit)
                cover = min(max((share - FLAT_SHARE) / (1 - 2 * FLAT_SHARE), 0.0), 1.0)
                cover = cover if distance < radius + gap / 2 else 0.0
                area, x_moment, y_moment = area + cover, x_moment + x * cover, y_moment + y * cover
                misplaced += 1.0 if (cover > 0.5) != (distance < radius) else 0.0
                at_border = not (0 < left + column < grey.shape[1] - 1 and 0 < row < len(grey) - 1)
                cut_off += 1.0 if (cover > 0.5) & at_border else 0.0
        centre += complex(x_moment, y_moment) * (1 / area)
        doubtful = cut_off > 0 or not misplaced < 0.1 * area + 2 * area**0.5
    return unknown if doubtful else centre


@fast_math_kernel
def measure_dots(grey: Grey, dots: Complex, light: bool) -> Floats:
    """Give the (N, 2) centroids of a grid's dots. NaN where one is cut off or isn't round."""
    centres = np.empty((len(dots), 2))
    for index, dot in enumerate(dots):
        centre = _measure_dot(grey, dot[0], dot[1], dot[2], dot[3].real, 1.0 if light else -1.0)
        centres[index, 0], centres[index, 1] = centre.real, centre.imag
    return centres
