import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import stereo
from stereo import simulation
from stereo.cli import app
from stereo.depth import match_with_confidence, read_depth
from stereo.depth.paint_planes import infer_planes
from stereo.formats.images import to_rgb8
from stereo.mapping.keyframes import Keyframe

Y, X = np.ogrid[:300, :460]
WALL, PANEL, WIRE = 10, 30, 45


def box(x, y, half_width, half_height):
    return (abs(X - x) < half_width) & (abs(Y - y) < half_height)


MARKS = np.any([box(x + y // 9, y, 9, 9) for x in (80, 160, 270, 350) for y in (35, 265)], axis=0)
OPENING = box(220, 150, 70, 60)


@pytest.fixture
def infer(photograph):
    """Match flat sheets, each (levels, where, disparity) from back to front. Give measured and inferred disparities."""

    def run(*sheets):
        views = np.zeros((2, 300, 400))
        for levels, where, disparity in sheets:
            for view, start in zip(views, (0, disparity), strict=True):
                seen, covers = (np.broadcast_to(each, MARKS.shape)[:, start : start + 400] for each in (levels, where))
                view[covers] = seen[covers]
        left, right = (photograph(view, seed) for seed, view in enumerate(views))
        found = match_with_confidence(left, right, 0, 63)
        valid = np.ones(left.shape, bool)
        return found.disparity_px, infer_planes(to_rgb8(left), found.disparity_px, found.confidence, valid)

    return run


@pytest.fixture
def marked(texture):
    return np.where(MARKS, texture(MARKS.shape), 170)


def test_marked_paint_gets_its_plane_and_a_wire_before_it_keeps_its_depth(infer, marked):
    wire = abs(X - 215 - Y / 30) < 4
    measured, inferred = infer((marked, True, PANEL), (60, wire, WIRE))
    assert np.isfinite(measured).mean() < 0.4
    assert np.mean(np.abs(inferred - PANEL) < 0.5) > 0.65
    assert np.isnan(inferred[wire[:, :400]]).all()
    on_paint = np.where(np.isnan(inferred), measured, inferred)[~wire[:, :400]]
    assert np.mean(np.abs(on_paint - WIRE) < 2) < 0.005


@pytest.mark.parametrize(
    "front",
    [~OPENING, (X % 90 < 16) | (Y % 90 < 16), (abs(X - 120) < 40) | (abs(X - 320) < 40) | (Y > 260)],
    ids=["frame", "bars", "posts"],
)
def test_a_blank_wall_does_not_get_the_plane_of_what_stands_before_it(infer, texture, front):
    measured, inferred = infer((170, True, WALL), (texture(MARKS.shape), front, PANEL))
    assert np.mean(np.abs(measured - PANEL)[front[:, :400]] < 1) > 0.5
    assert np.isnan(inferred).all()


@pytest.mark.parametrize("wall_level", [110, 170])
def test_a_hole_in_a_panel_stays_unknown_whatever_shows_through_it(infer, marked, wall_level):
    rimmed = np.where(box(220, 150, 78, 68), 60, marked)
    _, inferred = infer((wall_level, True, WALL), (rimmed, ~OPENING, PANEL))
    assert np.mean(np.abs(inferred - PANEL) < 0.5) > 0.4
    assert np.isnan(inferred[OPENING[:, :400]]).all()


def test_marks_that_disagree_give_no_plane(infer, texture):
    places = [(x, y) for x in (110, 220, 330) for y in (50, 150, 250)]
    disparities = 12, 50, 21, 44, 6, 31, 38, 17, 57
    things = [(texture(MARKS.shape), box(*at, 14, 14), each) for at, each in zip(places, disparities, strict=True)]
    assert np.isnan(infer((170, True, 0), *things)[1]).all()


def test_a_row_of_marks_and_a_nearer_post_do_not_make_a_slanted_wall(infer, texture):
    wall = np.where((abs(X - 330) < 10) & (Y % 60 > 40), texture(MARKS.shape), 170)
    _, inferred = infer((wall, True, WALL), (texture(MARKS.shape), abs(X - 100) < 40, WALL + 8))
    assert not (np.abs(inferred - WALL) > 2).any()


@pytest.mark.parametrize("shape", [(2, 2), (3, 50), (51, 7), (1001, 1203)])
def test_any_size_of_blank_image_gives_nothing(shape):
    nothing = np.full(shape, np.nan, np.float32)
    inferred = infer_planes(np.full((*shape, 3), 128, np.uint8), nothing, np.zeros_like(nothing), np.ones(shape, bool))
    np.testing.assert_array_equal(inferred, nothing)


@pytest.fixture(scope="module")
def cabinet():
    return simulation.cabinet_scene(7, distance_m=0.8, cables=1, defects=["dent"])


@pytest.fixture(scope="module")
def cabinet_frames(rig, cabinet, shoot):
    return shoot(rig, cabinet)


@pytest.fixture(scope="module")
def measured(rig, cabinet_frames):
    return stereo.DepthEstimator(rig, (0.4, 2.0))(cabinet_frames)


@pytest.mark.parametrize("others", [[(0.08, 0, 0)], [(0, -0.08, 0)], [(0.08, 0, 0), (0, 0.08, 0)]])
def test_a_cabinet_is_mostly_right_with_any_layout_of_cameras(camera_at, cabinet, shoot, others):
    places = enumerate([(0, 0, 0), *others])
    rig = stereo.Rig({f"cam{index}": camera_at(at, size=(480, 360), focal_px=520) for index, at in places})
    before = stereo.DepthEstimator(rig, (0.4, 2.0))(shoot(rig, cabinet))
    after = before.with_planes()
    truth = replace(before, z_m=simulation.render(cabinet, before.camera).z_m)
    is_right = np.abs(after.disparity_px - truth.disparity_px) < 2
    assert is_right.mean() > 0.7
    assert is_right[after.inferred].mean() > 0.99
    assert not after.confidence[after.inferred].any()
    np.testing.assert_array_equal(after.z_m[~after.inferred], before.z_m[~after.inferred])


def test_guesses_keep_to_the_boxes(measured):
    boxed = replace(measured, boxes=np.array([[60.0, 0, 480, 300]])).with_planes().filled()
    assert boxed.inferred[:300, 60:].mean() > 0.2
    assert boxed.inferred.sum() == boxed.inferred[:300, 60:].sum()


def test_measured_leaves_out_every_guess(measured):
    guessed = measured.with_planes().filled()
    assert guessed.inferred[np.isnan(measured.z_m) & np.isfinite(guessed.z_m)].all()
    np.testing.assert_array_equal(guessed.measured().z_m, np.where(guessed.inferred, np.nan, measured.z_m))
    assert measured.measured() is measured


def test_the_command_writes_the_mask(tmp_path, monkeypatch, rig, cabinet_frames, measured):
    monkeypatch.chdir(tmp_path)
    rig.save("rig.json")
    for name, image in cabinet_frames.items():
        stereo.write_image(f"photos/{name}01.png", image)
    command = "depth photos --rig rig.json -o out --near 40cm --far 2m --planes --json"
    (written,) = json.loads(CliRunner().invoke(app, command).stdout)["frame_sets"]
    expected = measured.with_planes()
    np.testing.assert_array_equal(stereo.read_image(f"out/{written['key']}_inferred.png") > 0, expected.inferred)
    np.testing.assert_array_equal(read_depth(f"out/{written['key']}_depth.tiff"), expected.z_m)
    assert written["inferred"] == expected.inferred.mean() > 0.2


def test_a_map_is_built_from_measured_depth_alone(measured):
    guessed = replace(measured, matched=()).with_planes()
    assert np.isnan(Keyframe.of(guessed).parallax_px).mean() > 0.4 > np.isnan(guessed.z_m).mean()
