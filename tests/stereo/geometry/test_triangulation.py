from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import least_squares

import stereo
from stereo.simulation import stereo_rig

PAIR, ROW = stereo_rig(), stereo_rig(cameras=4)
POINTS = np.random.default_rng(0).uniform([-0.2, -0.3, 1], [0.4, 0.3, 3], (400, 3))


def observe(rig, points, noise_px=0.0):
    random = np.random.default_rng(1)
    pixels = {name: camera.project(camera.camera_from_rig.apply(points)) for name, camera in rig.items()}
    return {name: each + random.normal(0, noise_px, each.shape) for name, each in pixels.items()}


@given(st.floats(-0.4, 0.4), st.floats(-0.3, 0.3), st.floats(0.3, 300), st.sampled_from([PAIR, ROW]))
def test_exact_pixels_give_the_point(across, down, z_m, rig):
    point = z_m * np.array([across, down, 1])
    found = stereo.triangulate(rig, observe(rig, point))
    np.testing.assert_allclose(found.points_in_rig, point, atol=1e-6 * z_m)
    assert found.error_px < 1e-6


@pytest.mark.parametrize(
    ("lens", "distortion"),
    [("brown", [-0.45, 0.2, 0.003, -0.002, -0.05]), ("rational", [2, 0.5, 0.001, 0.002, 0.01, 2.4, 1.2, 0.1])],
)
def test_many_points_through_a_strong_lens_each_keep_their_place(lens, distortion):
    rig = stereo.Rig({name: replace(camera, lens=lens, distortion=distortion) for name, camera in ROW.items()})
    points = np.random.default_rng(0).uniform([-0.6, -0.6, 1], [0.8, 0.6, 2], (20_011, 3))
    seen = observe(rig, points)
    seen["cam2"][::7] = np.nan
    found = stereo.triangulate(rig, seen)
    np.testing.assert_allclose(found.points_in_rig, points, atol=1e-8)
    np.testing.assert_array_equal(found.used["cam2"], np.arange(len(points)) % 7 != 0)


def test_a_fisheye_point_may_lie_beside_the_cameras():
    rig = stereo.Rig({name: replace(camera, lens="fisheye", distortion=[0.01]) for name, camera in PAIR.items()})
    point = [0.05, 1.0, -0.1]
    np.testing.assert_allclose(stereo.triangulate(rig, observe(rig, point)).points_in_rig, point, atol=1e-7)


def test_the_point_minimises_the_reprojection_error():
    seen = observe(ROW, POINTS[:5], 0.5)
    found = stereo.triangulate(ROW, seen)
    for index, start in enumerate(POINTS[:5]):
        pixels = np.ravel([each[index] for each in seen.values()])
        best = least_squares(
            lambda point, pixels=pixels: np.ravel(list(observe(ROW, point).values())) - pixels, start, xtol=1e-14
        )
        np.testing.assert_allclose(found.points_in_rig[index], best.x, atol=2e-5)
        assert found.error_px[index] == pytest.approx(np.sqrt(2 * best.cost / 4), abs=1e-3)


def test_it_agrees_with_opencv_far_within_the_noise():
    seen = observe(PAIR, POINTS, 0.3)
    ideal = [
        cv2.undistortPoints(seen[name], camera.matrix, camera.distortion).reshape(-1, 2).T
        for name, camera in PAIR.items()
    ]
    theirs = cv2.triangulatePoints(*(camera.camera_from_rig.matrix[:3] for camera in PAIR.values()), *ideal)
    ours = stereo.triangulate(PAIR, seen).points_in_rig
    their_points = (theirs[:3] / theirs[3]).T
    assert np.linalg.norm(ours - their_points) < 0.02 * np.linalg.norm(their_points - POINTS)


def test_covariance_matches_the_scatter_with_any_views_missing():
    seen = observe(ROW, POINTS, 0.3)
    seen["cam0"][::2], seen["cam3"][::3] = np.nan, np.nan
    found = stereo.triangulate(ROW, seen, noise_px=0.3)
    error = found.points_in_rig - POINTS
    assert np.einsum("ni,nij,nj->n", error, np.linalg.inv(found.covariance), error).mean() == pytest.approx(3, rel=0.15)


@pytest.mark.parametrize("names", [ROW.names, ROW.names[:3]])
def test_a_wrong_view_among_three_or_more_is_dropped(names):
    seen = {name: observe(ROW, POINTS)[name] for name in names}
    seen["cam1"][:100] += [-150, 12]
    found = stereo.triangulate(ROW, seen)
    np.testing.assert_allclose(found.points_in_rig, POINTS, atol=1e-6)
    np.testing.assert_array_equal(found.used["cam1"], np.arange(400) >= 100)


def test_two_views_that_disagree_still_give_a_point_and_show_it():
    seen = observe(PAIR, POINTS)
    seen["right"][:, 1] += 20
    found = stereo.triangulate(PAIR, seen)
    assert np.isfinite(found.points_in_rig).all()
    np.testing.assert_allclose(found.error_px, 10, rtol=0.05)


def test_one_view_or_rays_that_part_give_nan():
    found = stereo.triangulate(
        PAIR, {"left": [[400, 300], [400, 300], [np.nan, 1]], "right": [[np.nan] * 2, [600, 300], [np.inf, 1]]}
    )
    assert all(np.isnan(each).all() for each in (found.points_in_rig, found.error_px, found.covariance))
    assert not found.used["left"].any()


@pytest.mark.parametrize(
    ("pixels", "message"),
    [
        ({"left": [[1, 2]]}, "two or more"),
        ({"left": [[1, 2]], "top": [[1, 2]]}, "no camera 'top'"),
        ({"left": [[1, 2]], "right": [[1, 2], [3, 4]]}, "one shape"),
        ({"left": [[1, 2, 3]], "right": [[1, 2, 3]]}, "must have shape"),
    ],
)
def test_bad_pixels_are_refused(pixels, message):
    with pytest.raises(stereo.InputError, match=message):
        stereo.triangulate(PAIR, pixels)
