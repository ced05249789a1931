from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stereo import Camera, Chessboard, Pose, Rig, calibrate
from stereo.calibration.bundle.model import Bundle
from stereo.calibration.bundle.normal_equations import Step
from stereo.calibration.start.factorisation import factorise
from stereo.calibration.start.zhang import camera_matrix
from stereo.simulation import board_poses, sagged_points_m, stereo_rig

BOARD = Chessboard(inner_corners=(9, 6), square_m=0.03)
RIG = stereo_rig(baseline_m=0.12)


def lone_camera(focal_px, lens="brown", distortion=()):
    return Rig({"only": Camera((1280, 960), [[focal_px, 0, 650], [0, focal_px, 470], [0, 0, 1]], lens, distortion)})


@settings(max_examples=8)
@given(st.integers(0, 10_000), st.integers(1, 4))
def test_exact_corners_give_the_exact_rig(observe, seed, cameras):
    truth = stereo_rig(baseline_m=0.04, cameras=cameras, seed=seed)
    found = calibrate(observe(truth, views=8, noise_px=0, seed=seed), "brown").rig
    for name, camera in truth.items():
        assert found[name].matrix == pytest.approx(camera.matrix, abs=1e-3)
        assert found[name].camera_from_rig.matrix == pytest.approx(camera.camera_from_rig.matrix, abs=1e-6)


def test_plain_least_squares_reaches_opencvs_optimum(observe):
    seen = observe(RIG, noise_px=0.3)
    ours = calibrate(seen, "brown", fixed=["k3"], flat_board=True, robust=False)
    left, right = RIG.values()
    rms_px, k1, d1, _, _, _, translation = cv2.stereoCalibrate(
        [np.float32(BOARD.points_m)] * 20,
        *(list(np.float32(pixels)) for pixels in seen.pixels.values()),
        *(np.array(guess) for guess in (left.matrix, left.distortion, right.matrix, right.distortion)),
        left.image_size,
        flags=cv2.CALIB_USE_INTRINSIC_GUESS | cv2.CALIB_FIX_K3,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-12),
    )[:7]
    assert ours.rms_px == pytest.approx(rms_px, rel=1e-5)
    assert ours.rig["left"].matrix == pytest.approx(k1, abs=0.01)
    assert ours.rig["left"].distortion == pytest.approx(d1.ravel(), abs=1e-4)
    assert ours.rig["right"].camera_from_rig.translation == pytest.approx(translation.ravel(), abs=1e-6)


def test_the_normal_equations_hold_the_costs_gradient(observe):
    random = np.random.default_rng(0)
    poses = board_poses(RIG, BOARD, 3)
    pixels = np.array(list(observe(RIG, poses=poses, noise_px=1).pixels.values()))
    bundle = Bundle.of(list(RIG.values()), pixels, BOARD.points_m, np.array([pose.matrix for pose in poses]))
    bundle = replace(bundle, free=random.random(bundle.free.shape) < 0.7, lens_spread=np.full((2, 14), 50.0))
    bundle = bundle.with_modes(random.normal(0, 1e-3, (54, 3, 2)))
    weights = random.random(pixels.shape[:3])
    equations = bundle.linearised(weights)
    gradient = np.append((equations.shared[0] + equations.prior)[:-1, -1], equations.coupling[..., -1])

    def cost(change):
        return bundle.moved(Step(change[:-18], change[-18:].reshape(3, 6), 0.0)).cost(weights)

    slopes = [(cost(step) - cost(-step)) / 2e-6 for step in 1e-6 * np.eye(len(gradient))]
    assert 2 * gradient == pytest.approx(slopes, rel=1e-4, abs=1e-4)


def test_both_starts_are_exact_without_noise():
    rig = stereo_rig(cameras=3)
    poses = board_poses(rig, BOARD, 5)
    poses.append(poses[0])
    matrices = np.array([np.diag([1e-3, 1e-3, 1]) @ camera.matrix for camera in rig.values()])
    camera_from_rig = np.array([camera.camera_from_rig.matrix for camera in rig.values()])
    planes = np.array([pose.matrix[:, [0, 1, 3]] for pose in poses])
    scales = np.random.default_rng(0).uniform(-3, 3, (3, 6, 1, 1))
    homographies = scales * ((matrices @ camera_from_rig[:, :3])[:, None] @ planes)
    assert camera_matrix(homographies[1]) == pytest.approx(matrices[1], abs=1e-8)
    factors = factorise(homographies, 0.2)
    assert factors.matrices == pytest.approx(matrices, abs=1e-8)
    assert factors.camera_from_rig == pytest.approx(camera_from_rig, abs=1e-8)


@pytest.mark.parametrize(
    ("focal_px", "lens", "distortion"),
    [
        (6000, "brown", [0.3]),
        (900, "brown", [-0.3, 0.1, 1e-3, -1e-3, -0.01]),
        (330, "fisheye", [0.02, -0.01, 0.002]),
        (560, "rational", [2.0, 0.4, 3e-3, -3e-3, 0.0, 2.4, 1.1, 0.1]),
    ],
)
def test_the_lens_is_chosen_with_no_guess(observe, focal_px, lens, distortion):
    truth = lone_camera(focal_px, lens, distortion)
    calibration = calibrate(observe(truth, views=25, noise_px=0.05))
    assert calibration.rig["only"].lens == lens
    assert calibration.rig["only"].matrix[0, 0] == pytest.approx(focal_px, rel=2e-3)
    assert calibration.rms_px == pytest.approx(0.05 * np.sqrt(2), rel=0.1)


def test_cameras_may_differ_in_size_and_lens(observe):
    fisheye = replace(lone_camera(350, "fisheye")["only"], camera_from_rig=RIG["right"].camera_from_rig)
    found = calibrate(observe(Rig({"left": RIG["left"], "wide": fisheye}), noise_px=0.05)).rig
    assert found["wide"].image_size == (1280, 960)
    assert found["wide"].matrix[0, 0] == pytest.approx(350, rel=2e-3)
    assert found.baseline_m() == pytest.approx(0.12, abs=1e-4)


def test_skew_is_found_when_freed(observe):
    camera = replace(RIG["left"], matrix=RIG["left"].matrix + np.diag([2.0, 0], 1))
    found = calibrate(observe(Rig({"only": camera}), noise_px=0), "brown", skew=True).rig["only"]
    assert found.matrix == pytest.approx(camera.matrix, abs=1e-3)


def test_a_sagging_stretched_board_is_measured(observe):
    true_points = sagged_points_m(BOARD, 0.002) * [1.002, 1 / 1.002, 1]
    seen = observe(RIG, points_m=true_points, noise_px=0.05)
    shaped, flat = calibrate(seen, "brown"), calibrate(seen, "brown", flat_board=True)
    assert np.ptp(shaped.board_points_m, axis=0) == pytest.approx(np.ptp(true_points, axis=0), abs=3e-5)
    errors = [abs(found.rig["left"].matrix[0, 0] - RIG["left"].matrix[0, 0]) for found in (shaped, flat)]
    assert errors[0] < 0.5 < errors[1]


def test_a_flat_board_is_left_flat_and_its_poses_are_found(observe):
    poses = board_poses(RIG, BOARD, 20)
    calibration = calibrate(observe(RIG, poses=poses), "brown")
    assert calibration.board_points_m == pytest.approx(BOARD.points_m, abs=1e-12)
    assert calibration.rig_from_board["7"].matrix == pytest.approx(poses[7].matrix, abs=3e-3)


def test_outliers_are_listed_and_every_run_gives_the_same_answer(observe):
    truth = stereo_rig(baseline_m=0.05, cameras=4)
    wild = np.random.default_rng(1).random((4, 20, 54)) < 0.05

    def scatter(pixels):
        pixels[wild] = np.random.default_rng(2).uniform(0, 720, (wild.sum(), 2))

    seen = observe(truth, spoil=scatter)
    first, *others = (calibrate(seen, "brown") for _ in range(5))
    assert first.rig.baseline_m("cam0", "cam3") == pytest.approx(0.15, abs=1e-4)
    assert np.array_equal(~first.inliers, wild)
    assert first.outliers == pytest.approx(wild.mean())
    assert {(truth.names.index(found.camera), int(found.view), found.corner) for found in first.outlier_corners} == set(
        map(tuple, np.argwhere(wild).tolist())
    )
    assert all(np.array_equal(other.residuals_px, first.residuals_px) for other in others)


def test_nearly_collinear_views_do_not_spoil_a_wide_lens(observe):
    def hide_all_but_a_line(pixels):
        pixels[0, 0, 9:] = pixels[0, 1, 10:] = pixels[0, 2, np.arange(54) % 10 > 0] = np.nan

    truth = lone_camera(520, "brown", [-0.25, 0.07, 0, 0, -0.007])
    calibration = calibrate(observe(truth, views=203, spoil=hide_all_but_a_line), "brown")
    assert calibration.dropped == tuple(("only", view, "too few corners") for view in "012")
    assert calibration.rig["only"].matrix == pytest.approx(truth["only"].matrix, abs=0.3)


def test_cameras_are_chained_through_a_neighbour(observe):
    def split(pixels):
        pixels[0, :12] = pixels[2, 12:] = np.nan

    found = calibrate(observe(stereo_rig(cameras=3), views=24, spoil=split), "brown").rig
    assert found.baseline_m("cam0", "cam2") == pytest.approx(0.16, abs=3e-4)


def test_cameras_that_face_each_other_across_a_corner_are_linked(observe):
    side = Pose.from_rotation_vector([0, -1.0, 0], [0.6, 0, 0.35]).inverse()
    truth = Rig({"front": RIG["left"], "side": replace(RIG["right"], camera_from_rig=side)})
    found = calibrate(observe(truth, views=15), "brown").rig
    assert found["side"].camera_from_rig.matrix == pytest.approx(side.matrix, abs=4e-3)
