import numpy as np
import pytest

from stereo import DepthEstimator, Rig, simulation
from stereo.geometry import Camera, Pose
from stereo.mapping import Keyframe, PoseEstimate, register


def gap_m(found, truth, at=(0, 0, 0.6)):
    return np.linalg.norm(found.apply(at) - truth.apply(at))


@pytest.mark.parametrize("seed", [1, 2])
def test_a_cabinet_is_registered_under_another_lamp(estimator, photograph, seed):
    first = simulation.cabinet_scene(seed, distance_m=0.6)
    later = simulation.cabinet_scene(seed, distance_m=0.6, revisit=simulation.Revisit(new_readings=True))
    found = register(estimator.rectify(photograph(later, 1)), estimator(photograph(first)))
    truth = first.rig_from_scene @ later.rig_from_scene.inverse()
    assert gap_m(found.reference_from_view, truth) < 0.001
    assert found.estimate.squared_distance(PoseEstimate.exact(truth)) < 40
    assert np.sqrt(np.trace(found.estimate.point_covariance([0, 0, 0.6]))) < 0.002


def test_a_floor_is_registered_from_its_other_side(estimator, photograph, wall):
    poses = [simulation.facing_pose((0, 0, 0.6), 0.6, 0, roll) for roll in (0, 1.5)]
    views = [wall.moved(pose @ wall.rig_from_scene.inverse()) for pose in poses]
    found = register(*(estimator.rectify(photograph(view, seed)) for seed, view in enumerate(views)))
    assert gap_m(found.reference_from_view, poses[1] @ poses[0].inverse()) < 0.001


@pytest.mark.parametrize("second_at_m", [(-0.08, 0, 0), (0, 0.08, 0)])
def test_any_arrangement_of_cameras_and_sixteen_bits(wall, second_at_m):
    matrix = [[500, 0, 240], [0, 500, 180], [0, 0, 1]]
    poses = {"a": Pose.identity(), "b": Pose(np.eye(3), second_at_m).inverse()}
    rig = Rig({name: Camera((480, 360), matrix, camera_from_rig=pose) for name, pose in poses.items()})
    motion, estimator = Pose.from_rotation_vector([0.05, -0.1, 0.1], [0.05, 0, 0.03]), DepthEstimator(rig)
    first, later = (
        {name: image.astype(np.uint16) * 16 for name, image in frames.items()}
        for frames in simulation.SimulatedSource(rig, [wall, wall.moved(motion)])
    )
    assert gap_m(register(estimator(first), estimator.rectify(later)).reference_from_view, motion) < 0.0005


def test_another_cabinet_gets_no_pose(estimator, photograph):
    views = [Keyframe.of(estimator(photograph(simulation.cabinet_scene(seed, distance_m=0.6)))) for seed in range(3, 6)]
    for own, other in [(0, 1), (1, 2), (2, 0)]:
        found = register(views[own], views[other])
        assert not found and found.reference_from_view is None and "different things" in found.refusal


def test_a_scene_that_repeats_needs_a_hint(estimator, photograph, repeating_wall):
    motion = Pose(np.eye(3), [0.17, 0.01, 0])
    first, later = estimator(photograph(repeating_wall)), estimator(photograph(repeating_wall.moved(motion), 1))
    found = register(first, later)
    assert not found and found.ambiguous
    hint = PoseEstimate.within(Pose(np.eye(3), [0.175, 0.005, 0]), 0.005, 0.005)
    assert gap_m(register(first, later, near=hint).reference_from_view, motion) < 0.001


def test_a_blank_or_black_view_gets_no_pose(estimator, photograph, wall, blank_wall):
    black = {name: np.zeros((360, 480), np.uint8) for name in estimator.rig}
    for frames in (photograph(blank_wall), black):
        assert "too little texture" in register(estimator(frames), estimator(photograph(wall))).refusal
