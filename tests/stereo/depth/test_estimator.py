from dataclasses import replace

import numpy as np
import pytest

import stereo
from stereo import simulation


def test_eight_pixels_at_800_and_a_tenth_of_a_metre_are_ten_metres(shifted_pair):
    matrix = [[800, 0, 120], [0, 800, 50], [0, 0, 1]]
    rig = stereo.Rig.from_opencv(
        matrix, np.zeros(5), matrix, np.zeros(5), np.eye(3), [-0.1, 0, 0], image_size=(240, 100)
    )
    depth = stereo.DepthEstimator(rig)(dict(zip(rig, shifted_pair(8), strict=True)))
    assert np.nanmedian(depth.z_m) == pytest.approx(10, rel=0.002)
    assert np.isnan(depth.z_m[:, :6]).all()
    points = depth.to_cloud().points_in_rig
    assert len(points) == np.isfinite(depth.z_m).sum()
    np.testing.assert_allclose(points[:, 2], 10, rtol=0.1)


def test_dense_depth_agrees_with_triangulated_features(rig, frames, depth):
    points = stereo.depth.match_features(rig, frames, features=300).triangulation.points_in_rig
    in_view = depth.camera.camera_from_rig.apply(points)
    pixels = depth.camera.project(in_view)
    x, y = np.rint(pixels[depth.camera.sees(pixels)]).astype(int).T
    assert len(x) > 100
    assert abs(np.nanmedian(depth.z_m[y, x] / in_view[depth.camera.sees(pixels), 2]) - 1) < 0.002


def test_depth_outside_the_range_is_unknown(rig, frames, depth):
    near = stereo.DepthEstimator(rig, (0.5, 1.0))(frames)
    assert np.nanmax(near.z_m) <= 1.0
    assert np.isfinite(near.z_m[depth.z_m < 0.98]).mean() > 0.98
    assert np.isnan(near.z_m[depth.z_m > 1.02]).mean() > 0.99
    assert not near.confidence[np.isnan(near.z_m)].any()


@pytest.mark.parametrize("range_m", [None, (None, 5.0), (0.01, None)])
def test_either_end_of_the_range_may_be_left_out(rig, frames, depth, range_m):
    found = stereo.DepthEstimator(rig, range_m)(frames)
    assert found.range_m[0] < np.nanmin(depth.z_m) < np.nanmax(depth.z_m) < found.range_m[1]
    assert np.mean(np.abs(found.z_m / depth.z_m - 1) < 0.005) > 0.97 * depth.density


@pytest.mark.parametrize("position_m", [(0.1, 0, 0), (-0.1, 0, 0), (0, -0.1, 0)])
def test_boxes_are_in_the_upright_view(camera_at, plane, shoot, position_m):
    rig = stereo.Rig({"a": camera_at(), "b": camera_at(position_m)})
    estimator = stereo.DepthEstimator(rig, (0.5, 3))
    known = np.isfinite(estimator(estimator.rectify(shoot(rig, plane())), boxes=[[70, 60, 130, 100]]).z_m)
    assert known[60:100, 70:130].sum() == known.sum() == 60 * 40


def test_a_projected_pattern_gives_depth_to_a_blank_scene(rig, frames, depth):
    blank = {name: np.full_like(image, 90) for name, image in frames.items()}
    estimator = stereo.DepthEstimator(rig, (0.5, 3.0))
    assert estimator(blank).density == 0
    lit = estimator(stereo.FrameSet(blank, pattern=frames))
    np.testing.assert_array_equal(lit.z_m, depth.z_m)
    assert np.median(lit.image) == 90


def test_filled_depth_keeps_measurements_and_marks_guesses(depth):
    filled, known = depth.filled(), np.isfinite(depth.z_m)
    assert filled.density > depth.density + 0.03
    np.testing.assert_array_equal(filled.z_m[known], depth.z_m[known])
    assert not filled.confidence[~known].any()


@pytest.fixture(scope="module")
def post_before_wall(plane):
    (wall,) = plane(0).surfaces
    post = replace(wall, corner_m=(-0.04, -1, -0.35), texture=wall.texture[::-1, :48].copy())
    return replace(plane(0), surfaces=(post, wall))


@pytest.mark.parametrize(
    "others_m", [[(0.1, 0, 0), (-0.1, 0, 0)], [(0.1, 0, 0), (0, 0.08, 0)], [(0.1, 0, 0), (-0.07, 0.04, 0.01)]]
)
def test_a_third_camera_supplies_what_a_pair_cannot_see(camera_at, shoot, post_before_wall, others_m):
    rig = stereo.Rig({f"cam{index}": camera_at(place) for index, place in enumerate([(0, 0, 0), *others_m])})
    frames = shoot(rig, post_before_wall)
    pair, trio = (stereo.DepthEstimator(rig, (0.5, 2), cameras=names)(frames) for names in (rig.names[:2], None))
    truth = simulation.render(post_before_wall, trio.camera).z_m
    missed_by_pair, missed_by_trio = (~(np.abs(each.z_m / truth - 1) < 0.02)[50:-50, 60:-60] for each in (pair, trio))
    assert missed_by_pair.mean() > 0.06
    assert missed_by_trio.mean() < 0.35 * missed_by_pair.mean()
    known = trio.z_m > 0
    assert np.mean((np.abs(trio.z_m - truth) <= trio.sigma_m)[known]) > 0.68
    within_pixel = np.abs(trio.disparity_px * (1 - trio.z_m / truth)) <= 1
    assert trio.confidence[known].mean() == pytest.approx(within_pixel[known].mean(), abs=0.03)
    boxed = stereo.DepthEstimator(rig, (0.5, 2))(frames, boxes=[[110, 80, 170, 140]]).z_m
    assert np.isfinite(boxed[80:140, 110:170]).sum() == np.isfinite(boxed).sum() > 3000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"range_m": (3, 1)}, "nearer to a farther"),
        ({"range_m": (0, 1)}, "above 0"),
        ({"range_m": (np.nan, 1)}, "above 0"),
        ({"range_m": (0.0004, 0.003)}, "Check the units"),
        ({"preset": "slow"}, "not a preset"),
        ({"cameras": ["left"]}, "two or more"),
        ({"cameras": ["left", "top"]}, "no camera 'top'"),
    ],
)
def test_bad_settings_are_refused_at_once(rig, options, message):
    with pytest.raises(stereo.InputError, match=message):
        stereo.DepthEstimator(rig, **options)


def test_a_range_of_too_many_levels_names_the_nearest_distance():
    with pytest.raises(stereo.InputError, match=r"Start it at 0\.1\d+ m"):
        stereo.DepthEstimator(simulation.stereo_rig(image_size=(4000, 3000)), (0.05, 10))


def test_frames_that_do_not_fit_are_refused(rig, frames):
    with pytest.raises(stereo.InputError, match="no image from 'right'"):
        stereo.DepthEstimator(rig)({"left": frames["left"]})
    with pytest.raises(stereo.InputError, match="uint8 or uint16"):
        stereo.DepthEstimator(rig)({name: image / 255 for name, image in frames.items()})
