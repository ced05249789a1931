"""Refining a rig without a board, from points of a scene that its cameras matched."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stereo.calibration.bundle.losses import Weights, noise_px, tukey
from stereo.calibration.bundle.model import Bundle
from stereo.calibration.bundle.normal_equations import invert
from stereo.calibration.bundle.solver import Adjustment, adjust
from stereo.geometry import Rig, triangulate
from stereo.geometry.arrays import Floats
from stereo.geometry.lens_models import LENS_PARAMETERS
from stereo.geometry.rotations import rigid_matrix
from stereo.support.errors import CalibrationError, InputError

MIN_MATCHES = 30
MAX_TURN_ERROR_PX = 2.0
"""One standard deviation of a camera's turn, as the shift that it causes in the image."""

_MORE_MATCHES = "Match more points, across the whole image and at several distances."


@dataclass(frozen=True, eq=False)
class SceneRefinement:
    rig: Rig
    """Its covariance is unknown."""
    points_in_rig: Floats
    """(N, 3), NaN for the matches that were not kept."""
    inliers: NDArray[np.bool_]
    rms_px: float
    rms_before_px: float
    """Of the same matches, under the rig as it was."""
    turn_error_rad: Mapping[str, float]
    """For each camera after the first, one standard deviation about its least certain axis."""


def refine_rig(rig: Rig, pixels: Mapping[str, ArrayLike]) -> SceneRefinement:
    """Adjust the cameras' poses and the points together. The lenses, the first camera and the baseline stay.

    Args:
        pixels: For each camera, (N, 2) raw pixels, NaN where unseen. Some matches may be wrong.

    Raises:
        CalibrationError: The matches don't fix the poses.
    """
    if len(rig) < 2 or set(pixels) != set(rig):
        raise InputError(f"Give matches for each of two or more cameras: the rig has {', '.join(rig)}.")
    local = rig.in_first_camera_frame()
    points = triangulate(local, pixels).points_in_rig
    usable = ~np.isnan(points[:, 0])
    matches = np.array([np.asarray(pixels[name], np.float64)[usable, None] for name in rig])
    _check_counts(rig, ~np.isnan(matches[..., 0, 0]))
    places = rigid_matrix(np.tile(np.eye(3), (usable.sum(), 1, 1)), points[usable])
    start = Bundle.of(list(local.values()), matches, np.zeros((1, 3)), places)
    start.free[1:, LENS_PARAMETERS:] = True
    # Holding the baseline's main component fixes the scale; its length is restored exactly afterwards.
    start.free[1, LENS_PARAMETERS + 3 + np.abs(start.camera_from_rig[1, :3, 3]).argmax()] = False
    fit = adjust(start, _by_match)
    kept = fit.weights.trust > 0
    _check_counts(rig, kept[..., 0])
    turn_error_rad = _checked_turn_errors(rig, fit)

    camera_from_first = fit.bundle.camera_from_rig.copy()
    scale = rig.baseline_m() / np.linalg.norm(camera_from_first[1, :3, 3])
    camera_from_first[:, :3, 3] *= scale
    first_from_rig = rig[rig.names[0]].camera_from_rig
    scaled = replace(fit.bundle, camera_from_rig=camera_from_first @ first_from_rig.matrix)
    cameras = {name: scaled.camera(index, like=camera) for index, (name, camera) in enumerate(rig.items())}
    inliers = usable.copy()
    inliers[usable] = kept.any(axis=(0, 2))
    points[usable] = first_from_rig.inverse().apply(fit.bundle.rig_from_board[:, :3, 3] * scale)
    points[~inliers] = np.nan
    after, before = (float(np.sqrt(bundle.squared_errors[kept].mean())) for bundle in (fit.bundle, start))
    return SceneRefinement(Rig(cameras, scale_check=rig.scale_check), points, inliers, after, before, turn_error_rad)


def _by_match(squared_errors: Floats) -> Weights:
    """Trust or drop a match as a whole: a point could always satisfy one camera by abandoning the other."""
    worst = np.fmax.reduce(squared_errors, axis=0)
    # A free point absorbs three of a pair's four coordinates, which leaves errors 0.4 times as large as the noise.
    noise = noise_px(worst.ravel()) / 0.4
    return Weights(tukey(worst, noise) * ~np.isnan(squared_errors), noise)


def _check_counts(rig: Rig, seen: NDArray[np.bool_]) -> None:
    for name, count in zip(rig, seen.sum(axis=1), strict=True):
        if count < MIN_MATCHES:
            raise CalibrationError(
                f"Camera {name!r} has {count} good matches, and needs {MIN_MATCHES}. {_MORE_MATCHES}"
            )


def _checked_turn_errors(rig: Rig, fit: Adjustment) -> dict[str, float]:
    free = fit.bundle.free
    variances = np.zeros(free.shape)
    variances[free] = np.diag(invert(fit.bundle.linearised(fit.weights.values).reduced_by_fold()[0, :-1, :-1]))
    kept = fit.weights.trust > 0
    variances *= fit.bundle.cost(fit.weights.values) / (2 * kept.sum() - 3 * kept.any(axis=0).sum())
    worst = np.sqrt(np.abs(variances[1:, LENS_PARAMETERS : LENS_PARAMETERS + 3]).max(axis=1))
    errors = dict(zip(rig.names[1:], worst.tolist(), strict=True))
    for name, error_rad in errors.items():
        if error_rad * rig[name].matrix[0, 0] > MAX_TURN_ERROR_PX or not fit.converged:
            raise CalibrationError(
                f"The matches let camera {name!r} turn by {np.degrees(error_rad):.2f} degrees. {_MORE_MATCHES}"
            )
    return errors
