import json

import numpy as np
import pytest
from typer.testing import CliRunner

from stereo import simulation
from stereo.capture import Recorder, load_poses
from stereo.cli import app
from stereo.geometry import Pose
from stereo.mapping import SUPPLIED, Tracker, scan


def at(x, y=0.0):
    """`first_from_rig`."""
    return Pose(np.eye(3), [x, y, 0])


def off_m(estimate, truth):
    return np.linalg.norm(estimate.pose.apply([0, 0, 0.6]) - truth.apply([0, 0, 0.6]))


@pytest.fixture
def walk(estimator):
    def walk(scene, poses):
        return list(simulation.SimulatedSource(estimator.rig, [scene.moved(pose.inverse()) for pose in poses]))

    return walk


def test_depth_is_measured_only_when_the_rig_has_moved_far(estimator, walk, wall):
    poses, tracker = [at(0), at(0), at(0.004), at(0.012), at(0.3), at(0.304), at(0.002)], Tracker()
    placed = [tracker(estimator.rectify(frames)) for frames in walk(wall, poses)]
    assert [each.still for each in placed] == [False, True, False, False, False, False, False]
    assert [each.keyframe is not None for each in placed] == [True, False, False, False, True, False, True]
    assert placed[-1].links[0].to == 0
    for each, pose in zip(placed, poses, strict=True):
        assert off_m(each.first_from_rig, pose) < 0.001
        assert each.to_origin([0, 0, 0.6]) == pytest.approx(pose.apply([0, 0, 0.6]), abs=0.001)


def test_a_lost_rig_says_so_and_finds_its_way_back(estimator, walk, wall):
    tracker = Tracker()
    _, lost, beside, back = (
        tracker(estimator.rectify(frames)) for frames in walk(wall, [at(0), at(0.6, 0.6), at(0.55, 0.6), at(0.05)])
    )
    assert lost.first_from_rig is None and "different things" in lost.refusal
    assert beside.origin == lost.origin == 1 and off_m(beside.origin_from_rig, at(-0.05)) < 0.001
    assert back.refusal is None and off_m(back.first_from_rig, at(0.05)) < 0.001


@pytest.mark.parametrize("scene", ["blank_wall", "repeating_wall"])
def test_only_an_anchor_places_a_view_that_could_be_anywhere(estimator, walk, request, scene):
    poses = [at(0), at(0.205, 0.003)]
    views = [estimator.rectify(frames) for frames in walk(request.getfixturevalue(scene), poses)]
    tracker = Tracker()
    last = [tracker(view) for view in views][-1]
    assert last.first_from_rig is None
    tracker = Tracker()
    last = [tracker(view, anchors={SUPPLIED: at(5) @ pose}) for view, pose in zip(views, poses, strict=True)][-1]
    assert off_m(last.first_from_rig, poses[1]) < 0.001


def test_a_scan_joins_what_was_lost_and_fuses_one_surface(estimator, walk, wall):
    poses = [at(0), at(0.6), at(0.3), at(0.3, 0.2), at(0, 0.2)]
    found = scan(walk(wall, poses), estimator)
    assert not found.lost
    assert max(map(off_m, found.first_from_rig.values(), poses)) < 0.002
    points = wall.rig_from_scene.inverse().apply(found.to_cloud(0.005).points_in_rig)
    assert np.percentile(np.abs(points[:, 2]), 99) < 0.004
    assert np.ptp(points[:, 0]) > 1
    assert len(points) < 2.5 * np.prod(np.ptp(points[:, :2], axis=0)) / 0.005**2


def test_the_command_writes_poses_that_a_recording_takes(estimator, walk, wall, tmp_path):
    poses = [at(0), at(0.15), at(-0.6, -0.6)]
    with Recorder(tmp_path / "walk") as recorder:
        for frames in walk(wall, poses):
            recorder.write(frames)
    estimator.rig.save(tmp_path / "rig.json")
    words = ["scan", f"{tmp_path}/walk", "--rig", f"{tmp_path}/rig.json", "-o", f"{tmp_path}/out", "--json"]
    result = json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)
    written = load_poses(tmp_path / "out" / "poses.json")
    assert list(written) == ["000000", "000001"] and list(result["lost"]) == ["000002"]
    assert written["000000"].matrix == pytest.approx(np.eye(4))
    assert written["000001"].translation == pytest.approx([0.15, 0, 0], abs=0.002)
    assert f"element vertex {result['points']}".encode() in (tmp_path / "out" / "cloud.ply").read_bytes()
    assert CliRunner().invoke(app, words).exit_code != 0
