"""Cross-validation: how well a fit predicts views that it never saw."""

import numpy as np
from numpy.typing import NDArray

from stereo.calibration.bundle.losses import Loss, forgiving
from stereo.calibration.bundle.model import Bundle
from stereo.calibration.bundle.normal_equations import Step, invert
from stereo.calibration.bundle.solver import Adjustment, adjust
from stereo.calibration.views import pose_groups
from stereo.geometry.arrays import Floats

_NUDGE = 1e-5


def distinct_poses(bundle: Bundle) -> NDArray[np.intp]:
    """Number each view by its pose, so that repeats share a number. Views that nobody saw get -1."""
    used = bundle.seen.any(axis=0)
    distances = np.where(bundle.seen, np.linalg.norm(bundle.camera_from_board[..., :3, 3], axis=2), np.inf).min(axis=0)
    poses = np.full(used.shape, -1)
    poses[used] = pose_groups(bundle.rig_from_board[used], distances[used], float(np.abs(bundle.ideal_points).max()))
    return poses


def deal_folds(poses: NDArray[np.intp], count: int) -> NDArray[np.intp]:
    """Deal the poses out in turn, so that the repeats of one never straddle two folds."""
    return np.maximum(poses, 0) % count


def held_out_errors(bundle: Bundle, loss: Loss, folds: NDArray[np.intp]) -> Floats:
    """Give (C, V, N) squared errors, each under the cameras and shape fitted without its fold.

    Only the board's pose is fitted to a held-out view, one pose for all of its cameras.
    """
    squared_errors = np.full(bundle.pixels.shape[:3], np.nan)
    for fold in np.unique(folds):
        held = folds == fold
        if held.all():
            break
        trained = adjust(bundle.of_views(~held), loss, tolerance=1.0, max_steps=10).bundle
        tested = trained.poses_only().looking_at(bundle.pixels[:, held], bundle.rig_from_board[held])
        squared_errors[:, held] = adjust(tested, forgiving, tolerance=1.0, max_steps=10).bundle.squared_errors
    return squared_errors


def linear_held_out_errors(fit: Adjustment, folds: NDArray[np.intp]) -> Floats:
    """Give nearly the same as `held_out_errors`, from the fit's own normal equations and with no further fit."""
    bundle = fit.bundle
    equations = bundle.linearised(fit.weights.values, folds)
    by_fold = equations.reduced_by_fold()
    if len(by_fold) < 2:
        return bundle.squared_errors.copy()
    without = by_fold.sum(axis=0) + equations.prior - by_fold
    shared = -(invert(without[:, :-1, :-1]) @ without[:, :-1, -1:])[..., 0]
    views, squared_errors = equations.followed_by_poses(shared[folds]), np.empty_like(bundle.squared_errors)
    for fold, step in enumerate(shared):
        held = folds == fold
        # The whole step would leave a curved valley, which a real fit follows. So its start is drawn out straight.
        nudged = bundle.of_views(held).moved(Step(_NUDGE * step, _NUDGE * views[held], 0.0)).residuals_px
        residuals = nudged / _NUDGE - bundle.residuals_px[:, held] * (1 / _NUDGE - 1)
        squared_errors[:, held] = residuals[..., 0] ** 2 + residuals[..., 1] ** 2
    return squared_errors
