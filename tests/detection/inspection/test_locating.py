from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stereo
from detection import locate
from stereo.geometry.rig import CAMERA_PARAMETERS
from stereo.simulation import SimulatedSource, board_scene, cabinet_scene, plane_scene
from stereo.simulation.targets import facing_pose

FOCAL_PX, BASELINE_M, SIZE = 800.0, 0.1, (480, 360)
MATRIX = np.array([[FOCAL_PX, 0, 239.5], [0, FOCAL_PX, 179.5], [0, 0, 1]])


def ideal_rig(direction=(1, 0)):
    shift = -BASELINE_M * np.array([*direction, 0])
    return stereo.Rig.from_opencv(MATRIX, np.zeros(5), MATRIX, np.zeros(5), np.eye(3), shift, image_size=SIZE)


def texture(seed):
    grain = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=SIZE[::-1]), (0, 0), 1.2)
    return np.clip(128 + 40 * grain / grain.std(), 0, 255)


def stacked(*sheets, direction=(1, 0)):
    """The depth of flat sheets, each (image or grey level, xyxy or None, distance), from back to front."""
    frames = {}
    for seed, name in enumerate(("left", "right")):
        image = np.zeros(SIZE[::-1])
        for paint, xyxy, distance_m in sheets:
            x1, y1, x2, y2 = xyxy or (0, 0, *SIZE)
            mask = np.zeros(SIZE[::-1], bool)
            mask[y1:y2, x1:x2] = True
            shift = -seed * round(FOCAL_PX * BASELINE_M / distance_m) * np.array(direction[::-1])
            image = np.where(np.roll(mask, shift, (0, 1)), np.roll(paint + 0 * image, shift, (0, 1)), image)
        frames[name] = np.clip(image + np.random.default_rng(seed).normal(0, 2, image.shape), 0, 255).astype(np.uint8)
    return stereo.DepthEstimator(ideal_rig(direction), (0.7, 3.0))(frames)


def box_in(depth, xyxy, distance_m):
    """Move a box from the raw image to the rectified one."""
    rays = (np.reshape(xyxy, (2, 2)) - 0.5 - MATRIX[:2, 2]) / FOCAL_PX
    points = depth.camera.camera_from_rig.apply(distance_m * np.column_stack([rays, [1, 1]]))
    return np.sort(depth.camera.project(points) + 0.5, axis=0).reshape(1, 4)


OBJECT = (260, 160, 300, 200)  # 50 mm at 1 m, centred 50 mm to the right.
LOOSE_BOX = (248, 148, 312, 212)  # 61% of it is background.


@pytest.fixture(scope="module")
def object_before_wall():
    return stacked((texture(0), None, 1.6), (texture(1), OBJECT, 1.0))


@pytest.mark.parametrize("direction", [(1, 0), (-1, 0), (0, 1)], ids=["side by side", "swapped", "vertical"])
def test_a_box_that_is_mostly_background_gives_the_foreground(direction):
    depth = stacked((texture(0), None, 1.6), (texture(1), OBJECT, 1.0), direction=direction)
    [place] = locate(box_in(depth, (248, 152, 314, 213), 1.0), depth)
    assert (place.method, place.extent) == ("surface", "foreground")
    assert place.position_in_rig_m == pytest.approx([0.05, 0, 1], abs=0.004)
    assert place.size_m == pytest.approx([0.05, 0.05], abs=0.006)
    assert (np.abs(place.position_in_rig_m - [0.05, 0, 1]) < place.position_interval_m).all()
    assert (np.abs(place.size_m - 0.05) < place.size_interval_m).all()
    assert place.distance_interval_m < 0.01


def test_a_tight_box_gives_its_own_extent_and_the_relief(object_before_wall):
    [place] = locate(box_in(object_before_wall, OBJECT, 1.0), object_before_wall)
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
    depth = stacked((texture(0), None, 1.25), (40, (210, 110, 350, 250), 1.0), (200, (220, 120, 340, 240), 1.0))
    glass, bezel = locate(np.vstack([box_in(depth, box, 1.0) for box in (OBJECT, (208, 108, 352, 252))]), depth)
    assert (glass.method, bezel.method) == ("surroundings", "surface")
    assert glass.position_in_rig_m == pytest.approx([0.05, 0, 1], abs=0.004)
    assert glass.size_m == pytest.approx([0.05, 0.05], rel=0.01)
    assert glass.distance_interval_m > 2 * bezel.distance_interval_m


def test_an_edge_on_one_side_is_not_extrapolated():
    depth = stacked((128, None, 1.0), (texture(0), (310, 0, 480, 360), 1.0))
    assert locate(box_in(depth, (240, 160, 280, 200), 1.0), depth)[0].method == "unmeasurable"


def test_a_cable_across_the_box_is_not_the_defect():
    depth = stacked((128, None, 1.0), (128 + (texture(0) - 128) / 3, OBJECT, 1.0), (20, (274, 0, 284, 360), 0.94))
    [place] = locate(box_in(depth, OBJECT, 1.0), depth)
    assert place.position_in_rig_m[2] == pytest.approx(1.0, abs=0.005)


def test_a_pattern_that_repeats_without_end_is_unmeasurable():
    stripes = 128 + 80 * np.sin(np.arange(SIZE[0]) * 2 * np.pi / 24) + np.zeros(SIZE[::-1])
    assert locate([OBJECT], stacked((stripes, None, 1.0)))[0].method == "unmeasurable"


def test_a_board_is_located_even_where_the_depth_map_has_slipped_by_a_period(estimator):
    board = stereo.Chessboard(inner_corners=(9, 6), square_m=0.025)
    rig_from_board = facing_pose((0.03, 0, 0.6), 0.5) @ stereo.Pose(np.eye(3), -board.points_m.mean(axis=0))
    [frames] = SimulatedSource(estimator.rig, [board_scene(board, rig_from_board, rays_per_side=1)])
    too_far = stereo.DepthEstimator(estimator.rig, (0.8, 5.0))
    edges = too_far.camera.project((too_far.camera.camera_from_rig @ rig_from_board).apply(board.points_m)) + 0.5
    [place] = locate([[*edges.min(axis=0), *edges.max(axis=0)]], too_far(frames))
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
    assert "where its middle lies" in locate(around(polygon), depth)[0].reason
    [place] = locate(around(polygon), depth, outlines=[polygon])
    assert place.position_in_rig_m == pytest.approx([0, 0, 0.8], abs=0.004)


def test_a_malformed_outline_is_refused(object_before_wall):
    with pytest.raises(stereo.InputError, match="mask of shape"):
        locate([OBJECT], object_before_wall, outlines=[np.zeros((5, 5))])


def test_intervals_grow_with_the_error_of_the_boxes_and_of_the_calibration(object_before_wall):
    box = box_in(object_before_wall, OBJECT, 1.0)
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


def test_defects_on_glass_and_paint_are_located(faulty, estimator):
    assert len(faulty.defects) == 3
    for place, defect in zip(locate(faulty.seen.xyxy, estimator(faulty.frames)), faulty.defects, strict=True):
        assert np.linalg.norm(place.position_in_rig_m - faulty.scene.position_in_rig_m(defect)) < 0.005 * 0.7
        assert (np.abs(place.size_m - defect.size_m) < place.size_interval_m).all()
        # A box can't tell which way a part that is askew leans.
        assert defect.label == "loose_part" or place.size_m == pytest.approx(defect.size_m, rel=0.03)
        assert place.relief_m is None or abs(place.relief_m - defect.relief_m) < place.relief_interval_m


def test_a_dent_in_plain_paint_sinks_in(photograph, estimator):
    dented = photograph(cabinet_scene(2, distance_m=0.45, tilt_rad=0.2, defects=["dent"] * 3, cables=0))
    largest = int(np.argmax([min(defect.size_m) for defect in dented.defects]))
    [place] = locate(dented.seen.xyxy[[largest]], estimator(dented.frames))
    assert place.relief_m == pytest.approx(dented.defects[largest].relief_m, rel=0.5)


@given(st.lists(st.floats(-100, 600) | st.just(float("nan")), min_size=4, max_size=4))
def test_any_box_gives_a_real_surface_or_nothing(object_before_wall, xyxy):
    [place] = locate([xyxy], object_before_wall)
    if place.method != "unmeasurable":
        assert min(abs(place.position_in_rig_m[2] / true_m - 1) for true_m in (1.0, 1.6)) < 0.02
        assert np.isfinite(place.size_interval_m).all()
