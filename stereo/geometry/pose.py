"""Rigid motions."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from stereo.geometry.arrays import Floats, as_vectors, frozen_array
from stereo.geometry.rotations import nearest_rotation, rotation_from_vector, vector_from_rotation
from stereo.support.errors import InputError

# Other tools' files print rotations to as few as four digits.
_ROUNDED_ROTATION = 1e-3


@dataclass(frozen=True, eq=False)
class Pose:
    """A rigid motion, named `b_from_a`: it takes points in frame a to frame b.

    Attributes:
        rotation: (3, 3).
        translation: (3,) metres: a's origin, seen in b.
    """

    rotation: Floats
    translation: Floats

    def __post_init__(self) -> None:
        rotation = frozen_array(self.rotation, (3, 3), "rotation")
        distortion = np.abs(rotation.T @ rotation - np.eye(3)).max()
        if distortion > _ROUNDED_ROTATION or np.linalg.det(rotation) < 0:
            raise InputError(f"rotation must be orthonormal with determinant 1, but is {rotation.tolist()}.")
        if distortion > 1e-12:
            rotation = frozen_array(nearest_rotation(rotation), (3, 3), "rotation")
        object.__setattr__(self, "rotation", rotation)
        object.__setattr__(self, "translation", frozen_array(self.translation, (3,), "translation"))

    @classmethod
    def identity(cls) -> Self:
        return cls(np.eye(3), np.zeros(3))

    @classmethod
    def from_rotation_vector(cls, rotation_vector: ArrayLike, translation: ArrayLike = (0.0, 0.0, 0.0)) -> Self:
        """Build a pose from an axis as long as its angle in radians, which OpenCV calls `rvec`."""
        rotation = rotation_from_vector(frozen_array(rotation_vector, (3,), "rotation_vector"))
        return cls(rotation, np.asarray(translation))

    @classmethod
    def from_matrix(cls, matrix: ArrayLike) -> Self:
        """Build a pose from a (4, 4) homogeneous matrix."""
        matrix = frozen_array(matrix, (4, 4), "A pose's matrix")
        return cls(matrix[:3, :3], matrix[:3, 3])

    @property
    def matrix(self) -> Floats:
        """(4, 4), for homogeneous points."""
        return np.vstack([np.column_stack([self.rotation, self.translation]), [0.0, 0.0, 0.0, 1.0]])

    @property
    def rotation_vector(self) -> Floats:
        """(3,): the axis, as long as the angle in radians."""
        return vector_from_rotation(self.rotation)

    def inverse(self) -> "Pose":
        return Pose(self.rotation.T, -self.rotation.T @ self.translation)

    def apply(self, points: ArrayLike) -> Floats:
        """Move (..., 3) points from frame a to frame b."""
        return as_vectors(points, 3, "points") @ self.rotation.T + self.translation

    def __matmul__(self, other: "Pose") -> "Pose":
        """Chain motions: `c_from_a = c_from_b @ b_from_a`."""
        return Pose(self.rotation @ other.rotation, self.apply(other.translation))
