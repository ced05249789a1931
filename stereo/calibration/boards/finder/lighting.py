"""Boards that the light hides: a lamp's hot spot on a thermal board, or a torch's beam in the dark."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.calibration.boards.finder.lattice import CONTRAST, Lattice, has_corner, usual_step_px
from stereo.calibration.boards.finder.pyramid import Pyramid, build_pyramid
from stereo.formats.images import Image, to_grey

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
    for cells in _LIGHT_CELLS:
        yield build_pyramid(_evened(grey, max(grey.shape) / cells))


def evenly_lit(pyramid: Pyramid, lattice: Lattice) -> Pyramid:
    """Give the pyramid in which to fit a lattice's corners: light that falls off steeply would pull them aside."""
    contrasts = np.where(has_corner(lattice), np.abs(lattice[..., CONTRAST].real), np.nan)
    changes = np.abs(np.concatenate([np.diff(np.log(contrasts), axis=axis).ravel() for axis in (0, 1)]))
    if np.count_nonzero(changes > _STEEP_LIGHT) <= np.count_nonzero(changes <= _STEEP_LIGHT):
        return pyramid
    return build_pyramid(_evened(pyramid[0], usual_step_px(lattice) / 2))


def _evened(grey: Image, sigma_px: float) -> Image:
    """Take away the local mean and divide by the local contrast. Both are smooth and symmetric, so no corner moves."""
    step = min(max(max(grey.shape) // _WORKING_PX, 1), *grey.shape)
    small = _resized(grey, (grey.shape[0] // step, grey.shape[1] // step), cv2.INTER_AREA).astype(np.float32)
    sigma_px /= step
    light = _blurred(small, sigma_px)
    # One blur flattens a hot spot's peak, and would leave a hump there. Blurring what it missed puts that back.
    light += _blurred(small - light, sigma_px)
    gain = _USUAL_DEPARTURE / (_blurred(np.abs(small - light), sigma_px) + 1)
    detail = cv2.subtract(grey, _resized(light, grey.shape), dtype=cv2.CV_32F)
    return np.asarray(cv2.add(cv2.multiply(detail, _resized(gain, grey.shape)), 128.0, dtype=cv2.CV_8U), np.uint8)


def _blurred(levels: Levels, sigma_px: float) -> Levels:
    """Three box filters, which are nearly a Gaussian and take the same time at any width."""
    width = 2 * round(sigma_px) + 1
    for _ in range(3):
        levels = np.asarray(cv2.blur(levels, (width, width)), np.float32)
    return levels


def _resized(image: np.ndarray, shape: tuple[int, ...], interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    return cv2.resize(image, shape[::-1], interpolation=interpolation)
