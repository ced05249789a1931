"""Checking a rig's distances against a known length. Only this shows a change of yaw or of baseline."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np
from numpy.typing import ArrayLike

from stereo.capture import fit_rig
from stereo.depth.lengths import MAX_MISS_PX, measure_length
from stereo.depth.tags import find_tags, tag_family
from stereo.formats.images import Image, to_grey, to_uint8
from stereo.geometry import Rig, ScaleCheck, triangulate
from stereo.support.errors import InputError

TOLERANCE = 0.01
"""The share by which a measured length may differ from the known one."""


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
    family, sides_m = tag_family(dictionary), []
    for frames in frame_sets:
        fitted, frames = fit_rig(rig, frames)
        seen = {name: find_tags(to_uint8(to_grey(frames[name])), family) for name in rig if name in frames}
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
