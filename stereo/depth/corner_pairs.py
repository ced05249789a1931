"""A few hundred precise matches in a rectified pair, found quickly and without trusting that its rows line up."""

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.formats.images import Image, to_grey, to_uint8
from stereo.geometry.arrays import Floats

_SEARCH_PIXELS = 250_000
_CORNERS = 500
_PATCH_RADIUS = 5
_MIN_CORRELATION = 0.75
_MAX_DISTANCE_RATIO = 0.75
_MAX_ROW_SHIFT = 0.12  # of the image's height
_TRACKING_SIDE = 15


def pair_corners(images: tuple[Image, Image], valid: tuple[NDArray[np.bool_], ...]) -> tuple[Floats, Floats]:
    """Give (N, 2) matching pixels in the left and the right image. A few may be wrong."""
    greys = [to_uint8(to_grey(image)) for image in images]
    shrink = max(round(np.sqrt(greys[0].size / _SEARCH_PIXELS)), 1)
    (left, left_patches), (right, right_patches) = (
        _find_corners(grey, mask.view(np.uint8), shrink) for grey, mask in zip(greys, valid, strict=True)
    )
    if min(len(left), len(right)) < 2:
        return np.empty((0, 2)), np.empty((0, 2))

    correlation = left_patches @ right_patches.T
    correlation[np.abs(left[:, None, 1] - right[:, 1]) > _MAX_ROW_SHIFT * len(greys[0])] = -1
    each, best = np.arange(len(left)), correlation.argmax(axis=1)
    highest, mutual = correlation[each, best], correlation.argmax(axis=0)[best] == each
    correlation[each, best] = -1
    distinct = 1 - highest < _MAX_DISTANCE_RATIO**2 * (1 - correlation.max(axis=1))
    kept = mutual & distinct & (highest > _MIN_CORRELATION)
    if not kept.any():
        return np.empty((0, 2)), np.empty((0, 2))
    return _track(greys, left[kept], right[best[kept]], shrink)


def _find_corners(
    grey: NDArray[np.uint8], valid: NDArray[np.uint8], shrink: int
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Give corners, and the patch around each as a vector of zero mean and unit length."""
    height, width = (side // shrink for side in grey.shape)
    small = cv2.resize(grey[: height * shrink, : width * shrink], (width, height), interpolation=cv2.INTER_AREA)
    square = np.ones((2 * _PATCH_RADIUS + 1,) * 2, np.uint8)
    inside = cv2.erode(valid[::shrink, ::shrink][:height, :width], square, borderValue=0)
    found = cv2.goodFeaturesToTrack(small, _CORNERS, qualityLevel=0.003, minDistance=_PATCH_RADIUS + 2, mask=inside)
    corners = np.empty((0, 2), int) if found is None else found.reshape(-1, 2).astype(int)
    span = np.arange(-_PATCH_RADIUS, _PATCH_RADIUS + 1)
    patches = cv2.GaussianBlur(small, (3, 3), 0)[
        corners[:, 1, None, None] + span[:, None], corners[:, 0, None, None] + span
    ]
    patches = patches.reshape(-1, square.size).astype(np.float32)
    patches -= patches.mean(axis=1, keepdims=True)
    patches /= np.linalg.norm(patches, axis=1, keepdims=True) + 1e-6
    return (corners * shrink + shrink // 2).astype(np.float32), patches


def _track(
    greys: list[NDArray[np.uint8]], left: NDArray[np.float32], right: NDArray[np.float32], shrink: int
) -> tuple[Floats, Floats]:
    """Refine the right corners on mosaics of their patches, each levelled so that exposure plays no part."""
    radius = _TRACKING_SIDE // 2 + 2 * shrink
    span = np.arange(-radius, radius + 1)
    mosaics = []
    for grey, corners in zip(greys, (left, right), strict=True):
        x, y = ((corners[:, axis, None].astype(int) + span).clip(0, grey.shape[1 - axis] - 1) for axis in (0, 1))
        patches = grey[y[:, :, None], x[:, None, :]].astype(np.float32)
        patches -= patches.mean(axis=(1, 2), keepdims=True)
        patches *= 40 / (patches.std(axis=(1, 2), keepdims=True) + 1e-3)
        mosaics.append((patches + 128).clip(0, 255).astype(np.uint8).reshape(-1, len(span)))
    centres = np.column_stack([np.full(len(left), radius), radius + len(span) * np.arange(len(left))]).astype(
        np.float32
    )
    moved, tracked, _ = cv2.calcOpticalFlowPyrLK(
        mosaics[0], mosaics[1], centres, centres.copy(), winSize=(_TRACKING_SIDE,) * 2, maxLevel=0
    )
    shift = moved.reshape(-1, 2) - centres
    kept = (tracked.ravel() == 1) & (np.abs(shift).max(axis=1) < 2 * shrink)
    return left[kept].astype(np.float64), (right + shift)[kept].astype(np.float64)
