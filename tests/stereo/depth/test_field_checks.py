from dataclasses import replace
from datetime import UTC, datetime

import cv2
import numpy as np
import pytest

import stereo
from stereo.depth import Rectifier, check_drift, check_length, check_tag
from stereo.geometry import ScaleCheck


def turned(rig, turn_deg, name="right"):
    pose = stereo.Pose.from_rotation_vector(np.radians(turn_deg)) @ rig[name].camera_from_rig
    return stereo.Rig({**rig, name: replace(rig[name], camera_from_rig=pose)})


def test_an_undisturbed_rig_is_ok(rig, frames):
    drift = check_drift(Rectifier(rig)({"left": frames["left"], "right": frames["right"] // 2}))
    assert (drift.status, drift.corrected_rig) == ("ok", None)


@pytest.mark.parametrize("turn_deg", [(0.1, 0, 0), (-0.2, 0, 0), (0, 0, 0.1), (2, 0, -1)])
def test_a_turn_is_caught_and_corrected(rig, plane, shoot, turn_deg):
    moved = turned(rig, turn_deg)
    drift = check_drift(Rectifier(rig)(shoot(moved, plane())))
    assert drift.status == "drifted"
    np.testing.assert_allclose(np.degrees([drift.pitch_rad, drift.roll_rad]), turn_deg[::2], atol=0.03)
    left_over = drift.corrected_rig["right"].camera_from_rig @ moved["right"].camera_from_rig.inverse()
    assert np.degrees(np.abs(left_over.rotation_vector)).max() < 0.03
    assert drift.corrected_rig.baseline_m() == pytest.approx(rig.baseline_m())


def test_the_turned_camera_of_three_is_named_whatever_the_layout(camera_at, plane, shoot):
    places_m = {"middle": (0, 0, 0), "side": (-0.1, 0, 0), "top": (0, -0.1, 0)}
    rig = stereo.Rig({name: camera_at(place) for name, place in places_m.items()})
    for name, turn_deg in [("side", (0.2, 0, 0.3)), ("top", (0, 0.2, 0.3))]:
        frames = shoot(turned(rig, turn_deg, name), plane())
        drift = check_drift(Rectifier(rig)(frames))
        assert (drift.status, drift.camera) == ("drifted", name)
        np.testing.assert_allclose(np.degrees([drift.pitch_rad, drift.roll_rad]), [0.2, 0.3], atol=0.04)


def test_the_check_gives_the_scenes_distance(rig, frames):
    assert check_drift(Rectifier(rig)(frames)).distance_m == pytest.approx(1, abs=0.05)


def test_a_corrected_rig_forgets_its_scale_check(rig, frames):
    checked = replace(turned(rig, (0.3, 0, 0)), scale_check=ScaleCheck(datetime.now(UTC), 0.1, 0.1))
    assert check_drift(Rectifier(checked)(frames)).corrected_rig.scale_check is None


def refocused(rig, factor):
    return stereo.Rig(
        {**rig, "right": replace(rig["right"], matrix=rig["right"].matrix @ np.diag([factor, factor, 1]))}
    )


def with_lens(rig, distortion):
    return stereo.Rig({**rig, "right": replace(rig["right"], distortion=distortion)})


@pytest.mark.parametrize(
    ("status", "words", "other_rig"),
    [
        ("refocused", "2.0% larger", lambda rig: refocused(rig, 1 / 1.02)),
        ("refocused", "0.6% smaller", lambda rig: refocused(turned(rig, (0.3, 0, 0)), 1.006)),
        ("mismatched", "own rig file", lambda rig: turned(rig, (0.5, 2, 0))),
        ("mismatched", "own rig file", lambda rig: with_lens(turned(rig, (1, -1, 0.5)), [0.2])),
    ],
)
def test_a_rig_that_no_turn_would_mend_gets_no_correction(rig, frames, status, words, other_rig):
    drift = check_drift(Rectifier(other_rig(rig))(frames))
    assert (drift.status, drift.unfit, drift.corrected_rig) == (status, True, None)
    assert words in drift.reason


@pytest.mark.parametrize(
    ("status", "words", "mix_up"),
    [
        ("swapped", "cables", lambda left, right: (right, left)),
        ("mirrored", "or of 'right' is mirrored left to right", lambda left, right: (left, right[:, ::-1])),
        ("mirrored", "or of 'right' is upside down", lambda left, right: (left[::-1, ::-1], right)),
        ("mirrored", "are mirrored left to right.", lambda left, right: (left[:, ::-1], right[:, ::-1])),
        ("mirrored", "left to right, and swapped", lambda left, right: (right[:, ::-1], left[:, ::-1])),
    ],
)
def test_images_that_are_mixed_up_are_named_so(rig, frames, status, words, mix_up):
    images = map(np.ascontiguousarray, mix_up(frames["left"], frames["right"]))
    drift = check_drift(Rectifier(rig)(dict(zip(rig, images, strict=True))))
    assert (drift.status, drift.corrected_rig) == (status, None)
    assert words in drift.reason


@pytest.mark.parametrize("place_m", [(0.1, 0, 0), (-0.1, 0, 0), (0, 0.1, 0)])
def test_a_swap_shows_even_where_the_rows_still_line_up(camera_at, plane, shoot, place_m):
    rig = stereo.Rig({"a": camera_at(), "b": camera_at(place_m)})
    frames = shoot(rig, plane())
    assert check_drift(Rectifier(rig)(frames)).status == "ok"
    assert check_drift(Rectifier(rig)({"a": frames["b"], "b": frames["a"]})).status == "swapped"


def test_a_knock_far_beyond_the_usual_search_is_seen(rig, frames):
    assert check_drift(Rectifier(turned(rig, (9, 0, 3)))(frames)).unfit


@pytest.mark.parametrize("period", [13, 24, 50])
def test_a_repeating_pattern_raises_no_alarm(camera_at, texture, photograph, period):
    rig = stereo.Rig({"left": camera_at(distortion=()), "right": camera_at((0.1, 0, 0), distortion=())})
    wall = np.tile(texture((period, period)), (20, 30))
    frames = {"left": photograph(wall[:240, :320], 0), "right": photograph(wall[:240, 31:351], 1)}
    assert not check_drift([Rectifier(rig)(frames)] * 8).unfit


@pytest.mark.parametrize("noise", [0, 3])
def test_a_blank_wall_is_unknown(rig, photograph, noise):
    blank = {name: photograph(np.full((360, 480), 120.0), seed, noise) for seed, name in enumerate(rig)}
    drift = check_drift(Rectifier(rig)(blank))
    assert (drift.status, drift.corrected_rig) == ("unknown", None)


def scaled(rig, factor):
    pose = rig["right"].camera_from_rig
    return stereo.Rig(
        {**rig, "right": replace(rig["right"], camera_from_rig=stereo.Pose(pose.rotation, factor * pose.translation))}
    )


def test_a_known_length_catches_a_board_printed_at_96_percent(rig):
    ends_m = np.array([[-0.1, 0, 1], [0.2, 0, 1]])
    ends = {name: camera.project(camera.camera_from_rig.apply(ends_m)) for name, camera in rig.items()}
    good, bad = (check_length(each, ends, 0.3) for each in (rig, scaled(rig, 1 / 0.96)))
    assert (good.ok, bad.ok) == (True, False)
    assert bad.error == pytest.approx(1 / 0.96 - 1)
    assert good.checked_rig.scale_check.measured_m == pytest.approx(0.3)
    with pytest.raises(stereo.InputError, match="same order"):
        check_length(rig, {"left": ends["left"], "right": ends["right"][::-1]}, 0.3)


def test_a_tag_shows_the_yaw_that_a_scene_hides(rig, frames, plane, shoot):
    (wall,) = plane().surfaces
    marker = cv2.aruco.generateImageMarker(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50), 7, 72)
    texture = wall.texture.copy()
    texture[550:646, 550:646, :3] = 0.1 + 0.7 * np.pad(marker / 255, 12, constant_values=1)[..., None]
    tagged = shoot(rig, replace(plane(), surfaces=(replace(wall, texture=texture),), rays_per_side=3))
    side_m, yawed = 72 * wall.texel_m, turned(rig, (0, 0.15, 0))
    assert abs(check_tag(rig, [tagged], side_m).error) < 0.003
    assert check_drift(Rectifier(yawed)(tagged)).status == "ok"
    assert not check_tag(yawed, [tagged], side_m).ok
    assert check_tag(rig, [frames], side_m) is None


def test_features_are_tracked_across_three_unrectifiable_views(camera_at, plane, shoot):
    rig = stereo.Rig(
        {"a": camera_at(), "b": camera_at((0.02, 0, 0.15), (0, 0, 90)), "c": camera_at((0.3, 0, 0), (0, -15, 0))}
    )
    tracks = stereo.depth.match_features(rig, shoot(rig, plane()), features=600)
    off_plane_m = plane().rig_from_scene.inverse().apply(tracks.triangulation.points_in_rig)[:, 2]
    in_all = np.isfinite(list(tracks.pixels.values())).all(axis=(0, 2))
    assert in_all.sum() > 50
    assert np.abs(off_plane_m[in_all]).max() < 0.02
    sigmas = np.abs(off_plane_m) / np.sqrt(np.trace(tracks.triangulation.covariance, axis1=1, axis2=2))
    assert np.mean(sigmas < 3) > 0.95
    blank = dict.fromkeys(rig, np.zeros((240, 320), np.uint8))
    assert stereo.depth.match_features(rig, blank).triangulation.points_in_rig.shape == (0, 3)


def test_the_interval_of_a_length_holds_the_truth_in_95_of_100(rig):
    ends_m, random = np.array([[-0.1, 0, 0.9], [0.2, 0.1, 1.3]]), np.random.default_rng(0)
    ends = {name: camera.project(camera.camera_from_rig.apply(ends_m)) for name, camera in rig.items()}
    picks = ({name: pixels + random.normal(0, 0.5, (2, 2)) for name, pixels in ends.items()} for _ in range(400))
    found = [stereo.measure_length(rig, pick) for pick in picks]
    assert 0.92 < np.mean([abs(one.length_m - 0.26**0.5) < one.interval_m for one in found]) < 0.98
