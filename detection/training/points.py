"""The points at which an outline is learnt. Scoring whole masks would cost more than the rest of a step."""

import math

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from detection.data.coverage import Coverage, covered
from detection.data.preprocessing import Size
from detection.patches import outline_windows

POINTS = 1024
_EDGE_KERNEL = np.ones((7, 7), np.uint8)


def outline_points(
    coverage: Coverage | None, xyxy: NDArray[np.float32], size: Size, rng: Generator
) -> NDArray[np.float32]:
    """Draw pixels around an object: half of them near its edge, which for a crack is a sliver of the box.

    Returns:
        (POINTS, 4): x and y of the pixel's centre, 1 on the object, and the share of the window that the point
        stands for. All 0 for an object without an outline.
    """
    points = np.zeros((POINTS, 4), np.float32)
    if coverage is None:
        return points
    left, top, right, bottom = outline_windows(xyxy, size).tolist()
    pixel = (xyxy[2:] - xyxy[:2]) / coverage.shape[::-1]
    placing = np.c_[np.diag(pixel), xyxy[:2] - (left, top) + (pixel - 1) / 2]
    mask = covered(np.asarray(cv2.warpAffine(coverage, placing, (right - left, bottom - top)), np.uint8))
    near = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_GRADIENT, _EDGE_KERNEL).view(bool)
    strata = [pixels for pixels in (np.flatnonzero(near), np.flatnonzero(~near)) if len(pixels)]
    for pixels, part in zip(strata, np.split(points, len(strata)), strict=True):
        y, x = np.divmod(pixels[rng.integers(len(pixels), size=len(part))], mask.shape[1])
        part[:, 0], part[:, 1], part[:, 2] = x + left + 0.5, y + top + 0.5, mask[y, x]
        part[:, 3] = len(pixels) / len(part) / math.prod(mask.shape)
    return points
