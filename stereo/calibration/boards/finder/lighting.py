"""Boards that the light hides: a lamp's hot spot on a thermal board, or a torch's beam in the dark."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.calibration.boards.finder.lattice import CONTRAST, Lattice, has_corner, usual_step_px
from stereo.calibration.boards.finder.pyramid import Pyramid, build_pyramid
from stereo.formats.images import Image, to_grey
from stereo.support.compiling import fast_math_kernel

# The light is what survives a blur of a cell or so, on grids of this many cells along the image's longer side. The
# finer suits a small board under a steep spot, and the coarser keeps squares of up to an eighth of the image whole.
_LIGHT_CELLS = (64, 24)
_USUAL_DEPARTURE = 40.0
"""The grey levels from mid-grey at which a square of the usual contrast comes out. Three times that still fits."""
_STEEP_LIGHT = 0.3
"""Light is steep where the logarithm of most corners' contrast differs this much from their neighbours'."""
_WORKING_PX = 320
"""The light is smooth, so it is worked out at about this size."""

Levels = NDArray[np.float32]


def pyramids(image: Image) -> Iterator[Pyramid]:
    """Yield an image's pyramid as it is, and then, for whoever found nothing in that, with its light evened out."""
    yield build_pyramid(image)
    grey = to_grey(np.asarray(image))
    yield from map(build_pyramid, _evened(grey, [max(grey.shape) / cells for cells in _LIGHT_CELLS]))


def evenly_lit(pyramid: Pyramid, lattice: Lattice) -> Pyramid:
    """Give the pyramid in which to fit a lattice's corners: light that falls off steeply would pull them aside."""
    contrasts = np.where(has_corner(lattice), np.abs(lattice[..., CONTRAST].real), np.nan)
    changes = np.abs(np.concatenate([np.diff(np.log(contrasts), axis=axis).ravel() for axis in (0, 1)]))
    if np.count_nonzero(changes > _STEEP_LIGHT) <= np.count_nonzero(changes <= _STEEP_LIGHT):
        return pyramid
    return build_pyramid(next(_evened(pyramid[0], [usual_step_px(lattice) / 2])))


def _evened(grey: Image, sigmas_px: Iterable[float]) -> Iterator[Image]:
    """Take away the local mean and divide by the local contrast. Both are smooth and symmetric, so no corner moves."""
    step = min(max(max(grey.shape) // _WORKING_PX, 1), *grey.shape)
    height, width = (side // step for side in grey.shape)
    whole_steps = grey[: height * step, : width * step]
    small = cv2.resize(whole_steps, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32)
    # One type, so that one compilation serves.
    deep = grey.astype(np.uint16, order="C")
    for sigma_px in sigmas_px:
        light = _blurred(small, sigma_px / step)
        # One blur flattens a hot spot's peak, and would leave a hump there. Blurring what it missed puts that back.
        light += _blurred(small - light, sigma_px / step)
        gain = _USUAL_DEPARTURE / (_blurred(np.abs(small - light), sigma_px / step) + 1)
        rows = (cv2.resize(each, (width * step, height)) for each in (light, gain))
        wide = (cv2.copyMakeBorder(each, 0, 1, 0, grey.shape[1] % step, cv2.BORDER_REPLICATE) for each in rows)
        yield _apply(deep, *wide, step)


@fast_math_kernel
def _apply(grey: NDArray[np.uint16], light: Levels, gain: Levels, step: int) -> NDArray[np.uint8]:
    """Even out an image, given the light and the gain at its full width in every `step` of its rows."""
    evened = np.empty(grey.shape, np.uint8)
    for y in range(len(grey)):
        place = min(max((y + 0.5) / step - 0.5, 0.0), len(light) - 2.0)
        row, share = int(place), np.float32(place - int(place))
        for x in range(grey.shape[1]):
            mean = light[row, x] + share * (light[row + 1, x] - light[row, x])
            scale = gain[row, x] + share * (gain[row + 1, x] - gain[row, x])
            level = np.float32(128.5) + (np.float32(grey[y, x]) - mean) * scale
            evened[y, x] = np.uint8(min(max(np.int32(level), np.int32(0)), np.int32(255)))
    return evened


def _blurred(levels: Levels, sigma_px: float) -> Levels:
    """Three box filters, which are nearly a Gaussian and take the same time at any width."""
    width = 2 * round(sigma_px) + 1
    for _ in range(3):
        levels = np.asarray(cv2.blur(levels, (width, width)), np.float32)
    return levels
