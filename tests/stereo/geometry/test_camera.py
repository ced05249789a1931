from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereo import Camera, InputError
from stereo.geometry.homography import fit_homographies, poses_from_homographies
from stereo.geometry.lens import project_points
from stereo.geometry.lens_models import LENS_PARAMETERS
from stereo.geometry.pose import Pose

MATRIX = np.array([[800.0, 0, 630], [0, 810, 490], [0, 0, 1]])
CAMERAS = {
    "brown": Camera((1280, 960), MATRIX, "brown", [-0.25, 0.09, 1e-3, -2e-3, -0.01]),
    "rational": Camera((1280, 960), MATRIX, "rational", [0.6, 0.05, 1e-3, -2e-3, 0.001, 0.9, 0.15, 0.01]),
    "fisheye": Camera(
        (1280, 960), MATRIX * [[0.45, 1, 1], [1, 0.45, 1], [1, 1, 1]], "fisheye", [0.02, -0.01, 2e-3, -1e-4]
    ),
}
POINTS = np.vstack([[0, 0, 1], np.random.default_rng(0).uniform([-0.7, -0.6, 1], [0.7, 0.6, 2], (50, 3))])


@pytest.mark.parametrize("lens", CAMERAS)
def test_projection_agrees_with_opencv(lens):
    camera = CAMERAS[lens]
    project = cv2.fisheye.projectPoints if lens == "fisheye" else cv2.projectPoints
    expected = project(POINTS[None], np.zeros(3), np.zeros(3), camera.matrix, camera.distortion)[0]
    assert camera.project(POINTS) == pytest.approx(expected.reshape(-1, 2), abs=1e-9)


@given(st.sampled_from(list(CAMERAS)), st.floats(0, 1279), st.floats(0, 959), st.floats(-2, 2))
def test_a_pixels_ray_lands_on_that_pixel(lens, x, y, skew):
    camera = replace(CAMERAS[lens], matrix=CAMERAS[lens].matrix + np.diag([skew, 0], 1))
    ray = camera.unproject([x, y])
    assert np.linalg.norm(ray) == pytest.approx(1)
    assert camera.project(3 * ray) == pytest.approx([x, y], abs=1e-8)


@pytest.mark.parametrize("lens", CAMERAS)
def test_jacobians_agree_with_differences(lens):
    camera = replace(CAMERAS[lens], matrix=CAMERAS[lens].matrix + np.diag([3.0, 0], 1))
    by_point, by_lens = camera.jacobians(POINTS)
    for axis, step in enumerate(1e-6 * np.eye(3)):
        slope = (camera.project(POINTS + step) - camera.project(POINTS - step)) / 2e-6
        assert by_point[..., axis] == pytest.approx(slope, abs=1e-4)
    for slot, step in enumerate(1e-6 * np.eye(LENS_PARAMETERS, len(camera.intrinsics))):
        ahead, behind = (project_points(camera.intrinsics + sign * step, POINTS) for sign in (1, -1))
        assert by_lens[..., slot] == pytest.approx((ahead - behind) / 2e-6, abs=1e-4)


def test_nothing_is_seen_behind_the_lens_or_past_its_fold():
    # r·(1 - r²/3) peaks at r = 1, where it reaches 2/3.
    camera = Camera((1280, 960), MATRIX, "brown", [-1 / 3])
    seen = camera.project([[0.99, 0, 1], [1.01, 0, 1], [0, 0, -1], [0, 0, 0], [np.nan, 0, 1]])
    assert np.isfinite(seen[:, 0]).tolist() == [True, False, False, False, False]
    rays = camera.unproject([[630 + 800 * 0.66, 490], [630 + 800 * 0.67, 490], [np.nan, 0]])
    assert np.isfinite(rays[:, 0]).tolist() == [True, False, False]


def test_a_fisheye_sees_past_a_right_angle():
    camera = Camera((1280, 960), [[300, 0, 640], [0, 300, 480], [0, 0, 1]], "fisheye")
    ray = [np.sin(1.8), 0, np.cos(1.8)]
    assert camera.project(ray) == pytest.approx([640 + 300 * 1.8, 480])
    assert camera.unproject([640 + 300 * 1.8, 480]) == pytest.approx(ray)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image_size": (0, 480)}, "image_size"),
        ({"matrix": MATRIX.T}, "matrix must be"),
        ({"lens": "pinhole"}, "not a lens model"),
        ({"distortion": np.ones(8)}, "8 are given"),
        ({"distortion": [np.nan]}, "finite"),
    ],
)
def test_an_impossible_camera_is_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        replace(CAMERAS["brown"], **change)


def test_a_planes_pose_is_found_despite_wild_and_missing_points():
    random = np.random.default_rng(1)
    plane = random.uniform(-0.2, 0.2, (60, 3)) * [1, 1, 0]
    truth = Pose.from_rotation_vector([0.3, 1.2, 0.1], [0.5, 0, 0.05])
    rays = truth.apply(plane)
    rays[:4] += random.normal(0, 0.1, (4, 3))
    rays[-10:] = np.nan
    homographies, errors = fit_homographies(plane[:, :2], (rays / np.linalg.norm(rays, axis=1, keepdims=True))[None])
    assert poses_from_homographies(homographies)[0] == pytest.approx(truth.matrix, abs=1e-5)
    assert errors[0] < 1e-5
