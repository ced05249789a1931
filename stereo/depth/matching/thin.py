"""Finding thin things, such as cables and wires, that smoothing has given the depth of what lies behind them."""

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth.matching.features import GREY_LEVEL, Bytes, Grey
from stereo.depth.matching.search import Steps
from stereo.depth.matching.simd import LANES, Vector, cast, distance, full, load, store, where
from stereo.depth.matching.tiles import BORDER
from stereo.support.compiling import inlined, kernel

# In grey levels: how much a pixel may differ from its match, beyond what half a pixel's shift would explain.
_MAX_MISS = 28
# Where the slopes agree this well, a difference in brightness is one of lighting.
_SURE_AGREEMENT = 100
# The two views' difference in brightness is followed along each row, over 2 to this power columns.
_FOLLOWING_BITS = 3

# A line along the baseline looks the same at every disparity, so among texture it takes the texture's.
_MIN_LINE_CONTRAST = 75
_LINE_ROWS = 8
_LINE_COLUMNS = 12

_QUARTERED = GREY_LEVEL // 4  # a grey level, in images quartered so that their differences fit 16 bits
_BLURRED_EDGE = np.ones((3, 3), np.uint8)


def find_overlooked(steps: Steps, left: Grey, warped: Grey, agreement: Bytes) -> Bytes:
    """Mark with 255 the pixels that differ from their matches, and thin lines along the baseline. It has no border."""
    overlooked = np.empty(agreement.shape, np.uint8)
    _find_overlooked(steps, left, warped, agreement, np.zeros(agreement.shape[1], np.int16), overlooked)
    return np.asarray(cv2.dilate(overlooked, _BLURRED_EDGE), np.uint8)


@kernel
def _find_overlooked(
    steps: Steps, left: Grey, warped: Grey, agreement: Bytes, offsets: NDArray[np.int16], overlooked: Bytes
) -> None:
    for column in range(len(overlooked)):
        for row in range(0, overlooked.shape[1], LANES):
            x, y = column + BORDER, row + BORDER
            known, offset = load(steps, (x, y)) > 0, load(offsets, (row,))
            miss = cast(load(warped, (x, y)) >> 2, np.int16) - cast(load(left, (x, y)) >> 2, np.int16) - offset
            pull = min(max(miss, -_MAX_MISS * _QUARTERED), _MAX_MISS * _QUARTERED) + (1 << _FOLLOWING_BITS - 1)
            store(offsets, (row,), where(known, offset + (pull >> _FOLLOWING_BITS), offset))
            slopes = _shared_slope(left, warped, x, y, 1, 0) + _shared_slope(left, warped, x, y, 0, 1)
            unlike = cast(max(miss, miss * -1), np.uint16) > (slopes >> 3) + _MAX_MISS * _QUARTERED
            agrees = cast(load(agreement, (column, row)), np.uint16) > _SURE_AGREEMENT
            found = known & where(agrees, _on_line(left, x, y), unlike)
            store(overlooked, (column, row), where(found, full(255, np.uint8), 0))


@inlined
def _shared_slope(left: Grey, warped: Grey, x: int, y: int, dx: int, dy: int) -> Vector:
    """Give the lesser of the images' changes over two pixels. An edge in only one of them excuses nothing."""
    return min(
        distance(load(left, (x + dx, y + dy)), load(left, (x - dx, y - dy))),
        distance(load(warped, (x + dx, y + dy)), load(warped, (x - dx, y - dy))),
    )


@inlined
def _on_line(grey: Grey, x: int, y: int) -> Vector:
    own, along = load(grey, (x, y)), full(0, np.uint16)
    above = load(grey, (x, y - _LINE_ROWS)), load(grey, (x, y - _LINE_ROWS // 2))
    below = load(grey, (x, y + _LINE_ROWS)), load(grey, (x, y + _LINE_ROWS // 2))
    darker = min(max(above[0], above[1]), max(below[0], below[1])) - own
    lighter = own - max(min(above[0], above[1]), min(below[0], below[1]))
    for dx in range(-_LINE_COLUMNS, _LINE_COLUMNS + 1, _LINE_COLUMNS // 2):
        along = max(along, distance(load(grey, (x + dx, y)), own))
    contrast = max(darker, lighter)
    return (contrast > _MIN_LINE_CONTRAST * GREY_LEVEL) & (along < contrast >> 3)
