"""Finding where a thin thing, such as a cable or wire, may have taken the depth of what lies behind it."""

import cv2
import numpy as np

from stereo.depth.matching.features import GREY_LEVEL, Bytes, Grey, near
from stereo.depth.matching.simd import LANES, Vector, distance, full, load, store, where
from stereo.depth.matching.subpixel import Refined, miss_at
from stereo.depth.matching.tiles import BORDER, HALF_BORDER
from stereo.support.compiling import inlined, kernel

UNLIKE, ON_LINE = 1, 2

_MAX_MISS = 28 * 16  # in 16ths of a grey level
# Where the slopes agree this well, a difference in brightness is one of lighting.
_SURE_AGREEMENT = 160
_BESIDE = np.ones((3, 3), np.uint8)

# A line along the baseline looks the same at every disparity, so nothing tells a wire from paint.
_MIN_LINE_CONTRAST = 75  # in grey levels
_LINE_ROWS = 8  # how far above and below a line its ground is read
_LINE_COLUMNS = 12  # how far to each side it must run


def find_thin(greys: Grey, refined: Refined) -> Bytes:
    """Mark the blocks that are `UNLIKE` their matches or beside such, and those `ON_LINE`. It has no border."""
    marks = np.empty([side - BORDER for side in refined.steps.shape], np.uint8)
    _find_thin(greys, refined, marks)
    return np.asarray(np.maximum(marks, cv2.dilate(np.minimum(marks, UNLIKE), _BESIDE)), np.uint8)


@kernel
def _find_thin(greys: Grey, refined: Refined, marks: Bytes) -> None:
    for column in range(len(marks)):
        for row in range(0, marks.shape[1], LANES):
            x, y = column + HALF_BORDER, row + HALF_BORDER
            differs = max(_unexplained(refined, 2 * x, y), _unexplained(refined, 2 * x + 1, y)) > _MAX_MISS
            unlike = differs & (load(refined.agreement, (x, y)) < _SURE_AGREEMENT)
            on_line = _on_line(greys, 2 * x, y, 0) | _on_line(greys, 2 * x, y, 1)
            store(marks, (column, row), where(on_line, ON_LINE, where(unlike, full(UNLIKE, np.uint8), 0)))


@inlined
def _unexplained(refined: Refined, x: int, y: int) -> Vector:
    """Give the miss beyond what half a pixel's shift would make. An edge in only one image excuses nothing."""
    own, other = (
        distance(load(refined.left, (x + 1, y)), load(refined.left, (x - 1, y))),
        distance(load(refined.warped, (x + 1, y)), load(refined.warped, (x - 1, y))),
    )
    return miss_at(refined, x, y) - (min(own, other) >> 5)


@inlined
def _on_line(greys: Grey, x: int, y: int, down: int) -> Vector:
    own, along = near(greys, x, y, down), full(0, np.uint16)
    above = near(greys, x, y, down - _LINE_ROWS), near(greys, x, y, down - _LINE_ROWS // 2)
    below = near(greys, x, y, down + _LINE_ROWS), near(greys, x, y, down + _LINE_ROWS // 2)
    darker = min(max(above[0], above[1]), max(below[0], below[1])) - own
    lighter = own - max(min(above[0], above[1]), min(below[0], below[1]))
    for dx in range(-_LINE_COLUMNS, _LINE_COLUMNS + 1, _LINE_COLUMNS // 2):
        along = max(along, distance(near(greys, x + dx, y, down), own))
    contrast = max(darker, lighter)
    return (contrast > _MIN_LINE_CONTRAST * GREY_LEVEL) & (along < contrast >> 3)
