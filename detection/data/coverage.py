"""Outlines in training examples. Each spans its box, so it moves and zooms with the box at no cost."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from detection.data.preprocessing import resize, scaled_size
from detection.patches import Patch

Coverage = NDArray[np.uint8]
"""How much of each pixel of a box the object covers, from 0 to 255, at any resolution."""
Coverages = NDArray[np.object_]
"""For each box a `Coverage`, or None. To flip or turn an example, flip or turn each of them."""

MIN_VISIBLE_SHARE = 0.1
"""Less than for a box, because a piece of a crack or a stain looks like a whole one."""


def listed(items: Iterable[Coverage | None]) -> Coverages:
    return np.fromiter(items, object)


def coverage_of(patch: Patch, scale: float) -> Coverage:
    height, width = patch.pixels.shape
    coverage = patch.pixels * np.uint8(255)
    return np.asarray(resize(coverage, scaled_size((width, height), min(scale, 1))), np.uint8)


def covered(coverage: Coverage) -> NDArray[np.bool_]:
    """The object's pixels. A line that has shrunk to less than a pixel's width stays a line."""
    return np.asarray(coverage > coverage.max() // 2)


def visible_part(
    coverage: Coverage, corners: NDArray[np.float64], visible: NDArray[np.float64]
) -> tuple[Coverage, NDArray[np.float64]] | None:
    """What is left when the box with these (2, 2) corners is cut to `visible`, and the corners that fit it."""
    if (corners == visible).all():
        return coverage, corners
    pixel = (corners[1] - corners[0]) / coverage.shape[::-1]
    (x1, y1), (x2, y2) = np.rint((visible - corners[0]) / pixel).astype(int).clip(0).tolist()
    whole = covered(coverage)
    part = Patch.cut(whole[y1:y2, x1:x2], (x1, y1), (x2, y2))
    if part.area <= MIN_VISIBLE_SHARE * np.count_nonzero(whole):
        return None
    x1, y1, x2, y2 = part.box
    return coverage[y1:y2, x1:x2], (corners[0] + np.array([(x1, y1), (x2, y2)]) * pixel).clip(*visible)
