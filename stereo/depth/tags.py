"""Printed ArUco tags in an image, with corners good enough to measure by."""

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.calibration.boards.markers import DICTIONARIES
from stereo.geometry.arrays import Floats
from stereo.support.errors import InputError

# Where a side's edge is sampled: clear of its rounded ends, and from inside the black border to the white around it.
_ALONG_SIDE = np.linspace(0.15, 0.85, 24)
_ACROSS_SIDE = np.linspace(-1, 1, 17)


def tag_family(dictionary: str) -> str:
    """Read a dictionary's name as we or OpenCV write it, such as "4x4_50" or "DICT_4X4_50"."""
    family = dictionary.lower().removeprefix("dict_")
    if family not in DICTIONARIES:
        raise InputError(f"{dictionary!r} is not an ArUco dictionary. Use one of {', '.join(DICTIONARIES)}.")
    return family


def find_tags(grey: NDArray[np.uint8], family: str) -> dict[int, Floats]:
    """Give each tag's (4, 2) corners by its number, clockwise from its own top left. One seen twice is left out."""
    detector = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(DICTIONARIES[family]))
    outlines, found, _ = detector.detectMarkers(grey)
    if found is None:
        return {}
    numbers, levels = [int(number) for number in found.flat], grey.astype(np.float32)
    return {
        number: _corners_from_edges(levels, _corners_from_edges(levels, np.reshape(outline, (4, 2)).astype(float)))
        for number, outline in zip(numbers, outlines, strict=True)
        if numbers.count(number) == 1
    }


def _corners_from_edges(grey: NDArray[np.float32], corners: Floats) -> Floats:
    """Intersect lines fitted to a tag's sides. Blur rounds the corners themselves, which would shrink it."""
    lines = []
    for start, stop in zip(corners, np.roll(corners, -1, axis=0), strict=True):
        length = np.linalg.norm(stop - start)
        outward = np.array([1, -1]) * (stop - start)[::-1] / length * np.clip(length / 16, 2, 6)
        on_side = start + _ALONG_SIDE[:, None] * (stop - start)
        places = (on_side[:, None] + _ACROSS_SIDE[:, None] * outward).astype(np.float32)
        profiles = cv2.remap(grey, places[..., 0], places[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        black, white = profiles[:, 0].mean(), profiles[:, -1].mean()
        dark_length = np.trapezoid((white - profiles) / max(white - black, 1), _ACROSS_SIDE)
        offsets = np.polyval(np.polyfit(_ALONG_SIDE, dark_length - 1, 1), [0, 1])
        lines.append(np.cross([*(start + offsets[0] * outward), 1], [*(stop + offsets[1] * outward), 1]))
    crossings = np.cross(lines, np.roll(lines, 1, axis=0))
    return np.asarray(crossings[:, :2] / crossings[:, 2:])
