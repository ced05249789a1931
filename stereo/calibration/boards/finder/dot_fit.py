"""The centroids of round dots, from how much of each pixel they cover.

Lengths here are in steps of the grid, in which a dot is round.
"""

import numpy as np

from stereo.calibration.boards.finder.dots import Complex
from stereo.calibration.boards.finder.pyramid import Grey, cross, length, solve_normal
from stereo.geometry.arrays import Floats
from stereo.support.compiling import fast_math_kernel

MAX_RADIUS = 0.47
FLAT_SHARE = 0.15
"""A pixel this near to the ground's or the dot's grey counts as wholly that, which keeps its noise out."""


@fast_math_kernel
def _distance(offset: complex, along: complex, down: complex) -> float:
    return length(complex(cross(offset, down), cross(along, offset))) / cross(along, down)


@fast_math_kernel
def _box(grey: Grey, centre: complex, along: complex, down: complex, radius: float) -> tuple[int, int, int, int]:
    """The left, top, right and bottom of the pixels around a circle."""
    half_x, half_y = radius * length(complex(along.real, down.real)), radius * length(complex(along.imag, down.imag))
    right, bottom = min(int(centre.real + half_x) + 2, grey.shape[1]), min(int(centre.imag + half_y) + 2, len(grey))
    return max(int(centre.real - half_x), 0), max(int(centre.imag - half_y), 0), right, bottom


@fast_math_kernel
def _levels(
    grey: Grey, centre: complex, along: complex, down: complex, radius: float, gap: float
) -> tuple[float, complex, float]:
    """Give the ground's grey and its slope, from a ring in the gap between the dots, and the dot's grey less that."""
    left, top, right, bottom = _box(grey, centre, along, down, radius + 0.65 * gap)
    system, core, core_pixels = np.zeros((3, 4)), 0.0, 0
    for y in range(top, bottom):
        for x in range(left, right):
            offset = complex(x, y) - centre
            distance = _distance(offset, along, down)
            if distance < 0.6 * radius:
                core, core_pixels = core + grey[y, x], core_pixels + 1
            elif 0.35 * gap < distance - radius < 0.65 * gap:
                terms = (1.0, offset.real, offset.imag, float(grey[y, x]))
                for first in range(3):
                    for second in range(4):
                        system[first, second] += terms[first] * terms[second]
    solve_normal(system, 3)
    return system[0, 3], complex(system[1, 3], system[2, 3]), core / core_pixels - system[0, 3]


@fast_math_kernel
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
        area, moment, misplaced, cut_off = 0.0, 0j, 0, False
        for y in range(top, bottom):
            for x in range(left, right):
                offset = complex(x, y) - centre
                distance = _distance(offset, along, down)
                if distance < radius + gap / 2:
                    # Uneven light scales a dot and its ground alike.
                    shading = slope.real * offset.real + slope.imag * offset.imag
                    lit = max(1 + shading / max(ground, abs(contrast)), 0.1)
                    share = (grey[y, x] - ground - shading) / (contrast * lit)
                    cover = min(max((share - FLAT_SHARE) / (1 - 2 * FLAT_SHARE), 0.0), 1.0)
                    area, moment = area + cover, moment + offset * cover
                    misplaced += (cover > 0.5) != (distance < radius)
                    cut_off |= cover > 0.5 and not (0 < x < grey.shape[1] - 1 and 0 < y < len(grey) - 1)
        centre += moment * (1 / area)
        doubtful = cut_off or not misplaced < 0.1 * area + 2 * area**0.5
    return unknown if doubtful else centre


@fast_math_kernel
def measure_dots(grey: Grey, dots: Complex, light: bool) -> Floats:
    """Give the (N, 2) centroids of a grid's dots. NaN where one is cut off or isn't round."""
    centres = np.empty((len(dots), 2))
    for index, dot in enumerate(dots):
        centre = _measure_dot(grey, dot[0], dot[1], dot[2], dot[3].real, 1.0 if light else -1.0)
        centres[index, 0], centres[index, 1] = centre.real, centre.imag
    return centres
