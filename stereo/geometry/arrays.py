"""Checks for the arrays that geometry takes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stereo.support.errors import InputError

Floats = NDArray[np.float64]


def frozen_array(values: ArrayLike, shape: tuple[int, ...], name: str) -> Floats:
    """Make a read-only copy of finite values. A vector may come as a row or a column, as OpenCV's do."""
    array = np.array(values, np.float64, order="C")
    if len(shape) == 1 and array.squeeze().shape == shape:
        array = array.reshape(shape)
    if array.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, but holds NaN or infinity.")
    array.flags.writeable = False
    return array


def as_vectors(values: ArrayLike, length: int, name: str) -> Floats:
    """View values as (..., length) float64."""
    array = np.asarray(values, np.float64)
    if array.shape[-1:] != (length,):
        raise InputError(f"{name} must have shape (..., {length}), not {array.shape}.")
    return array


def is_mask(outline: NDArray[Any], image_size: tuple[int, int], name: str) -> bool:
    """Tell a mask of a whole image from a polygon, and refuse what is neither."""
    if outline.shape == image_size[::-1]:
        return True
    if outline.ndim == 2 and outline.shape[1] == 2 and np.isfinite(outline).all():
        return False
    raise InputError(
        f"{name} must be a mask of shape {image_size[::-1]} or a polygon of finite (N, 2) points, "
        f"but one has the shape {outline.shape}."
    )


def edges_to_centres(edges: ArrayLike) -> Floats:
    """Convert box coordinates to those of the geometry, where pixel centres lie at integers."""
    return np.asarray(edges, np.float64) - 0.5


def centres_to_edges(centres: ArrayLike) -> Floats:
    """The inverse of `edges_to_centres`."""
    return np.asarray(centres, np.float64) + 0.5
