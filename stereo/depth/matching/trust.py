"""Dropping matches that can't be trusted."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth.matching.features import GREY_LEVEL, Bytes, Grey
from stereo.depth.matching.search import STEPS, SURFACE_STEPS, Search, Steps
from stereo.depth.matching.simd import LANES, full, load, store, where
from stereo.support.compiling import kernel

_MIN_PATCH_PIXELS = 120

_BURNT_OUT = 254 * GREY_LEVEL
_GLARE = np.ones((5, 5), np.uint8)

# Noise agrees a little by chance, so faint agreement has to hold over a wide window. The cap keeps one strong edge
# from vouching for the plain paint beside it.
_AGREEMENT_SIDE = 31
_AGREEMENT_CAP = 96
_MIN_MEAN_AGREEMENT = 42
_SURE_AGREEMENT = 190
# Two edges together reach that mean. So a pixel whose own window shows nothing needs more.
_NO_AGREEMENT = 30
_MIN_MEAN_FOR_NONE = 60


@kernel
def keep_mutual(steps: Steps, search: Search, other_steps: Steps, other_search: Search, tolerance: int) -> None:
    """Keep a match only if the pixel that it points at chose about the same level."""
    halving = search.stride // 2
    for x in range(len(steps)):
        origin = search.first_column + x * search.stride - search.first_disparity - other_search.first_column
        for y in range(steps.shape[1]):
            own = np.intp(steps[x, y])
            place = ((origin * STEPS - own + search.stride * STEPS // 2) // STEPS) >> halving
            inside: Any = min(max(place, 0), len(other_steps) - 1)
            other = np.intp(other_steps[inside, y])
            steps[x, y] = own * ((abs(own - other) <= tolerance) & (other > 0) & (place == inside))


def drop_speckles(steps: Steps, stride: int) -> None:
    cv2.filterSpeckles(steps.view(np.int16), 0, _MIN_PATCH_PIXELS // stride**2, SURFACE_STEPS)


def drop_glare(steps: Steps, grey: Grey) -> None:
    burnt = (grey >= _BURNT_OUT).view(np.uint8)
    if burnt.any():
        steps *= cv2.morphologyEx(burnt, cv2.MORPH_OPEN, _GLARE) == 0


def drop_unconfirmed(disparity: NDArray[np.float32], agreement: Bytes, overlooked: Bytes) -> None:
    """Forget matches that only smoothing supports, with nothing in the images to confirm them."""
    capped: Any = cv2.threshold(agreement, _AGREEMENT_CAP, 0, cv2.THRESH_TRUNC)[1]
    _drop_unconfirmed(disparity, agreement, cv2.blur(capped, (_AGREEMENT_SIDE,) * 2), overlooked)


@kernel
def _drop_unconfirmed(disparity: NDArray[np.float32], agreement: Bytes, around: Bytes, overlooked: Bytes) -> None:
    for x in range(len(disparity)):
        for y in range(0, disparity.shape[1], LANES):
            own = load(agreement, (x, y))
            needed = where(own < _NO_AGREEMENT, full(_MIN_MEAN_FOR_NONE, np.uint8), _MIN_MEAN_AGREEMENT)
            blank = (load(around, (x, y)) < needed) & (own < _SURE_AGREEMENT)
            dropped = blank | (load(overlooked, (x, y)) > 0)
            store(disparity, (x, y), where(dropped, np.nan, load(disparity, (x, y))))
            store(agreement, (x, y), where(dropped, 0, own))
