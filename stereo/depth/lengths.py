"""The length between two points that were picked in raw images."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from stereo.geometry import Rig, triangulate
from stereo.geometry.arrays import Floats
from stereo.support.errors import InputError

MAX_MISS_PX = 3.0
"""How far from their images two picks of one point may reproject."""


@dataclass(frozen=True, eq=False)
class Length:
    """A straight line in the scene."""

    length_m: float
    interval_m: float
    """Half the width of a 95% interval. It takes the errors of the two ends as independent."""
    ends_in_rig_m: Floats


def measure_length(rig: Rig, ends: Mapping[str, ArrayLike], *, noise_px: float = 0.5) -> Length:
    """Measure between two points.

    Args:
        ends: For each of two or more cameras, the (2, 2) raw pixels of the two points, in the same order.
        noise_px: One standard deviation of a picked coordinate.
    """
    found = triangulate(rig, ends, noise_px=noise_px)
    if found.points_in_rig.shape != (2, 3) or not (found.error_px < MAX_MISS_PX).all():
        raise InputError("The ends don't meet in space. Give the same two points, in the same order, for each camera.")
    line = np.subtract(*found.points_in_rig)
    if not (length_m := float(np.linalg.norm(line))):
        raise InputError("The two ends are the same point. Give two different ones.")
    return Length(
        length_m, 1.96 * float(np.sqrt(line @ found.covariance.sum(axis=0) @ line)) / length_m, found.points_in_rig
    )
