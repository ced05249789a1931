"""Lenses whose distortion folds back inside the image, which leaves its corners without rays."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stereo.calibration.bundle.losses import Loss
from stereo.calibration.bundle.normal_equations import Step, invert
from stereo.calibration.bundle.solver import Adjustment
from stereo.geometry import Camera
from stereo.geometry.lens_models import N3, N4

# In standard deviations. Within three, the corners can't tell the lens from the one that fits them best.
_TRIED_SIGMAS = (0.25, 0.5, 1.0, 1.5, 2.0, 3.0)


def folds_in_image(camera: Camera) -> bool:
    corners = np.multiply([[0, 0], [0, 1], [1, 0], [1, 1]], camera.image_size) - 0.5
    return bool(np.isnan(camera.unproject(corners)).any())


def unfolded(fit: Adjustment, loss: Loss, cameras: Sequence[Camera]) -> Adjustment:
    """Raise the last radial term of each lens that folds, and let all else follow, if that fits as well.

    Where the board never reached the image's corners, noise sets that term, and it folds the lens as often as not.
    """
    for index, like in enumerate(cameras):
        bundle, last = fit.bundle, N4 if like.lens == "fisheye" else N3
        if not (bundle.free[index, last] and folds_in_image(bundle.camera(index, like))):
            continue
        equations = bundle.linearised(fit.weights.values)
        covariance = invert((equations.reduced_by_fold()[0] + equations.prior)[:-1, :-1])
        column = int(bundle.free[:index].sum() + bundle.free[index, :last].sum())
        for sigmas in _TRIED_SIGMAS:
            shared = sigmas * covariance[column] / np.sqrt(covariance[column, column])
            moved = bundle.moved(Step(shared, equations.followed_by_poses(shared), 0.0))
            if not folds_in_image(moved.camera(index, like)):
                # A long step is not quite linear, so what it costs is checked, with a unit to spare.
                if moved.cost(fit.weights.values) - bundle.cost(fit.weights.values) < _TRIED_SIGMAS[-1] ** 2 + 1:
                    fit = replace(fit, bundle=moved, weights=loss(moved.squared_errors))
                break
    return fit
