"""Poses with their uncertainty."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from stereo.geometry import Pose
from stereo.geometry.arrays import Floats, frozen_array
from stereo.geometry.rotations import cross_matrix
from stereo.support.errors import InputError

# The squared distance at which two estimates can't be of one pose: ten standard deviations. That is generous, since a
# covariance leaves out errors of calibration, and a mistaken place is hundreds away.
_CONTRADICTION = 100.0


@dataclass(frozen=True, eq=False)
class PoseEstimate:
    """A pose `b_from_a`, and how well it is known.

    Attributes:
        covariance: (6, 6), of a small turn in radians and then a shift in metres, both applied after it, in frame b.
    """

    pose: Pose
    covariance: Floats

    def __post_init__(self) -> None:
        object.__setattr__(self, "covariance", frozen_array(self.covariance, (6, 6), "covariance"))

    @classmethod
    def exact(cls, pose: Pose) -> Self:
        return cls(pose, np.zeros((6, 6)))

    @classmethod
    def within(cls, pose: Pose, sigma_m: float, sigma_rad: float) -> "PoseEstimate":
        """A pose whose frame a has its origin and its axes known to these standard deviations."""
        if not (sigma_m > 0 and sigma_rad > 0):
            raise InputError(f"A pose's standard deviations must be above 0, not {sigma_m} m and {sigma_rad} rad.")
        return cls.exact(pose) @ cls(Pose.identity(), np.diag(np.repeat([sigma_rad, sigma_m], 3) ** 2))

    def __matmul__(self, other: "PoseEstimate") -> "PoseEstimate":
        """Chain two estimates whose errors are independent."""
        carry = adjoint(self.pose.matrix)
        return PoseEstimate(self.pose @ other.pose, self.covariance + carry @ other.covariance @ carry.T)

    def inverse(self) -> "PoseEstimate":
        pose = self.pose.inverse()
        carry = adjoint(pose.matrix)
        return PoseEstimate(pose, carry @ self.covariance @ carry.T)

    def point_covariance(self, points: ArrayLike) -> Floats:
        """Give the (..., 3, 3) covariance that the pose adds to (..., 3) points of frame a, once they are in b."""
        by_turn = -cross_matrix(self.pose.apply(points))
        jacobian = np.concatenate([by_turn, np.broadcast_to(np.eye(3), by_turn.shape)], axis=-1)
        return jacobian @ self.covariance @ jacobian.swapaxes(-1, -2)

    def squared_distance(self, other: "PoseEstimate") -> float:
        """Give the squared Mahalanobis distance to another estimate of the same pose. Its mean is 6."""
        gap = self.pose @ other.pose.inverse()
        error = np.concatenate([gap.rotation_vector, gap.translation])
        return float(error @ np.linalg.solve(self.covariance + other.covariance + 1e-18 * np.eye(6), error))

    def contradicts(self, other: "PoseEstimate") -> bool:
        return self.squared_distance(other) > _CONTRADICTION


def adjoint(b_from_a: Floats) -> Floats:
    """Give the (..., 6, 6) matrices that carry a small motion from frame a to frame b, for (..., 4, 4) poses."""
    rotation = b_from_a[..., :3, :3]
    carry = np.zeros((*b_from_a.shape[:-2], 6, 6))
    carry[..., :3, :3] = carry[..., 3:, 3:] = rotation
    carry[..., 3:, :3] = cross_matrix(b_from_a[..., :3, 3]) @ rotation
    return carry
