"""Checking a rig's distances against a known length. Only this shows a change of yaw or of baseline."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from stereo.calibration.boards.charuco import DICTIONARIES
from stereo.capture import fit_rig
from stereo.depth.lengths import MAX_MISS_PX, measure_length
from stereo.formats.images import Image, to_grey, to_uint8
from stereo.geometry import Rig, ScaleCheck, triangulate
from stereo.geometry.arrays import Floats
from stereo.support.errors import InputError

TOLERANCE = 0.01
"""The share by which a measured length may differ from the known one."""

_ALONG_SIDE = np.linspace(0.15, 0.85, 24)
_ACROSS_SIDE = np.linspace(-1, 1, 17)


@dataclass(frozen=True, eq=False)
class LengthCheck:
    """What a rig measured for something of known length.

    Attributes:
        checked_rig: The rig, with this check on record.
    """

    known_m: float
    measured_m: float
    checked_rig: Rig

    @property
    def error(self) -> float:
        """The share by which the rig measures too long."""
        return self.measured_m / self.known_m - 1

    @property
    def ok(self) -> bool:
        return abs(self.error) <= TOLERANCE

    @property
    def reason(self) -> str:
        measured = f"{1000 * self.known_m:.1f} mm measures {1000 * self.measured_m:.1f} mm ({self.error:+.1%})"
        remedy = "Measure the board's squares and calibrate again: the print's scale, the yaw or the baseline is off."
        return f"{measured}, so scale holds." if self.ok else f"{measured}. {remedy}"


def check_length(rig: Rig, ends: Mapping[str, ArrayLike], known_m: float) -> LengthCheck:
    """Measure something of known length, whose `ends` are as in `measure_length`."""
    return _checked(rig, known_m, measure_length(rig, ends).length_m)


def check_tag(
    rig: Rig, frame_sets: Iterable[Mapping[str, Image]], side_m: float, dictionary: str = "4x4_50"
) -> LengthCheck | None:
    """Measure printed ArUco tags, whose black square has a known side. None if no two cameras see one."""
    family = dictionary.lower().removeprefix("dict_")
    if family not in DICTIONARIES:
        raise InputError(f"{dictionary!r} is not a marker dictionary. Use one of {', '.join(DICTIONARIES)}.")
    detector = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(DICTIONARIES[family]))
    sides_m = []
    for frames in frame_sets:
        fitted, frames = fit_rig(rig, frames)
        seen = {name: _find_tags(detector, to_uint8(to_grey(frames[name]))) for name in rig if name in frames}
        for tag in set().union(*seen.values()):
            corners = {name: tags[tag] for name, tags in seen.items() if tag in tags}
            if len(corners) > 1 and ((found := triangulate(fitted, corners)).error_px < MAX_MISS_PX).all():
                sides_m.append(
                    np.linalg.norm(found.points_in_rig - np.roll(found.points_in_rig, 1, axis=0), axis=1).mean()
                )
    return _checked(rig, side_m, float(np.median(sides_m))) if sides_m else None


def _checked(rig: Rig, known_m: float, measured_m: float) -> LengthCheck:
    if not 0 < known_m < math.inf:
        raise InputError(f"The known length must be above 0, not {known_m} m.")
    return LengthCheck(
        known_m, measured_m, replace(rig, scale_check=ScaleCheck(datetime.now(UTC), known_m, measured_m))
    )


def _find_tags(detector: cv2.aruco.ArucoDetector, grey: NDArray[np.uint8]) -> dict[int, Floats]:
    outlines, found, _ = detector.detectMarkers(grey)
    tags = [] if found is None else [int(tag) for tag in found.flat]
    levels = grey.astype(np.float32)
    return {
        tag: _corners_from_edges(levels, _corners_from_edges(levels, np.reshape(outline, (4, 2)).astype(float)))
        for tag, outline in zip(tags, outlines, strict=True)
        if tags.count(tag) == 1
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
