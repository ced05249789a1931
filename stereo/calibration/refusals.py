"""The checks that a calibration must pass to be usable at all. Each names its cause and the remedy."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stereo.calibration.bundle.losses import image_noise_px
from stereo.calibration.bundle.model import Bundle
from stereo.calibration.bundle.solver import Adjustment
from stereo.calibration.lenses import within_field
from stereo.calibration.observations import Observations
from stereo.calibration.views import MIN_CORNERS
from stereo.geometry import Rig
from stereo.geometry.arrays import Floats
from stereo.geometry.homography import row_medians
from stereo.geometry.lens_models import FX, FY
from stereo.geometry.rig import CAMERA_PARAMETERS
from stereo.support.errors import CalibrationError, InputError

MIN_POSES = 3
MIN_TILT_SPREAD_DEG = 8.0
MAX_FOCAL_UNCERTAINTY = 0.05
"""One standard deviation, as a share of the focal length."""
MAX_OUTLIERS = 0.25
MAX_NOISE = 2e-3
"""As a share of the image's diagonal: 1.6 px at 640x480."""

TILT_THE_BOARD = "Add views with the board tilted 20 to 45 degrees: left, right, up and down."
_CHECK_PAIRING = (
    "Check that images with the same number were taken at the same moment, that the board was held still, "
    "that no camera moved, and that none is mirrored."
)


def check_pixels(observations: Observations) -> None:
    for name, pixels in observations.pixels.items():
        width, height = observations.image_sizes[name]
        x, y = pixels[..., 0], pixels[..., 1]
        # A few may be outliers, or simulated a little past the edge.
        outside = (np.abs(x - width / 2) > 0.6 * width) | (np.abs(y - height / 2) > 0.6 * height)
        if outside.sum() > 0.1 * np.sum(~np.isnan(x)):
            raise InputError(
                f"Camera {name!r} has corners far outside its {width}x{height} image. "
                "Give each image size as (width, height), and each pixel as (x, y)."
            )


def check_view_counts(usable: NDArray[np.bool_], names: Sequence[str]) -> None:
    for name, count in zip(names, usable.sum(axis=1), strict=True):
        if count < MIN_POSES:
            raise CalibrationError(
                f"Camera {name!r} has too few usable views of the board: {count} of {usable.shape[1]}, where at least "
                f"{MIN_POSES} are needed, each with {MIN_CORNERS} corners or more that are not in one line. "
                "Take 15 or more, with the board sharp, tilted, and in a new place each time."
            )


def tilt_spread_deg(camera_from_board: Floats) -> float:
    """Find roughly the widest angle between any two of the board's (views, 4, 4) poses."""
    normals = camera_from_board[:, :3, 2]
    farthest = normals[np.abs(normals @ normals[0]).argmin()]
    return float(np.degrees(np.arccos(min(np.abs(normals @ farthest).min(), 1.0))))


def check_tilts(camera_from_board: Floats, name: str) -> None:
    spread_deg = tilt_spread_deg(camera_from_board)
    if spread_deg < MIN_TILT_SPREAD_DEG:
        raise CalibrationError(
            f"Camera {name!r} saw the board at nearly one angle (its tilts span {spread_deg:.1f} degrees), "
            f"which can't tell focal length from distance. {TILT_THE_BOARD}"
        )


def check_poses(bundle: Bundle, poses: NDArray[np.intp], names: Sequence[str]) -> None:
    for name, seen, camera_from_board in zip(names, bundle.seen, bundle.camera_from_board, strict=True):
        if (count := len(np.unique(poses[seen]))) < MIN_POSES:
            raise CalibrationError(
                f"Camera {name!r} saw the board in too few different poses: {count}, where at least {MIN_POSES} are "
                "needed. Move and tilt the board between shots."
            )
        check_tilts(camera_from_board[seen], name)


def check_agreement(
    bundle: Bundle, alone_px: Floats, rig_names: Sequence[str], sizes: Sequence[tuple[int, int]]
) -> None:
    """Refuse a camera whose typical image doesn't fit, and say whether the lens or the pairing is to blame."""
    together = image_noise_px(bundle.squared_errors)[1][:, 0]
    for name, size, noise, alone in zip(rig_names, sizes, together, row_medians(alone_px), strict=True):
        limit = MAX_NOISE * np.hypot(*size)
        if len(rig_names) > 1 and noise > max(limit, 3 * alone):
            raise CalibrationError(
                f"Camera {name!r} fits its own images to {alone:.2f} px, but the rig only to {noise:.1f} px. "
                + _CHECK_PAIRING
            )
        if noise > limit:
            raise CalibrationError(
                f"Camera {name!r} misses its corners by {noise:.1f} px. Check the board's kind and size, that it is "
                "flat and sharp, that zoom and focus never changed, and that the lens model is left on auto."
            )


def check_dropped(seen: NDArray[np.bool_], out_of_step: NDArray[np.bool_], names: Sequence[str]) -> None:
    shared = seen & (seen.sum(axis=0) > 1)
    for name, total, dropped in zip(names, shared.sum(axis=1), out_of_step.sum(axis=1), strict=True):
        if dropped > total / 2:
            raise CalibrationError(
                f"Camera {name!r} disagrees with the others in {dropped} of {total} shared views. {_CHECK_PAIRING}"
            )


def check_fit(fit: Adjustment, rig: Rig) -> None:
    assert rig.covariance is not None
    deviations = np.sqrt(np.abs(np.diag(rig.covariance))).reshape(len(rig), CAMERA_PARAMETERS)
    for index, (name, camera) in enumerate(rig.items()):
        uncertainty = np.max(deviations[index, [FX, FY]] / camera.intrinsics[[FX, FY]])
        if uncertainty > MAX_FOCAL_UNCERTAINTY:
            raise CalibrationError(
                f"The views leave the focal length of camera {name!r} uncertain by {min(2 * uncertainty, 1):.0%} or "
                f"more. {TILT_THE_BOARD} Hold it close enough to fill half of the image."
            )
        seen, kept = ~np.isnan(fit.bundle.squared_errors[index]), fit.weights.trust[index] > 0
        described = np.sum(kept & within_field(camera, fit.bundle, index))
        if described < (1 - MAX_OUTLIERS) * seen.sum() or described < 0.98 * kept.sum():
            raise CalibrationError(
                f"A {camera.lens} lens fails to describe {1 - described / seen.sum():.0%} of the corners of camera "
                f"{name!r}. Leave the lens model on auto, and check that the board is flat and sharp."
            )
    if not fit.converged:
        raise CalibrationError(
            f"The fit did not settle in {fit.steps} steps: the views hold it too loosely. {TILT_THE_BOARD}"
        )
