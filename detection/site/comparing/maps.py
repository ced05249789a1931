"""Small operations on maps and masks."""

import cv2
import numpy as np
from numpy.typing import NDArray

Map = NDArray[np.float32]
Mask = NDArray[np.bool_]


def square(side: int) -> NDArray[np.uint8]:
    return np.ones((side, side), np.uint8)


def halved(values: NDArray) -> NDArray:
    return cv2.resize(values, ((values.shape[1] + 1) // 2, (values.shape[0] + 1) // 2), interpolation=cv2.INTER_AREA)


def stretched(values: NDArray, shape: tuple[int, ...]) -> NDArray:
    if values.dtype == bool:
        return cv2.resize(values.view(np.uint8), shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT).view(bool)
    return cv2.resize(values, shape[1::-1], interpolation=cv2.INTER_LINEAR)


def widened(mask: Mask, by_px: int) -> Mask:
    return cv2.dilate(mask.view(np.uint8), square(2 * by_px + 1)).view(bool)


def narrowed(mask: Mask, by_px: int) -> Mask:
    """Take away a rim, also along the image's edges."""
    return cv2.erode(mask.view(np.uint8), square(2 * by_px + 1), borderValue=0).view(bool)


def wholly(mask: Mask) -> Mask:
    """Halve a mask, keeping only what lay wholly within it."""
    return halved(mask.view(np.uint8) * np.uint8(255)) == 255


def spread(values: Map, side: int) -> Map:
    """Give the greatest value less the least, in a square around each pixel."""
    return np.asarray(cv2.morphologyEx(values, cv2.MORPH_GRADIENT, square(side)), np.float32)


def smooth(values: NDArray, sigma_px: float) -> Map:
    side = 2 * round(2 * sigma_px) + 1
    return np.asarray(cv2.GaussianBlur(values, (side, side), sigma_px), np.float32)
