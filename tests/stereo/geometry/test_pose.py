import cv2
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from stereo import InputError, Pose
from stereo.geometry.rotations import align_points

vectors = st.tuples(*[st.floats(-3, 3)] * 3)
poses = st.builds(Pose.from_rotation_vector, vectors, vectors)


@given(vectors)
def test_rotation_vectors_mean_what_they_do_in_opencv(vector):
    assert Pose.from_rotation_vector(vector).rotation == pytest.approx(cv2.Rodrigues(np.array(vector))[0], abs=1e-12)


@given(vectors)
@example((0, 0, 0))
@example((0, -np.pi, 0))
@example((np.pi / np.sqrt(2), -np.pi / np.sqrt(2), 1e-9))
def test_a_rotation_survives_its_vector(vector):
    pose = Pose.from_rotation_vector(vector)
    assert Pose.from_rotation_vector(pose.rotation_vector).rotation == pytest.approx(pose.rotation, abs=1e-12)


@given(poses, poses, vectors)
def test_poses_chain_and_invert(c_from_b, b_from_a, point):
    assert (c_from_b @ b_from_a).apply(point) == pytest.approx(c_from_b.apply(b_from_a.apply(point)), abs=1e-12)
    assert (b_from_a.inverse() @ b_from_a).matrix == pytest.approx(np.eye(4), abs=1e-12)


@given(poses)
def test_a_motion_is_recovered_from_coplanar_points(pose):
    points = np.array([[0, 0, 0], [1, 0, 0], [0, 2, 0], [1, 1, 0]], float)
    assert align_points(points, pose.apply(points)) == pytest.approx(pose.matrix, abs=1e-12)


def test_a_rounded_rotation_is_made_exact():
    rotation = Pose(Pose.from_rotation_vector([0.1, 0.2, 0.3]).rotation.round(4), np.zeros((3, 1))).rotation
    assert rotation @ rotation.T == pytest.approx(np.eye(3), abs=1e-14)


@pytest.mark.parametrize("rotation", [np.diag([1, 1, -1]), 2 * np.eye(3), np.full((3, 3), np.nan), np.eye(4)])
def test_what_is_no_rotation_is_refused(rotation):
    with pytest.raises(InputError, match="rotation must"):
        Pose(rotation, np.zeros(3))
