import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import least_squares

from stereo.geometry import Pose
from stereo.mapping import PoseEstimate
from stereo.mapping.graph import Link, adjust, chain

SIGMA = 0.002


def motion(vector):
    return Pose.from_rotation_vector(vector[:3], vector[3:])


def measured(pose, random):
    return PoseEstimate(motion(random.normal(0, SIGMA, 6)) @ pose, SIGMA**2 * np.eye(6))


def ring(random, count=8):
    truth = [Pose.identity(), *(motion(random.normal(0, 0.4, 6)) for _ in range(count - 1))]
    pairs = [(index, (index + step) % count) for step in (1, 2) for index in range(count)]
    return truth, [Link(a, b, measured(truth[a].inverse() @ truth[b], random)) for a, b in pairs]


@given(st.integers(0, 10**6))
def test_inverting_an_estimate_keeps_distances(seed):
    random = np.random.default_rng(seed)
    pose = motion(random.normal(0, 1, 6))
    noisy, exact = measured(pose, random), PoseEstimate.exact(pose)
    assert noisy.inverse().squared_distance(exact.inverse()) == pytest.approx(noisy.squared_distance(exact), rel=0.05)


def test_a_chain_spreads_as_its_covariance_says():
    random = np.random.default_rng(0)
    a, b, point = motion(random.normal(0, 1, 6)), motion(random.normal(0, 1, 6)), [0.3, -0.2, 1]
    chains = [measured(a, random) @ measured(b, random).inverse() for _ in range(600)]
    expected = chains[0].point_covariance(point)
    spread = np.cov([each.pose.apply(point) for each in chains], rowvar=False)
    assert spread == pytest.approx(expected, abs=0.15 * expected.max())


def test_the_fit_agrees_with_scipy():
    truth, links = ring(np.random.default_rng(1), 5)

    def poses(values):
        return [truth[0], *(motion(row) @ pose for row, pose in zip(values.reshape(-1, 6), truth[1:], strict=True))]

    def errors(values):
        at = poses(values)
        gaps = [at[link.to].inverse() @ at[link.of] @ link.estimate.pose.inverse() for link in links]
        return np.ravel([[gap.rotation_vector, gap.translation] for gap in gaps]) / SIGMA

    reference, found = least_squares(errors, np.zeros(24)), adjust(links, 0)
    for frame, pose in enumerate(poses(reference.x)):
        assert found[frame].pose.matrix == pytest.approx(pose.matrix, abs=SIGMA / 4)
    covariance = np.linalg.inv(reference.jac.T @ reference.jac)[:6, :6]
    assert np.diag(found[1].covariance) == pytest.approx(np.diag(covariance), rel=0.3)


def test_a_false_loop_loses_its_weight_and_loose_ends_follow():
    truth, links = ring(np.random.default_rng(2))
    wrong = PoseEstimate(motion([0, 0, 0, 0.3, 0, 0]) @ truth[2].inverse() @ truth[6], SIGMA**2 * np.eye(6))
    same = PoseEstimate.exact(Pose.identity())
    links += [Link(2, 6, wrong), Link(3, "end", same), Link("apart", "too", same)]
    found = adjust(links, 0)
    assert found.keys() == chain(links, 0).keys() == {*range(8), "end"}
    assert max(np.abs(found[frame].pose.matrix - truth[frame].matrix).max() for frame in range(8)) < 5 * SIGMA
    assert found["end"].pose.matrix == pytest.approx(found[3].pose.matrix)
