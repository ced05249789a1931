"""An image's strongest corners, each with the patch around it."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.geometry.arrays import Floats
from stereo.support.compiling import kernel

PATCH_SIDE = 11

_CORNERS = 500
# Of the strongest corner's strength. It is low, so that a bright label doesn't hide the faint detail around it.
_MIN_STRENGTH = 0.003
# A corner is the strongest pixel of its cell and of the eight cells around.
_CELL = 3


class Corners(NamedTuple):
    pixels: Floats
    """(N, 2)."""
    patches: NDArray[np.float32]
    """(N, PATCH_SIDE, PATCH_SIDE), of the shrunken image, with zero mean and unit length."""


def find_corners(grey: NDArray[np.uint8], valid: NDArray[np.bool_], shrink: int) -> Corners:
    """Find Shi and Tomasi's corners in a copy that is `shrink` times smaller, where the whole patch is `valid`."""
    height, width = (side // shrink for side in grey.shape)
    small = cv2.resize(grey[: height * shrink, : width * shrink], (width, height), interpolation=cv2.INTER_AREA)
    strengths, places = _strongest_in_cells(small)
    is_peak = (strengths == cv2.dilate(strengths, np.ones((3, 3), np.uint8))) & (strengths > 0)
    strengths, places = strengths[is_peak], places[is_peak]

    radius = PATCH_SIDE // 2
    kept = ((places >= radius) & (places < [width - radius, height - radius])).all(axis=1)
    for step in ([-1, -1], [-1, 1], [1, -1], [1, 1]):
        x, y = (shrink * (places[kept] + radius * np.array(step))).T
        kept[kept] = valid[y, x]
    kept &= strengths > _MIN_STRENGTH * strengths[kept].max(initial=0)
    places = places[kept][np.argsort(-strengths[kept])[:_CORNERS]]
    return Corners((places * shrink + shrink // 2).astype(float), _patches(cv2.GaussianBlur(small, (3, 3), 0), places))


@kernel
def _strongest_in_cells(grey: NDArray[np.uint8]) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    """For each cell, the greatest strength and its (x, y). Unlike OpenCV's finder, it keeps only three rows at once.

    A pixel's strength is the lesser eigenvalue of its 3 x 3 neighbours' summed products of Sobel's slopes.
    """
    height, width = grey.shape
    strengths = np.zeros((height // _CELL + 1, width // _CELL + 1), np.float32)
    places = np.zeros((*strengths.shape, 2), np.int32)
    products, sums = np.zeros((3, 3, width), np.float32), np.zeros((3, width), np.float32)
    best, best_rows = np.zeros(width, np.float32), np.zeros(width, np.int32)
    xx, xy, yy = sums[0], sums[1], sums[2]
    for y in range(1, height - 1):
        above, own, below = grey[y - 1], grey[y], grey[y + 1]
        new_xx, new_xy, new_yy = products[0, y % 3], products[1, y % 3], products[2, y % 3]
        for x in range(width - 2):
            rising, falling = np.float32(above[x + 2]) - below[x], np.float32(below[x + 2]) - above[x]
            by_x = falling + rising + np.float32(2) * (np.float32(own[x + 2]) - own[x])
            by_y = falling - rising + np.float32(2) * (np.float32(below[x + 1]) - above[x + 1])
            new_xx[x], new_xy[x], new_yy[x] = by_x * by_x, by_x * by_y, by_y * by_y
        for part in range(3):
            for x in range(width):
                sums[part, x] = products[part, 0, x] + products[part, 1, x] + products[part, 2, x]
        for x in range(width - 4):
            a, b, c = xx[x] + xx[x + 1] + xx[x + 2], xy[x] + xy[x + 1] + xy[x + 2], yy[x] + yy[x + 1] + yy[x + 2]
            strength = a + c - np.sqrt((a - c) * (a - c) + np.float32(4) * b * b)
            best_rows[x] = y - 1 if strength > best[x] else best_rows[x]
            best[x] = max(strength, best[x])
        if y % _CELL == 0:
            for cell in range(width // _CELL):
                x = cell * _CELL
                for other in range(x + 1, x + _CELL):
                    x = other if best[other] > best[x] else x
                strengths[y // _CELL, cell] = best[x]
                places[y // _CELL, cell, 0], places[y // _CELL, cell, 1] = x + 2, best_rows[x]
            best[:] = 0
    return strengths, places


@kernel
def _patches(grey: NDArray[np.uint8], corners: NDArray[np.int32]) -> NDArray[np.float32]:
    patches = np.empty((len(corners), PATCH_SIDE, PATCH_SIDE), np.float32)
    for index in range(len(corners)):
        left, top = corners[index, 0] - PATCH_SIDE // 2, corners[index, 1] - PATCH_SIDE // 2
        total = squares = 0.0
        for y in range(PATCH_SIDE):
            for x in range(PATCH_SIDE):
                level = float(grey[top + y, left + x])
                total, squares = total + level, squares + level * level
        mean = total / PATCH_SIDE**2
        gain = 1 / np.sqrt(squares - total * mean + 1e-6)
        for y in range(PATCH_SIDE):
            for x in range(PATCH_SIDE):
                patches[index, y, x] = (grey[top + y, left + x] - mean) * gain
    return patches
