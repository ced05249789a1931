"""Small patches, found again to a fraction of a pixel near where a pose says they are."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.formats.images import to_grey
from stereo.geometry.arrays import Floats
from stereo.support.compiling import kernel, njit

SIDE = 16
_HALF = (SIDE - 1) / 2
_CELLS = 900
# The weaker of a corner's two gradients, in grey levels a pixel: above a sensor's noise, and not a mere edge.
_LEAST_GRADIENT = 1.0
_LEAST_ROUNDNESS = 0.08
_STEPS = 4

Grey = NDArray[np.float32]
# Sums may be taken in any order, so that they use vector instructions.
_summing = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz"})


def levelled(image: NDArray[np.uint8]) -> Grey:
    """Give a slightly blurred grey copy whose mean is 128, whatever the exposure."""
    grey = to_grey(image)
    weights = np.array([0.2, 0.6, 0.2], np.float32)
    return np.asarray(
        cv2.sepFilter2D(grey, cv2.CV_32F, weights * (128 / max(cv2.mean(grey)[0], 8)), weights), np.float32
    )


def find_corners(grey: Grey, parallax_px: Grey, valid: NDArray[np.bool_]) -> Floats:
    """Give (N, 3) x, y and parallax of the best corner that has a depth in each cell of a grid."""
    along_x, along_y = (cv2.Sobel(grey, cv2.CV_32F, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1)))
    xx, xy, yy = (cv2.blur(a * b, (9, 9)) for a, b in ((along_x, along_x), (along_x, along_y), (along_y, along_y)))
    inside = cv2.erode(valid.view(np.uint8), np.ones((SIDE + 3, SIDE + 3), np.uint8), borderValue=0)
    return _best_in_cells(xx, xy, yy, parallax_px, inside, max(round(math.sqrt(grey.size / _CELLS)), SIDE // 2))


@kernel
def _best_in_cells(xx: Grey, xy: Grey, yy: Grey, parallax_px: Grey, inside: NDArray[np.uint8], cell: int) -> Floats:
    height, width = xx.shape
    across = width // cell + 1
    best = np.full((height // cell + 1) * across, _LEAST_GRADIENT**2)
    corners = np.zeros((len(best), 3))
    for y in range(0, height, 2):
        for x in range(0, width, 2):
            mean, spread = (xx[y, x] + yy[y, x]) / 2, math.sqrt((xx[y, x] - yy[y, x]) ** 2 / 4 + xy[y, x] ** 2)
            weaker, index = mean - spread, y // cell * across + x // cell
            if weaker > max(best[index], _LEAST_ROUNDNESS * (mean + spread)) and inside[y, x] and parallax_px[y, x] > 0:
                best[index] = weaker
                corners[index, 0], corners[index, 1], corners[index, 2] = x, y, parallax_px[y, x]
    return corners[corners[:, 2] > 0]


@_summing
def _sample(image: Grey, x: float, y: float) -> float:
    x, y = min(max(x, 0.0), image.shape[1] - 1.001), min(max(y, 0.0), image.shape[0] - 1.001)
    column, row = np.uintp(x), np.uintp(y)
    right, down, one = x - column, y - row, np.uintp(1)
    top = image[row, column] + right * (image[row, column + one] - image[row, column])
    bottom = image[row + one, column] + right * (image[row + one, column + one] - image[row + one, column])
    return top + down * (bottom - top)


@_summing
def find_patches(source: Grey, target: Grey, pixels: Floats, warps: Floats, expected: Floats, reach: int) -> Floats:
    """Look for the patches around (N, 2) `pixels` of the source, within `reach` of their `expected` places.

    Args:
        warps: (N, 2, 2), from a step in the target to a step in the source.

    Returns:
        (N, 3) x and y in the target, and the correlation there. All are NaN if the search would leave the target.
    """
    found = np.full((len(pixels), 3), np.nan)
    span = 2 * reach + 1
    wide = np.empty((SIDE + 2, SIDE + 2), np.float32)
    work = np.empty((4, SIDE * SIDE), np.float32)
    patch, along_x, along_y, there = work[0], work[1], work[2], work[3]
    strip = np.empty((span + SIDE) * SIDE, np.float32)
    for index in range(len(pixels)):
        x, y = expected[index, 0] - _HALF - reach, expected[index, 1] - _HALF - reach
        if not (2 <= x < target.shape[1] - span - SIDE - 2 and 2 <= y < target.shape[0] - span - SIDE - 2):
            continue
        left, top, warp = round(x), round(y), warps[index]
        for row in range(SIDE + 2):
            for column in range(SIDE + 2):
                u, v = column - 1 - _HALF, row - 1 - _HALF
                wide[row, column] = _sample(
                    source,
                    pixels[index, 0] + warp[0, 0] * u + warp[0, 1] * v,
                    pixels[index, 1] + warp[1, 0] * u + warp[1, 1] * v,
                )
        for row in range(SIDE):
            for column in range(SIDE):
                patch[row * SIDE + column] = wide[row + 1, column + 1]
                along_x[row * SIDE + column] = (wide[row + 1, column + 2] - wide[row + 1, column]) / 2
                along_y[row * SIDE + column] = (wide[row + 2, column + 1] - wide[row, column + 1]) / 2
        length = _centre(patch)
        _centre(along_x)
        _centre(along_y)

        best = -np.inf
        for across in range(span):
            # Copied into a strip, each window is one run of memory.
            for row in range(span + SIDE - 1):
                line = target[top + row, left + across :]
                for column in range(SIDE):
                    strip[row * SIDE + column] = line[column] - np.float32(128)
            for down in range(span):
                window = strip[down * SIDE :]
                product = total = squares = np.float32(0)
                for at in range(SIDE * SIDE):
                    product += window[at] * patch[at]
                    total += window[at]
                    squares += window[at] * window[at]
                score = float(product) / math.sqrt(max(float(squares - total * total / SIDE**2), 1.0))
                if score > best:
                    best, x, y = score, float(left + across), float(top + down)

        xx, xy, yy = _dot(along_x, along_x), _dot(along_x, along_y), _dot(along_y, along_y)
        determinant, start_x, start_y = xx * yy - xy * xy + 1e-6, x, y
        for _ in range(_STEPS):
            _cut(target, x, y, there)
            gain = length / _centre(there)
            pull_x = _dot(along_x, patch) - gain * _dot(along_x, there)
            pull_y = _dot(along_y, patch) - gain * _dot(along_y, there)
            x = min(max(x + (yy * pull_x - xy * pull_y) / determinant, start_x - 1), start_x + 1)
            y = min(max(y + (xx * pull_y - xy * pull_x) / determinant, start_y - 1), start_y + 1)
        found[index, 0], found[index, 1], found[index, 2] = x + _HALF, y + _HALF, gain * _dot(patch, there) / length**2
    return found


@_summing
def _dot(a: Grey, b: Grey) -> float:
    total = np.float32(0)
    for at in range(SIDE * SIDE):
        total += a[at] * b[at]
    return float(total)


@_summing
def _centre(values: Grey) -> float:
    """Take away the mean, and give the length of what is left."""
    total = np.float32(0)
    for at in range(SIDE * SIDE):
        total += values[at]
    for at in range(SIDE * SIDE):
        values[at] -= total / np.float32(SIDE * SIDE)
    return math.sqrt(_dot(values, values)) + 1e-3


@_summing
def _cut(image: Grey, x: float, y: float, patch: Grey) -> None:
    left, top = int(x), int(y)
    right, down = np.float32(x - left), np.float32(y - top)
    for row in range(SIDE):
        upper, lower = image[top + row, left:], image[top + row + 1, left:]
        for column in range(SIDE):
            above = upper[column] + right * (upper[column + 1] - upper[column])
            below = lower[column] + right * (lower[column + 1] - lower[column])
            patch[row * SIDE + column] = above + down * (below - above)
