"""An image at halving sizes, and the arithmetic that the compiled finders share."""

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.formats.images import Image, check_image, to_grey
from stereo.support.compiling import fast_math_part

LEVELS = 7
SMALLEST_SIDE_PX = 16

Grey = NDArray[np.uint8]
Pyramid = tuple[Grey, ...]


def grey_levels(image: Image) -> Grey:
    """Convert an image to 8-bit grey. A 16-bit one is stretched first, so that a dim board keeps its detail."""
    image = np.asarray(image)
    check_image(image)
    grey = to_grey(image)
    if grey.dtype == np.uint16:
        # Hot and dead pixels don't count. A thermal camera's levels start far from zero.
        darkest, brightest = cv2.minMaxLoc(cv2.medianBlur(np.ascontiguousarray(grey[::2, ::2]), 3))[:2]
        grey = cv2.convertScaleAbs(cv2.subtract(grey, np.array([darkest])), alpha=255 / max(brightest - darkest, 1))
    return np.ascontiguousarray(grey)


def build_pyramid(image: Image) -> Pyramid:
    """Halve an image again and again. There are always `LEVELS` read-only levels, so that one compilation serves."""
    levels = [grey_levels(image).view()]
    while len(levels) < LEVELS:
        height, width = (side // 2 for side in levels[-1].shape)
        if min(height, width) < 2:
            levels.append(np.zeros((2, 2), np.uint8))
        else:
            even = levels[-1][: 2 * height, : 2 * width]
            levels.append(np.asarray(cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA), np.uint8))
    for level in levels:
        level.flags.writeable = False
    return tuple(levels)


@fast_math_part
def level_for(length_px: float) -> int:
    """Choose the smallest level on which a length still spans a pixel."""
    level = 0
    while level < LEVELS - 1 and length_px >= 2 << level:
        level += 1
    return level


@fast_math_part
def rescale(point: complex, factor: float) -> complex:
    """Move a position to an image `factor` times as large."""
    return (point + (0.5 + 0.5j)) * factor - (0.5 + 0.5j)


@fast_math_part
def is_inside(image: Grey, point: complex) -> bool:
    return 0 <= point.real <= image.shape[1] - 1 and 0 <= point.imag <= image.shape[0] - 1


@fast_math_part
def sample(image: Grey, point: complex) -> float:
    """Interpolate between pixels; outside the image, take its border."""
    x = min(point.real, image.shape[1] - 1.001) if point.real > 0 else 0.0
    y = min(point.imag, image.shape[0] - 1.001) if point.imag > 0 else 0.0
    left, top = np.uint32(x), np.uint32(y)
    right, bottom = np.uint32(left + 1), np.uint32(top + 1)
    across = x - left
    above = image[top, left] * (1 - across) + image[top, right] * across
    below = image[bottom, left] * (1 - across) + image[bottom, right] * across
    return above + (below - above) * (y - top)


@fast_math_part
def cross(first: complex, second: complex) -> float:
    """The signed area between two vectors: positive when the second is clockwise of the first on screen."""
    return first.real * second.imag - first.imag * second.real


@fast_math_part
def length(vector: complex) -> float:
    return (vector.real**2 + vector.imag**2) ** 0.5


@fast_math_part
def solve_normal(system: NDArray[np.float64], unknowns: int) -> None:
    """Solve positive definite equations in place. The columns after the unknowns' hold right sides, then solutions."""
    for pivot in range(unknowns):
        inverse = 1 / system[pivot, pivot]
        for column in range(pivot + 1, system.shape[1]):
            system[pivot, column] *= inverse
        for row in range(unknowns):
            if row != pivot:
                for column in range(pivot + 1, system.shape[1]):
                    system[row, column] -= system[row, pivot] * system[pivot, column]
