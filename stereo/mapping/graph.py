"""Many poses, fitted together to all the measurements between them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import bsr_array
from scipy.sparse.linalg import splu

from stereo.geometry import Pose
from stereo.geometry.rotations import rigid_matrix, rotation_from_vector, vector_from_rotation
from stereo.mapping.estimates import PoseEstimate, adjoint

_MOST_STEPS = 30
_SETTLED = 0.01  # in variances, as for the bundle solver
# The squared error at which a link counts half: five standard deviations.
_CAUCHY_WIDTH = 25.0
_LEAST_VARIANCE = 1e-14
_NODES_AT_ONCE = 32


@dataclass(frozen=True, eq=False)
class Link:
    """A measured pose between two frames, which are views or anchors."""

    to: Hashable
    of: Hashable
    estimate: PoseEstimate
    """`to_from_of`"""


def chain(links: Iterable[Link], origin: Hashable) -> dict[Hashable, PoseEstimate]:
    """Give `origin_from_frame` for each frame that the links reach, along the fewest of them."""
    around = defaultdict(list)
    for link in links:
        around[link.to].append(link)
        around[link.of].append(link)
    placed, waiting = {origin: PoseEstimate.exact(Pose.identity())}, [origin]
    for frame in waiting:
        for link in around[frame]:
            other = link.of if link.to == frame else link.to
            if other not in placed:
                placed[other] = placed[frame] @ (link.estimate if link.to == frame else link.estimate.inverse())
                waiting.append(other)
    return placed


def adjust(links: Sequence[Link], origin: Hashable) -> dict[Hashable, PoseEstimate]:
    """Give the `origin_from_frame` that fit all the links best. A link that the rest contradict loses its weight."""
    placed = chain(links, origin)
    links = [link for link in links if link.to in placed]
    if len(links) < len(placed):
        return placed
    # A frame with one link can't disagree with anything. Most of a video's frames are such.
    counts: dict[Hashable, int] = defaultdict(int, {origin: 2})
    for link in links:
        counts[link.to] += 1
        counts[link.of] += 1
    core = [link for link in links if min(counts[link.to], counts[link.of]) > 1]
    fitted = _solve(core, {frame: estimate.pose for frame, estimate in placed.items() if counts[frame] > 1})
    for link in links:
        if counts[link.of] == 1:
            fitted[link.of] = fitted[link.to] @ link.estimate
        elif counts[link.to] == 1:
            fitted[link.to] = fitted[link.of] @ link.estimate.inverse()
    return fitted


def _solve(links: Sequence[Link], start: Mapping[Hashable, Pose]) -> dict[Hashable, PoseEstimate]:
    """Gauss-Newton, with the first frame held still."""
    numbers = {frame: number for number, frame in enumerate(start)}
    ends = np.array([(numbers[link.to], numbers[link.of]) for link in links])
    poses = np.array([pose.matrix for pose in start.values()])
    undo = np.array([link.estimate.pose.inverse().matrix for link in links])
    covariances = np.array([link.estimate.covariance for link in links]) + _LEAST_VARIANCE * np.eye(6)
    whiten = np.linalg.inv(np.linalg.cholesky(covariances))
    for step_number in range(_MOST_STEPS):
        back = np.linalg.inv(poses[ends[:, 0]])
        gaps = back @ poses[ends[:, 1]] @ undo
        errors = np.array([np.append(vector_from_rotation(gap[:3, :3]), gap[:3, 3]) for gap in gaps])
        errors = (whiten @ errors[..., None])[..., 0]
        squared = (errors**2).sum(axis=1)
        # Where all the links disagree, the calibration is at fault, and none is an outlier.
        looseness = max(float(np.median(squared)) / 6, 1.0)
        # The start satisfies some links exactly, so the first step must hear the others too.
        weights = 1 / np.sqrt(1 + squared / (_CAUCHY_WIDTH * looseness)) if step_number else np.ones(len(links))
        block = weights[:, None, None] * whiten @ adjoint(back)
        blocks = np.stack([-block, block], axis=1).reshape(-1, 6, 6)
        shape = (6 * len(links), 6 * len(poses))
        jacobian = bsr_array((blocks, ends.ravel(), 2 * np.arange(len(links) + 1)), shape).tocsc()[:, 6:]
        factors, gradient = splu((jacobian.T @ jacobian).tocsc()), jacobian.T @ (weights[:, None] * errors).ravel()
        step = -factors.solve(gradient).reshape(-1, 6)
        poses[1:] = rigid_matrix(rotation_from_vector(step[:, :3]), step[:, 3:]) @ poses[1:]
        if step_number and -gradient @ step.ravel() < _SETTLED * looseness:
            break

    own = [np.zeros((6, 6))]
    for first in range(0, len(gradient), 6 * _NODES_AT_ONCE):
        columns = factors.solve(np.eye(len(gradient), min(6 * _NODES_AT_ONCE, len(gradient) - first), -first))
        own += [looseness * columns[first + at : first + at + 6, at : at + 6] for at in range(0, columns.shape[1], 6)]
    return {frame: PoseEstimate(Pose.from_matrix(poses[number]), own[number]) for frame, number in numbers.items()}
