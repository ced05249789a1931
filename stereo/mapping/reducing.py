"""A view at the size of its keyframe, and its parallax at that size."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth import RectifiedPair, match_with_confidence
from stereo.formats.images import Image, to_grey
from stereo.geometry import Camera
from stereo.mapping.surface import fill_gaps, fit_plane, plane_map

# Halving a view takes away most of its noise and little of its detail, unless it is small already.
_LEAST_PIXELS_TO_HALVE = 600_000
_MOST_PIXELS = 1_500_000
_LEAST_PARALLAX_PX = 0.25
_NEAR_PLANE_PX = 6  # of parallax, either way: less than the pitch of breakers, and more than their height
_LEAST_CORRELATION, _WINDOW = 0.9, (9, 9)
_WIDEST_GAP = np.ones((21, 21), np.uint8)  # about a breaker's width


def reduced_camera(camera: Camera) -> tuple[Camera, int]:
    """Give the camera of a view's keyframe, and how much it shrinks the view."""
    width, height = camera.image_size
    shrink = max(1 + (width * height >= _LEAST_PIXELS_TO_HALVE), math.ceil(math.sqrt(width * height / _MOST_PIXELS)))
    matrix = camera.matrix.copy()
    matrix[:2, 2] -= (shrink - 1) / 2
    matrix[:2] /= shrink
    size = (width // shrink, height // shrink)
    return Camera(image_size=size, matrix=matrix, camera_from_rig=camera.camera_from_rig), shrink


def reduced(image: NDArray, shrink: int) -> NDArray:
    """Average blocks of `shrink` pixels a side, into a new array."""
    height, width = (side // shrink for side in image.shape[:2])
    return cv2.resize(image[: height * shrink, : width * shrink], (width, height), interpolation=cv2.INTER_AREA)


def reduced_mask(mask: NDArray[np.bool_], shrink: int) -> NDArray[np.bool_]:
    return reduced(mask.view(np.uint8) * np.uint8(255), shrink) == 255


def match_reduced(pair: RectifiedPair, shrink: int) -> NDArray[np.float32]:
    """Give the parallax of a pair, matched at the reduced size."""
    geometry, offset_px = pair.rectification, pair.rectification.offset_px / shrink
    first, second = (
        geometry.to_matcher(reduced_mask(geometry.valid(name), shrink).view(np.uint8)).view(bool)
        for name in geometry.names
    )
    found = match_with_confidence(*_greys(pair, shrink), math.floor(offset_px), None, valid=(first, second), threads=1)
    parallax_px = geometry.from_matcher(found.disparity_px) - np.float32(offset_px)
    parallax_px[parallax_px < _LEAST_PARALLAX_PX] = np.nan
    return parallax_px


def match_near_plane(pair: RectifiedPair, shrink: int, known_px: NDArray[np.float32]) -> NDArray[np.float32]:
    """Match again, only close to the main plane of what is known, and keep what correlates very well.

    Over its whole range, a matcher can't choose among a row of like breakers, and leaves a gap. Near the panel it can.
    """
    geometry, (first, second) = pair.rectification, _greys(pair, shrink)
    known_px = geometry.to_matcher(known_px)
    by_x, by_y, offset = plane = fit_plane(known_px)
    flatten = np.array([[1 - by_x, -by_y, -offset - geometry.offset_px / shrink], [0, 1, 0]])
    second = cv2.warpAffine(second, flatten, first.shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    relief_px = match_with_confidence(first, second, -_NEAR_PLANE_PX, _NEAR_PLANE_PX, threads=1).disparity_px
    # The matcher's doubt of like parts riddles them with small gaps. There too, correlation decides.
    matched = np.isfinite(relief_px)
    relief_px = fill_gaps(relief_px, matched)
    enclosed = cv2.morphologyEx(matched.view(np.uint8), cv2.MORPH_CLOSE, _WIDEST_GAP).view(bool)

    places = np.indices(first.shape, np.float32)
    moved = cv2.remap(second.astype(np.float32), places[1] - relief_px, places[0], cv2.INTER_LINEAR)
    a, b = (cv2.Sobel(each, cv2.CV_32F, 1, 0) for each in (first.astype(np.float32), moved))
    alike = cv2.blur(a * b, _WINDOW) > _LEAST_CORRELATION * cv2.blur(a * a + b * b, _WINDOW) / 2
    parallax_px = plane_map(plane, first.shape) + relief_px * np.float32(1 - by_x)
    parallax_px[~(enclosed & alike & (parallax_px > _LEAST_PARALLAX_PX))] = np.nan
    return geometry.from_matcher(parallax_px)


def _greys(pair: RectifiedPair, shrink: int) -> tuple[Image, Image]:
    first, second = (
        pair.rectification.to_matcher(reduced(to_grey(each), shrink)) for each in (pair.first, pair.second)
    )
    return first, second
