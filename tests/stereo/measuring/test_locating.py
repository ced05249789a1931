from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stereo
from stereo.geometry.rig import CAMERA_PARAMETERS
from stereo.measuring import depth_around, locate
from stereo.simulation import SimulatedSource, board_scene, cabinet_scene, plane_scene, render, stereo_rig
from stereo.simulation.targets import facing_pose
from tests.stereo.measuring.scenes import SIZE, ideal_rig, stacked, texture

OBJECT = (260, 160, 300, 200)  # 50 mm at 1 m, centred 50 mm to the right.
LOOSE_BOX = (248, 148, 312, 212)  # 61% of it is background.


@pytest.fixture(scope="module")
def estimator():
    return stereo.DepthEstimator(stereo_rig(image_size=(560, 420)), (0.35, 1.5))


@pytest.fixture(scope="module")
def object_before_wall():
    return stacked((texture(0), None, 1.6), (texture(1), OBJECT, 1.0))


@pytest.mark.parametrize("direction", [(1, 0), (-1, 0), (0, 1)], ids=["side by side", "swapped", "vertical"])
def test_a_box_that_is_mostly_background_gives_the_foreground(direction):
    depth = stacked((texture(0), None, 1.6), (texture(1), OBJECT, 1.0), places={"left": (0, 0), "right": direction})
    [place] = locate([(248, 152, 314, 213)], depth)
    assert (place.method, place.extent) == ("surface", "foreground")
    assert place.position_in_rig_m == pytest.approx([0.05, 0, 1], abs=0.004)
    assert place.size_m == pytest.approx([0.05, 0.05], abs=0.006)
    assert (np.abs(place.position_in_rig_m - [0.05, 0, 1]) < place.position_interval_m).all()
    assert (np.abs(place.size_m - 0.05) < place.size_interval_m).all()
    assert place.distance_interval_m < 0.01


def test_a_tight_box_gives_its_own_extent_and_the_relief(object_before_wall):
    [place] = locate([OBJECT], object_before_wall)
    assert place.extent == "box"
    assert place.size_m == pytest.approx([0.05, 0.05], rel=0.01)
    assert place.relief_m == pytest.approx(0.6, abs=0.01)


def test_without_depth_a_box_is_unmeasurable(object_before_wall):
    emptied = replace(object_before_wall, z_m=np.full_like(object_before_wall.z_m, np.nan))
    for depth in (emptied, stacked((128, None, 1.0))):
        [place] = locate([LOOSE_BOX], depth)
        assert (place.method, place.position_in_rig_m, place.size_m) == ("unmeasurable", None, None)
        assert place.reason


def test_a_depth_map_from_another_sensor_is_taken_as_it_is():
    z_m = np.full(SIZE[::-1], 1.6, np.float32)
    z_m[160:200, 260:300] = 1.0
    depth = stereo.DepthMap(z_m=z_m, image=np.zeros(z_m.shape, np.uint8), camera=ideal_rig()["left"], baseline_m=0.1)
    [place] = locate([LOOSE_BOX], depth)
    assert place.position_in_rig_m == pytest.approx([0.05, 0, 1], abs=0.002)
    assert place.size_m == pytest.approx([0.05, 0.05], abs=0.002)


def test_blank_glass_takes_the_plane_of_its_bezel_with_a_wider_interval():
    depth = stacked((texture(0), None, 1.25), (texture(1), (206, 106, 354, 254), 1.0), (200, (220, 120, 340, 240), 1.0))
    glass, bezel = locate([OBJECT, (204, 104, 356, 256)], depth)
    assert (glass.method, bezel.method) == ("surroundings", "surface")
    assert glass.position_in_rig_m == pytest.approx([0.05, 0, 1], abs=0.004)
    assert glass.size_m == pytest.approx([0.05, 0.05], rel=0.01)
    assert glass.distance_interval_m > 2 * bezel.distance_interval_m


def test_an_edge_on_one_side_is_not_extrapolated():
    depth = stacked((128, None, 1.0), (texture(0), (310, 0, 480, 360), 1.0))
    assert locate([(240, 160, 280, 200)], depth)[0].method == "unmeasurable"


def test_a_cable_across_the_box_is_not_the_defect():
    depth = stacked((128, None, 1.0), (128 + (texture(0) - 128) / 3, OBJECT, 1.0), (20, (274, 0, 284, 360), 0.94))
    [place] = locate([OBJECT], depth)
    assert place.position_in_rig_m[2] == pytest.approx(1.0, abs=0.005)


def test_a_pattern_that_repeats_without_end_is_unmeasurable():
    stripes = 128 + 80 * np.sin(np.arange(SIZE[0]) * 2 * np.pi / 24) + np.zeros(SIZE[::-1])
    assert locate([OBJECT], stacked((stripes, None, 1.0)))[0].method == "unmeasurable"


def test_a_board_whose_depth_has_slipped_by_a_period_is_unmeasurable(estimator):
    board = stereo.Chessboard(inner_corners=(9, 6), square_m=0.025)
    rig_from_board = facing_pose((0.03, 0, 0.6), 0.5) @ stereo.Pose(np.eye(3), -board.points_m.mean(axis=0))
    [frames] = SimulatedSource(estimator.rig, [board_scene(board, rig_from_board, rays_per_side=1)])
    too_far = stereo.DepthEstimator(estimator.rig, (0.8, 5.0))
    edges = too_far.camera.project((too_far.camera.camera_from_rig @ rig_from_board).apply(board.points_m)) + 0.5
    [slipped], [place] = (
        locate(around(edges), each(frames)) for each in (too_far, stereo.DepthEstimator(estimator.rig))
    )
    assert "in several" in slipped.reason
    assert place.distance_m == pytest.approx(np.hypot(0.03, 0.6), rel=0.01)


@pytest.fixture(scope="module")
def tilted_plane(estimator):
    scene = plane_scene(0.8, tilt_rad=np.radians(45), bearing_rad=1.0)
    [frames] = SimulatedSource(estimator.rig, [scene])
    depth = estimator(frames)
    camera_from_scene = depth.camera.camera_from_rig @ scene.rig_from_scene
    return depth, lambda xy_m: depth.camera.project(camera_from_scene.apply(np.pad(xy_m, ((0, 0), (0, 1))))) + 0.5


def around(pixels):
    return [[*pixels.min(axis=0), *pixels.max(axis=0)]]


def test_size_is_measured_along_a_tilted_surface(tilted_plane):
    depth, seen = tilted_plane
    turn = np.linspace(0, 2 * np.pi, 200)
    [place] = locate(around(seen(np.column_stack([0.03 * np.cos(turn), 0.02 * np.sin(turn)]))), depth)
    assert place.size_m == pytest.approx([0.06, 0.04], rel=0.02)
    assert place.position_in_rig_m == pytest.approx([0, 0, 0.8], abs=0.001)
    assert abs(place.relief_m) < place.relief_interval_m < 0.005 * 0.8


@pytest.mark.parametrize("as_mask", [False, True])
def test_an_outline_adds_length_width_and_area(tilted_plane, as_mask):
    depth, seen = tilted_plane
    along, across = np.array([0.6, 0.8]) * 0.06, np.array([-0.8, 0.6]) * 0.015
    outline = polygon = seen(np.array([along + across, along - across, -along - across, -along + across]))
    if as_mask:
        fine = cv2.fillPoly(np.zeros(np.multiply(depth.z_m.shape, 4), np.uint8), [(4 * polygon).astype(np.int32)], 255)
        outline = cv2.resize(fine, depth.camera.image_size, interpolation=cv2.INTER_AREA) > 127
    [place] = locate(around(polygon), depth, outlines=[outline], box_error=0)
    assert place.extent == "outline"
    assert (place.length_m, place.width_m) == pytest.approx((0.12, 0.03), abs=0.002)
    assert abs(place.area_m2 - 0.0036) < min(place.area_interval_m2, 0.0002)


def test_the_middle_of_a_large_tilted_thing_needs_its_outline(tilted_plane):
    depth, seen = tilted_plane
    polygon = seen(np.array([[-0.22, -0.16], [0.22, -0.16], [0.22, 0.16], [-0.22, 0.16]]))
    [boxed] = locate(around(polygon), depth)
    assert boxed.distance_m is None or abs(boxed.distance_m - 0.8) < boxed.distance_interval_m > 0.02
    [place] = locate(around(polygon), depth, outlines=[polygon])
    assert place.position_in_rig_m == pytest.approx([0, 0, 0.8], abs=0.004)


def test_a_malformed_outline_is_refused(object_before_wall):
    with pytest.raises(stereo.InputError, match="mask of shape"):
        locate([OBJECT], object_before_wall, outlines=[np.zeros((5, 5))])


def test_intervals_grow_with_the_error_of_the_boxes_and_of_the_calibration(object_before_wall):
    box = [OBJECT]
    variances = np.zeros(2 * CAMERA_PARAMETERS)
    variances[-3] = 0.001**2  # Of the baseline, so 1% of every length.
    [exact], [loose], [doubtful] = (
        locate(box, object_before_wall, **options)
        for options in (
            {"box_error": 0},
            {"box_error": 0.1},
            {"box_error": 0, "rig": replace(ideal_rig(), covariance=np.diag(variances))},
        )
    )
    added = np.sqrt(loose.size_interval_m**2 - exact.size_interval_m**2)
    assert added == pytest.approx([1.96 * np.sqrt(2) * 0.005] * 2, rel=0.05)
    assert np.sqrt(doubtful.distance_interval_m**2 - exact.distance_interval_m**2) == pytest.approx(0.0196, rel=0.05)


@given(st.lists(st.floats(-100, 600) | st.just(float("nan")), min_size=4, max_size=4))
def test_any_box_gives_a_real_surface_or_nothing(object_before_wall, xyxy):
    [place] = locate([xyxy], object_before_wall)
    if place.method != "unmeasurable":
        assert min(abs(place.position_in_rig_m[2] / true_m - 1) for true_m in (1.0, 1.6)) < 0.02
        assert np.isfinite(place.size_interval_m).all()


@pytest.mark.parametrize("thickness_px", [6, 16, 30])
@pytest.mark.parametrize("wall", [texture(0), 150], ids=["textured wall", "plain wall"])
@pytest.mark.parametrize("margin_px", [1, 12])
def test_a_plain_level_cable_is_not_given_the_distance_of_the_wall(thickness_px, wall, margin_px):
    top, bottom = 180 - thickness_px // 2, 180 + thickness_px // 2
    posts = [(texture(2), (x, 0, x + 20, 360), 1.2) for x in (200, 340)]
    depth = stacked((wall, None, 1.2), *posts, (40, (0, top, 480, bottom), 0.5))
    assert locate([(250, top - margin_px, 310, bottom + margin_px)], depth)[0].method == "unmeasurable"


def test_a_third_camera_measures_what_shows_the_first_two_no_parallax():
    streaks = np.repeat(texture(3)[:, :1], SIZE[0], axis=1)
    sheets = (texture(0), None, 1.2), (streaks, (0, 150, 480, 210), 1.0)
    [two] = locate([(250, 155, 310, 205)], stacked(*sheets))
    [three] = locate([(250, 155, 310, 205)], stacked(*sheets, places={"left": (0, 0), "right": (1, 0), "low": (0, 1)}))
    assert two.method == "unmeasurable"
    assert three.position_in_rig_m[2] == pytest.approx(1.0, abs=0.01)


@pytest.mark.parametrize("pane_px", [60, 200])
@pytest.mark.parametrize("frame", [texture(1), 60], ids=["textured", "plain"])
def test_a_reflection_in_glass_is_not_the_defect(pane_px, frame):
    pane = (280 - pane_px // 2, 180 - pane_px // 2, 280 + pane_px // 2, 180 + pane_px // 2)
    panel = np.ones(SIZE[::-1])
    panel[pane[1] : pane[3], pane[0] : pane[2]] = 0
    [place] = locate([OBJECT], stacked((120 + 0.3 * texture(0), None, 2.0), (frame, panel, 1.0)))
    assert place.distance_m is None or abs(place.distance_m - 1) < 2 * place.distance_interval_m


@pytest.mark.parametrize("period_px", [7, 12, 30, 70])
def test_a_mesh_gives_one_of_its_true_distances_or_none(period_px):
    rows, columns = np.indices(SIZE[::-1])
    wires = ((rows % period_px < 3) | (columns % period_px < 3)).astype(float)
    depth = stacked((110 + texture(0) / 8, None, 1.25), (230, wires, 0.8))
    for place in locate([(x, y, x + 50, y + 50) for x in (180, 280, 380) for y in (60, 200)], depth):
        if place.position_in_rig_m is not None:
            assert np.abs(place.position_in_rig_m[2] - [0.8, 1.25]).min() < 2 * place.distance_interval_m


def test_a_box_across_two_surfaces_that_both_run_on_is_unmeasurable():
    depth = stacked((texture(0), None, 1.6), (texture(1), (280, 0, 480, 360), 1.0))
    assert "in doubt" in locate([(205, 160, 325, 200)], depth)[0].reason


def test_the_distance_is_refused_past_a_tenth_whatever_the_cause(object_before_wall):
    variances = np.zeros(2 * CAMERA_PARAMETERS)
    variances[-3] = 0.006**2  # Of the baseline, so 6% of every length.
    [place] = locate([OBJECT], object_before_wall, rig=replace(ideal_rig(), covariance=np.diag(variances)))
    assert "more than a tenth" in place.reason


@pytest.mark.parametrize("direction", [(1, 0), (-1, 0), (0, 1)], ids=["side by side", "swapped", "vertical"])
def test_matching_only_around_a_box_measures_it_alike(direction):
    places = {"left": (0, 0), "right": direction}
    whole = stacked((texture(0), None, 1.25), (texture(1), OBJECT, 1.0), places=places)
    estimator = stereo.DepthEstimator(ideal_rig(places), (0.45, 3.0))
    part = depth_around([OBJECT], estimator, estimator.rectify({"left": whole.pair.first, "right": whole.pair.second}))
    assert part.density < 0.6 * whole.density
    assert np.nanmedian(np.abs(part.z_m - whole.z_m)[100:130, 200:360]) < 0.003
    [expected], [place] = locate([OBJECT], whole), locate([OBJECT], part)
    assert place.position_in_rig_m == pytest.approx(expected.position_in_rig_m, abs=0.001)
    assert place.relief_m == pytest.approx(expected.relief_m, abs=0.005)


def test_rows_that_are_not_boxes_are_refused(object_before_wall):
    with pytest.raises(stereo.InputError, match="xyxy"):
        locate(np.zeros((2, 6)), object_before_wall)


def test_bold_edges_on_plain_paint_give_narrow_intervals_that_hold_the_truth():
    rig, errors, intervals = stereo.depth.Rectification(stereo_rig()).rig, [], []
    for seed in range(3):
        scene = cabinet_scene(seed, defects=["crack", "fouling", "loose_part"], cables=0)
        views = {name: render(scene, rig[name], seed=index) for index, name in enumerate(rig)}
        depth = stereo.DepthEstimator(rig)({name: view.image for name, view in views.items()})
        for place, defect in zip(locate(views["left"].xyxy, depth, box_error=0), views["left"].defects, strict=True):
            true_m = np.linalg.norm(scene.position_in_rig_m(defect))
            errors.append(abs(place.distance_m / true_m - 1))
            intervals.append(place.distance_interval_m / true_m)
    assert np.less(errors, intervals).all()
    assert np.median(intervals) < 0.01
