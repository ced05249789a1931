import numpy as np
import pytest

import stereo
from stereo.calibration import calibrating
from stereo.calibration.bundle.losses import least_squares
from stereo.calibration.bundle.solver import adjust
from stereo.calibration.folding import folds_in_image
from stereo.calibration.held_out import deal_folds, held_out_errors, linear_held_out_errors
from stereo.simulation import board_poses


def camera(size, distortion):
    matrix = [[600, 0, size[0] / 2], [0, 600, size[1] / 2], [0, 0, 1]]
    return stereo.Rig({"camera": stereo.Camera(size, matrix, "brown", distortion)})


def test_one_linear_step_predicts_held_out_views_as_refitting_does(observe):
    calibration = stereo.calibrate(observe(camera((640, 480), [-0.2, 0.05]), views=8, noise_px=0.3), robust=False)
    fit, folds = adjust(calibration.fit.bundle, least_squares), deal_folds(calibration.poses, 4)
    refitted = np.nanmean(held_out_errors(fit.bundle, least_squares, folds))
    excess = refitted - np.nanmean(fit.bundle.squared_errors)
    assert excess > 0
    assert np.nanmean(linear_held_out_errors(fit, folds)) == pytest.approx(refitted, abs=0.25 * excess)


@pytest.mark.parametrize(
    ("lens", "focal_px", "distortion", "compared"),
    [("brown", 600, [-0.2, 0.05], False), ("fisheye", 230, [-0.01, 0.005], True)],
)
def test_other_lenses_are_fitted_only_where_brown_leaves_a_pattern(observe, lens, focal_px, distortion, compared):
    truth = stereo.Camera((640, 480), [[focal_px, 0, 320], [0, focal_px, 240], [0, 0, 1]], lens, distortion)
    calibration = stereo.calibrate(observe(stereo.Rig({"camera": truth}), noise_px=0.05))
    assert (calibration.rig["camera"].lens, bool(calibration.lens_scores_px["camera"])) == (lens, compared)


def test_a_lens_does_not_fold_where_no_corner_says_so(observe, monkeypatch):
    board = stereo.Chessboard((9, 6), 0.03)
    # The board stays in the middle of the image.
    truth, middle = camera((1200, 900), [-0.2, 0.03]), camera((640, 480), [-0.2, 0.03])
    sets = [observe(truth, poses=board_poses(middle, board, 15, seed), noise_px=0.3, seed=seed) for seed in range(8)]
    found = [stereo.calibrate(observations) for observations in sets]
    monkeypatch.setattr(calibrating, "unfolded", lambda fit, *_: fit)
    best_fitting = [stereo.calibrate(observations, "brown") for observations in sets]

    assert not folds_in_image(truth["camera"])
    assert sum(folds_in_image(each.rig["camera"]) for each in best_fitting) >= 2
    assert not any(folds_in_image(each.rig["camera"]) for each in found)
    for chosen, best in zip(found, best_fitting, strict=True):
        assert chosen.rms_px < 1.01 * best.rms_px
