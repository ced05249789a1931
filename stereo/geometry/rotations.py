"""Rotations, in batches of any shape. SciPy has these too, but takes longer to import than a calibration to solve."""

import numpy as np
from numpy.typing import ArrayLike

from stereo.geometry.arrays import Floats


def cross_matrix(vectors: Floats) -> Floats:
    """Give the (..., 3, 3) matrices that take the cross product with (..., 3) vectors."""
    matrices = np.zeros((*vectors.shape, 3))
    matrices[..., [2, 0, 1], [1, 2, 0]] = vectors
    matrices[..., [1, 2, 0], [2, 0, 1]] = -vectors
    return matrices


def rotation_from_vector(vectors: ArrayLike) -> Floats:
    """Turn (..., 3) axes, each as long as its angle in radians, into (..., 3, 3) rotations."""
    vectors = np.asarray(vectors, np.float64)
    half_turns = np.linalg.norm(vectors, axis=-1)[..., None, None] / np.pi
    cross = cross_matrix(vectors)
    return np.eye(3) + np.sinc(half_turns) * cross + 0.5 * np.sinc(half_turns / 2) ** 2 * cross @ cross


def vector_from_rotation(rotation: Floats) -> Floats:
    """Turn one rotation into its axis, as long as its angle in radians."""
    sine_axis = (rotation - rotation.T)[[2, 0, 1], [1, 2, 0]] / 2
    cosine = (np.trace(rotation) - 1) / 2
    angle = np.arctan2(np.linalg.norm(sine_axis), cosine)
    if cosine > 0:
        return sine_axis / np.sinc(angle / np.pi)
    # The sine vanishes at a half turn, where only the symmetric part still holds the axis.
    outer = (rotation + rotation.T) / 2 - cosine * np.eye(3)
    axis = outer[np.argmax(np.diag(outer))]
    return axis * np.copysign(angle / np.linalg.norm(axis), axis @ sine_axis)


def nearest_rotation(matrices: Floats) -> Floats:
    """Find the rotations closest to (..., 3, 3) matrices."""
    left, _, right = np.linalg.svd(matrices)
    left[..., 2] *= np.linalg.det(left @ right)[..., None]
    return left @ right


def rigid_matrix(rotations: Floats, translations: ArrayLike) -> Floats:
    """Join (..., 3, 3) rotations and (..., 3) translations into (..., 4, 4) rigid motions."""
    matrices = np.zeros((*rotations.shape[:-2], 4, 4))
    matrices[..., :3, :3], matrices[..., :3, 3], matrices[..., 3, 3] = rotations, translations, 1.0
    return matrices


def align_points(source: Floats, target: Floats, weights: Floats | None = None) -> Floats:
    """Find the (4, 4) rigid motion that takes (N, 3) `source` points closest to `target`."""
    shares = np.full(len(source), 1 / len(source)) if weights is None else weights / weights.sum()
    source_centre, target_centre = shares @ source, shares @ target
    rotation = nearest_rotation((target - target_centre).T * shares @ (source - source_centre))
    return rigid_matrix(rotation, target_centre - rotation @ source_centre)
