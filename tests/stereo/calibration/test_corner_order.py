from dataclasses import replace

import numpy as np
import pytest

from stereo import CalibrationError, Chessboard, Pose, Rig, calibrate
from stereo.simulation import board_poses, stereo_rig

RIG = stereo_rig(baseline_m=0.12)


@pytest.mark.parametrize(("size", "turns"), [((9, 6), [1, 1, 1, 1]), ((7, 7), [1, 2, 3, 2])])
def test_turned_views_are_repaired_and_listed(observe, size, turns):
    board, views = Chessboard(inner_corners=size, square_m=0.03), [0, 5, 6, 17]

    def turn(pixels):
        for view, symmetry in zip(views, turns, strict=True):
            pixels[1, view] = pixels[1, view, board.symmetries[symmetry]]

    calibration = calibrate(observe(RIG, board=board, spoil=turn), "brown")
    assert calibration.rig.baseline_m() == pytest.approx(0.12, rel=1e-3)
    assert calibration.reordered == tuple(("right", str(view)) for view in views)
    assert calibration.outliers == 0
    assert "repaired in views 0, 5, 6, 17" in calibration.verdict.notes[0]


def test_an_upside_down_camera_is_recognised_though_its_finder_reverses_every_view(observe):
    pose = Pose.from_rotation_vector([0, 0, np.pi]) @ RIG["right"].camera_from_rig
    truth = Rig({**RIG, "right": replace(RIG["right"], camera_from_rig=pose)})

    def reverse(pixels):
        pixels[1] = pixels[1, :, ::-1].copy()

    calibration = calibrate(observe(truth, spoil=reverse), "brown")
    assert calibration.rig["right"].camera_from_rig.matrix == pytest.approx(pose.matrix, abs=2e-3)
    assert "'right' is upside down" in calibration.verdict.notes[0]


def test_swapped_cameras_are_calibrated_as_named_and_reported(observe):
    calibration = calibrate(observe(Rig({"left": RIG["right"], "right": RIG["left"]})), "brown")
    assert calibration.rig["right"].position_in_rig_m[0] == pytest.approx(-0.12, abs=2e-4)
    assert "swapped" in calibration.verdict.notes[0]


def test_pairs_taken_out_of_step_are_dropped_and_listed(observe):
    def slip(pixels):
        pixels[1, [3, 4]] = pixels[1, [4, 3]]
        pixels[1, 9, :, 1] += 2.5

    calibration = calibrate(observe(RIG, spoil=slip), "brown")
    assert calibration.dropped == tuple((name, view, "out of step") for view in "349" for name in RIG)
    assert calibration.rig.baseline_m() == pytest.approx(0.12, rel=1e-3)


def test_among_three_cameras_only_the_odd_one_out_is_dropped(observe):
    def slip(pixels):
        pixels[0, 3] = pixels[0, 4]

    calibration = calibrate(observe(stereo_rig(cameras=3), spoil=slip), "brown")
    assert calibration.dropped == (("cam0", "3", "out of step"),)


def test_an_image_with_scrambled_corners_is_dropped(observe):
    def scramble(pixels):
        pixels[0, 2] = np.random.default_rng(0).permutation(pixels[0, 2])

    calibration = calibrate(observe(RIG, spoil=scramble), "brown")
    assert calibration.dropped == (("left", "2", "corners don't fit the board"),)
    assert calibration.rig.baseline_m() == pytest.approx(0.12, rel=1e-3)


@pytest.mark.parametrize("from_view", [0, 5])
def test_a_stream_that_slipped_by_a_frame_is_refused(observe, from_view):
    def slip(pixels):
        pixels[1, from_view:] = np.roll(pixels[1, from_view:], 1, axis=0)

    with pytest.raises(CalibrationError, match="taken at the same moment"):
        calibrate(observe(RIG, spoil=slip), "brown")


def test_shared_views_that_fit_either_way_round_are_refused(observe):
    poses = board_poses(RIG, Chessboard(inner_corners=(9, 6), square_m=0.03), 21)

    def share_one_pose(pixels):
        pixels[0, :10] = pixels[1, 10:20] = np.nan

    with pytest.raises(CalibrationError, match="turned round"):
        calibrate(observe(RIG, poses=poses + poses[-1:] * 3, spoil=share_one_pose), "brown")
