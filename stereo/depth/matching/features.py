"""What is compared between the images: a census of each pixel's neighbours, and its slope along the row."""

import numpy as np
from numpy.typing import NDArray

from stereo.depth.matching.simd import LANES, cast, full, kernel, load, store, where
from stereo.depth.matching.tiles import BORDER

GREY_LEVEL = 256
"""One level of an 8-bit image, in the 16-bit images that the kernels take."""

CENSUS_RADIUS = 3
CENSUS_PLANES = 3
SLOPE_PLANE = CENSUS_PLANES
UNSEEN = 0
"""The slope that marks a pixel outside the image or its valid mask."""

# Every other pixel of a 7x7 window: 24 bits.
_SPAN = range(-CENSUS_RADIUS, CENSUS_RADIUS + 1)
_NEIGHBOURS = np.array([(x, y) for x in _SPAN for y in _SPAN if (x + y) % 2 == 0 and (x or y)])
_DEAD_BAND = 100


@kernel
def describe(grey: NDArray[np.uint16], valid: NDArray[np.uint8], features: NDArray[np.uint8]) -> None:
    """Fill `features`, which is (rows / 64, columns, planes, 64)."""
    for x in range(BORDER, len(grey) - BORDER):
        for group in range(len(features)):
            y = BORDER + group * LANES
            centre = load(grey, (x, y)) + _DEAD_BAND
            for plane in range(CENSUS_PLANES):
                bits = full(0, np.uint8)
                for bit in range(8):
                    dx, dy = _NEIGHBOURS[8 * plane + bit, 0], _NEIGHBOURS[8 * plane + bit, 1]
                    bits = where(load(grey, (x + dx, y + dy)) < centre, bits | (1 << bit), bits)
                store(features, (group, x - BORDER, plane, 0), bits)
            slope = full(128 * 4 * GREY_LEVEL + 2 * GREY_LEVEL, np.int32)
            for dy in range(-1, 2):
                rise = cast(load(grey, (x + 1, y + dy)), np.int32) - cast(load(grey, (x - 1, y + dy)), np.int32)
                slope += rise * (2 - abs(dy))
            clipped = cast(min(max(slope >> 10, UNSEEN + 1), 255), np.uint8)
            store(features, (group, x - BORDER, SLOPE_PLANE, 0), where(load(valid, (x, y)) > 0, clipped, UNSEEN))
