"""What a rig's own uncertainty does to the points that it measures."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from stereo.geometry.arrays import Floats, as_vectors
from stereo.geometry.rig import CAMERA_PARAMETERS, Rig
from stereo.geometry.rotations import cross_matrix


def position_covariance(
    rig: Rig, points_in_rig: ArrayLike, *, noise_px: float = 0.0, cameras: Sequence[str] | None = None
) -> Floats:
    """Give the (..., 3, 3) covariance, in m², of triangulated points.

    It adds the calibration's uncertainty, where the rig knows it, to that of the pixels. An error in the board's
    stated size is not part of it.

    Args:
        noise_px: The standard deviation of each pixel coordinate.
        cameras: The two or more cameras that saw the points; by default, all.
    """
    points = as_vectors(points_in_rig, 3, "points_in_rig")
    information = np.zeros((*points.shape, 3))
    pull = np.zeros((*points.shape, len(rig), CAMERA_PARAMETERS))
    for name in cameras or rig.names:
        camera = rig[name]
        in_camera = camera.camera_from_rig.apply(points)
        by_point, by_lens = camera.jacobians(in_camera)
        by_position = by_point @ camera.camera_from_rig.rotation
        by_camera = np.concatenate([by_lens, -by_point @ cross_matrix(in_camera), by_point], axis=-1)
        information += by_position.mT @ by_position
        pull[..., rig.names.index(name), :] = by_position.mT @ by_camera
    per_pixel = np.linalg.inv(information)
    covariance = noise_px**2 * per_pixel
    if rig.covariance is not None:
        by_rig = per_pixel @ pull.reshape(*points.shape, len(rig.covariance))
        covariance = covariance + by_rig @ rig.covariance @ by_rig.mT
    return covariance
