from dataclasses import replace

import numpy as np
import pytest

from stereo import CalibrationError, Camera, Chessboard, InputError, Pose, Rig, calibrate, triangulate
from stereo.calibration.held_out import deal_folds
from stereo.calibration.verdict import parameter_intervals
from stereo.simulation import board_poses, stereo_rig

BOARD = Chessboard(inner_corners=(9, 6), square_m=0.03)
RIG = stereo_rig()


@pytest.mark.parametrize("lens", ["auto", "brown"])
@pytest.mark.parametrize(("cameras", "tilt_rad", "seed"), [(1, 0.0, 0), (1, 0.0, 1), (2, 0.0, 2), (2, 0.5, 3)])
def test_views_at_one_angle_are_refused(observe, cameras, tilt_rad, seed, lens):
    places = np.random.default_rng(seed).uniform([-0.2, -0.2, 0.7], [0.05, 0.05, 1.1], (12, 3))
    poses = [Pose.from_rotation_vector([tilt_rad, 0, 0], place) for place in places]
    with pytest.raises(CalibrationError, match="tilted 20 to 45 degrees"):
        calibrate(observe(stereo_rig(cameras=cameras), poses=poses, seed=seed), lens)


def test_too_few_views_are_refused(observe):
    with pytest.raises(CalibrationError, match="'left' has too few usable views of the board: 2 of 2"):
        calibrate(observe(RIG, views=2))
    with pytest.raises(CalibrationError, match="too few different poses: 2"):
        calibrate(observe(RIG, poses=board_poses(RIG, BOARD, 2) * 6))


def test_an_unconnected_camera_is_named_with_the_views_it_shares(observe):
    def isolate(pixels):
        pixels[3, :11] = pixels[:2, 11:] = pixels[2, 12:] = np.nan

    with pytest.raises(CalibrationError, match=r"ties 'cam3' .* cam3 and cam0: 0; .*cam3 and cam2: 1"):
        calibrate(observe(stereo_rig(baseline_m=0.04, cameras=4), spoil=isolate))


def test_a_lens_model_that_cannot_fit_is_refused(observe):
    fisheye = Camera((1280, 960), [[260, 0, 640], [0, 260, 480], [0, 0, 1]], "fisheye")
    with pytest.raises(CalibrationError, match="auto"):
        calibrate(observe(Rig({"only": fisheye})), "brown")


def test_a_board_given_with_rows_and_columns_exchanged_is_refused(observe):
    with pytest.raises(CalibrationError, match="board"):
        calibrate(replace(observe(RIG), board=Chessboard(inner_corners=(6, 9), square_m=0.03)), "brown")


def test_wrong_arguments_are_named(observe):
    seen = observe(RIG, views=5)
    with pytest.raises(InputError, match="not a lens model"):
        calibrate(seen, "pinhole")
    with pytest.raises(InputError, match="Can't fix 'p1'"):
        calibrate(seen, "fisheye", fixed=["p1"])
    with pytest.raises(InputError, match=r"\(width, height\)"):
        calibrate(replace(seen, image_sizes=dict.fromkeys(RIG, (480, 360))))


def test_varied_views_get_a_good_verdict_whose_depth_error_is_real(observe):
    calibration = calibrate(observe(RIG, views=80, noise_px=0.2), "brown")
    verdict = calibration.verdict_at(2.0)
    assert verdict.good
    assert calibration.rms_px < verdict.held_out_px < 1.05 * calibration.rms_px

    random = np.random.default_rng(0)
    points = random.uniform([-0.3, -0.3, 1.98], [0.3, 0.3, 1.98], (2000, 3))
    pixels = {
        name: camera.project(camera.camera_from_rig.apply(points)) + random.normal(0, 0.2, (2000, 2))
        for name, camera in RIG.items()
    }
    misses_m = np.linalg.norm(triangulate(calibration.rig, pixels).points_in_rig, axis=1) - np.linalg.norm(
        points, axis=1
    )
    assert verdict.depth_error_mm == pytest.approx(1000 * np.sqrt(np.mean(misses_m**2)), rel=0.15)


def test_the_verdict_says_where_to_hold_the_board(observe):
    def hide_the_top(pixels):
        pixels[pixels[..., 1] < 300] = np.nan

    verdict = calibrate(observe(RIG, views=30, spoil=hide_the_top), "brown").verdict
    assert not verdict.good
    assert verdict.coverage["left"] <= 4 / 6
    assert "Show it at the top left, top, top right" in verdict.advice[0]


def test_a_square_in_the_wrong_unit_is_noticed(observe, caplog):
    calibration = calibrate(replace(observe(RIG), board=replace(BOARD, square_m=30)), "brown")
    assert "the baseline 80" in caplog.text
    assert "Check the board's unit" in calibration.verdict.advice[0]


def test_repeats_of_a_pose_never_straddle_the_split(observe):
    random = np.random.default_rng(0)
    which = random.permutation(np.repeat(np.arange(20), 10))
    distinct = board_poses(RIG, BOARD, 20)
    shaken = [distinct[index] @ Pose.from_rotation_vector(*random.normal(0, 5e-4, (2, 3))) for index in which]
    calibration = calibrate(observe(RIG, poses=shaken), "brown")
    assert len(set(zip(which, deal_folds(calibration.poses, 5), strict=True))) == 20
    assert len(set(calibration.poses)) == 20
    assert calibration.verdict.held_out_px == pytest.approx(0.1 * np.sqrt(2), rel=0.05)


@pytest.mark.parametrize("view_shake_px", [0.0, 0.1])
def test_the_stated_intervals_cover_the_truth(observe, view_shake_px):
    hits = []
    for seed in range(40):

        def shake(pixels, seed=seed):
            pixels += np.random.default_rng(seed + 99).normal(0, view_shake_px, (2, 15, 1, 2))

        intervals = parameter_intervals(calibrate(observe(RIG, views=15, seed=seed, spoil=shake), "brown").rig)
        hits.append(intervals["right"]["baseline_m"].covers(0.08))
        for name, camera in RIG.items():
            truth = zip(("fx", "fy", "cx", "cy"), camera.intrinsics, strict=False)
            hits += [intervals[name][label].covers(value) for label, value in truth]
    assert 0.9 <= np.mean(hits) <= 0.99
