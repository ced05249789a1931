"""What is compared between the images: a census of each pixel's neighbours, and its slope along the row."""

import numpy as np
from numpy.typing import NDArray

from stereo.depth.matching.presets import Costs
from stereo.depth.matching.simd import LANES, Vector, cast, full, load, store, where
from stereo.depth.matching.tiles import BORDER, aligned_empty
from stereo.support.compiling import inlined, kernel

Bytes = NDArray[np.uint8]
Grey = NDArray[np.uint16]

GREY_LEVEL = 256
"""One level of an 8-bit image, in the 16-bit images that the kernels take."""

CENSUS_RADIUS = 2
CENSUS_PLANES = 3
SLOPE_PLANE = CENSUS_PLANES
LEVEL_SLOPE = 128
"""The slope where the image doesn't change along the row."""
UNSEEN = 0
"""The slope that marks a pixel outside the image or its valid mask."""

_SPAN = range(-CENSUS_RADIUS, CENSUS_RADIUS + 1)
_NEIGHBOURS = np.array([(x, y) for x in _SPAN for y in _SPAN if x or y])


def describe(greys: Grey, valid: Bytes, costs: Costs) -> Bytes:
    """Give the features of a tile's first part, as (rows / LANES, columns, planes, LANES).

    Args:
        greys: The tile's even and odd rows, or all its rows as one part.
        valid: For the first part.
    """
    rows = valid.shape[1] - 2 * BORDER // len(greys)
    features = aligned_empty((rows // LANES, len(valid) - 2 * BORDER, SLOPE_PLANE + 1, LANES))
    _describe(greys, valid, costs.centre_blur, costs.dead_band, features)
    return features


@kernel
def _describe(greys: Grey, valid: Bytes, centre_blur: int, dead_band: int, features: Bytes) -> None:
    for x in range(BORDER, len(valid) - BORDER):
        for group in range(len(features)):
            y = BORDER // len(greys) + group * LANES
            # Every bit depends on the centre, so its noise matters most.
            centre = (near(greys, x, y, 0) >> 6) * (4 * (16 - centre_blur))
            for dx, dy in ((-1, 0), (1, 0), (0, -1), (0, 1)):
                centre += (near(greys, x + dx, y, dy) >> 6) * centre_blur
            for plane in range(CENSUS_PLANES):
                bits = full(0, np.uint16)
                for bit in range(8):
                    dx, dy = _NEIGHBOURS[8 * plane + bit, 0], _NEIGHBOURS[8 * plane + bit, 1]
                    threshold = centre + dead_band if (dx + dy) % 2 else centre - dead_band
                    bits |= where(threshold <= near(greys, x + dx, y, dy), 0, full(1 << bit, np.uint16))
                store(features, (group, x - BORDER, plane, 0), cast(bits, np.uint8))

            # A quarter of Sobel's slope, in grey levels about LEVEL_SLOPE, summed in 64ths.
            slope = full(LEVEL_SLOPE * 64 + 32, np.int16)
            for dy in range(-1, 2):
                after, before = near(greys, x + 1, y, dy) >> 4, near(greys, x - 1, y, dy) >> 4
                slope += (cast(after, np.int16) - cast(before, np.int16)) * (2 - abs(dy))
            clipped = cast(min(max(slope >> 6, UNSEEN + 1), 255), np.uint8)
            store(features, (group, x - BORDER, SLOPE_PLANE, 0), where(load(valid, (x, y)) > 0, clipped, UNSEEN))


@inlined
def near(greys: Grey, x: int, y: int, dy: int) -> Vector:
    """Read `dy` rows of the image below those at `y` in its first part."""
    halving = len(greys) - 1
    return load(greys, (dy & halving, x, y + (dy >> halving)))
