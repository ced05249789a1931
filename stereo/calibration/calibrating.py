"""From observations to a calibration."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from stereo.calibration import refusals
from stereo.calibration.board_shape import supported_modes
from stereo.calibration.bundle.covariance import camera_covariance
from stereo.calibration.bundle.losses import decisive, forgiving, image_noise_px, least_squares
from stereo.calibration.bundle.model import Bundle
from stereo.calibration.bundle.solver import adjust
from stereo.calibration.evidence import Fault, SetAside
from stereo.calibration.finding import remeasure
from stereo.calibration.folding import unfolded
from stereo.calibration.held_out import deal_folds, distinct_poses
from stereo.calibration.lenses import LensFit, LensOptions, fit_lens, with_free_cameras
from stereo.calibration.observations import Observations
from stereo.calibration.result import Calibration
from stereo.calibration.start.linking import spanning_tree
from stereo.calibration.start.whole_rig import start_rig
from stereo.calibration.verdict import doubt_about_unit
from stereo.calibration.views import showing_a_plane
from stereo.geometry import Rig
from stereo.geometry.arrays import Floats

log = logging.getLogger(__name__)

# An image is set aside if it fits this many times worse than its camera's median image, and worse than the floor.
_STRAY_RATIO, _STRAY_FLOOR_PX = 8.0, 0.5
_COVARIANCE_FOLDS = 10


def calibrate(
    observations: Observations,
    lens: Literal["auto", "brown", "rational", "fisheye"] = "auto",
    *,
    skew: bool = False,
    fixed: Sequence[str] = (),
    flat_board: bool = False,
    robust: bool = True,
) -> Calibration:
    """Calibrate one camera or a rig. The same observations always give the same result.

    Args:
        lens: The lens model. "auto" gives each camera the one that best predicts views held out from the fit.
        skew: Estimate the camera matrix's skew too.
        fixed: Distortion coefficients to hold at zero, by OpenCV's names, such as ("k3", "p1", "p2").
        flat_board: Take the board as drawn. By default its bow, waves and stretch are fitted where the views show them.
        robust: Weigh corners by their noise, and drop outliers. False gives plain least squares.

    Raises:
        CalibrationError: The views give no usable calibration. The message says what to change.
    """
    options, names = LensOptions(lens, skew, fixed), observations.names
    points = observations.board.points_m - observations.board.points_m.mean(axis=0)
    lenses = _fit_lenses(observations, points, options)
    cameras = [
        replace(fit.camera, serial=observations.serials.get(name), readout=observations.readouts.get(name))
        for name, fit in zip(names, lenses, strict=True)
    ]
    observations = remeasure(observations, Rig(dict(zip(names, cameras, strict=True))))

    pixels = np.array(list(observations.pixels.values()))
    start = start_rig(cameras, names, pixels, points, observations.board.symmetries)
    refusals.check_view_counts(start.bundle.seen, names)
    rough = adjust(
        with_free_cameras(start.bundle, cameras, options), forgiving, tolerance=0.1 * np.sum(~np.isnan(pixels))
    )
    refusals.check_agreement(rough.bundle, start.alone_px, names, [camera.image_size for camera in cameras])

    out_of_step, misshapen = _stray_images(rough.bundle, start.alone_px)
    refusals.check_dropped(rough.bundle.seen, out_of_step, names)
    bundle = rough.bundle.without(out_of_step | misshapen)
    spanning_tree(bundle.seen, names)
    poses = distinct_poses(bundle)
    refusals.check_poses(bundle, poses, names)

    loss = decisive(start.alone_px) if robust else least_squares
    if not flat_board:
        bundle = bundle.with_modes(supported_modes(bundle, forgiving(bundle.squared_errors)))
    fit = unfolded(adjust(bundle, loss), loss, cameras)
    rig = Rig(
        {name: fit.bundle.camera(index, like=cameras[index]) for index, name in enumerate(names)},
        camera_covariance(fit, deal_folds(poses, _COVARIANCE_FOLDS)),
    )
    refusals.check_fit(fit, rig)
    if doubt := doubt_about_unit(rig, observations.board):
        log.warning(doubt)

    too_little = ~np.isnan(pixels[..., 0]).all(axis=2) & ~start.bundle.seen
    faults: dict[Fault, NDArray[np.bool_]] = {
        "too few corners": too_little,
        "corners don't fit the board": misshapen,
        "out of step": out_of_step,
    }
    return Calibration(
        rig,
        observations,
        dropped=tuple(SetAside(*image, fault) for fault in faults for image in _listed(faults[fault], observations)),
        reordered=_listed(start.reordered & bundle.seen, observations),
        start=start.method,
        lens_scores_px={name: fit.held_out_px for name, fit in zip(names, lenses, strict=True)},
        fit=fit,
        loss=loss,
        poses=poses,
    )


def _fit_lenses(observations: Observations, points: Floats, options: LensOptions) -> list[LensFit]:
    refusals.check_pixels(observations)
    usable = np.array([showing_a_plane(pixels, points) for pixels in observations.pixels.values()])
    refusals.check_view_counts(usable, observations.names)
    spanning_tree(usable, observations.names)
    fits = []
    for name, views in zip(observations.names, usable, strict=True):
        fits.append(fit_lens(observations.pixels[name][views], points, observations.image_sizes[name], options))
        refusals.check_tilts(fits[-1].adjustment.bundle.rig_from_board, name)
    return fits


def _stray_images(bundle: Bundle, alone_px: Floats) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Find the images that fit far worse than the rest: those at odds with the other cameras, and those misshapen."""
    by_image, by_camera = image_noise_px(bundle.squared_errors)
    stray = by_image > np.maximum(_STRAY_RATIO * by_camera, _STRAY_FLOOR_PX)
    out_of_step = stray & (alone_px < by_image / 3) & (bundle.seen.sum(axis=0) > 1)
    misshapen = stray & ~out_of_step
    # One image against one other is no majority, so neither is believed.
    undecided = out_of_step.any(axis=0) & ((bundle.seen & ~stray).sum(axis=0) < 2)
    return out_of_step | (undecided & bundle.seen & ~stray), misshapen


def _listed(images: NDArray[np.bool_], observations: Observations) -> tuple[tuple[str, str], ...]:
    return tuple((observations.names[camera], observations.keys[view]) for view, camera in np.argwhere(images.T))
