"""The broad shape of a view: its main plane, and a surface without gaps."""

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.geometry.arrays import Floats

_SAMPLES = 3000
_REWEIGHTINGS = 10
_FINEST_PX = 0.1


def fit_plane(parallax_px: NDArray[np.float32]) -> Floats:
    """Fit parallax = plane · (x, y, 1) by least absolute error. Without any depth, the plane lies far away."""
    step = max(round(np.sqrt(parallax_px.size / _SAMPLES)), 1)
    rows, columns = np.nonzero(parallax_px[::step, ::step] > 0)
    if len(rows) < 10:
        return np.array([0.0, 0.0, _FINEST_PX])
    values = parallax_px[rows * step, columns * step].astype(np.float64)
    terms = np.column_stack([columns * step, rows * step, np.ones(len(rows))])
    plane = np.array([0, 0, np.median(values)])
    for _ in range(_REWEIGHTINGS):
        weighted = terms.T / np.maximum(np.abs(terms @ plane - values), _FINEST_PX)
        plane = np.linalg.solve(weighted @ terms + np.diag([1e-3, 1e-3, 0]), weighted @ values)
    return plane


def plane_map(plane: Floats, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Give a plane's parallax at every pixel."""
    by_x, by_y, offset = plane.astype(np.float32)
    return (
        by_x * np.arange(shape[1], dtype=np.float32) + (by_y * np.arange(shape[0], dtype=np.float32) + offset)[:, None]
    )


def fill_surface(parallax_px: NDArray[np.float32], plane: Floats) -> NDArray[np.float32]:
    """Fill gaps with the relief around them, so that a gap in a tilted panel stays in the panel."""
    flat, known = plane_map(plane, parallax_px.shape), parallax_px > 0
    return np.maximum(flat + fill_gaps(parallax_px - flat, known), np.float32(_FINEST_PX))


def fill_gaps(values: NDArray[np.float32], known: NDArray[np.bool_]) -> NDArray[np.float32]:
    """Replace each unknown value by the mean of the nearest known ones, or by 0 if there is none."""
    return np.where(known, values, _spread(np.where(known, values, np.float32(0)), known.astype(np.float32)))


def _spread(sums: NDArray[np.float32], weights: NDArray[np.float32]) -> NDArray[np.float32]:
    if min(sums.shape) <= 2:
        return np.full_like(sums, sums.sum() / max(weights.sum(), 1e-12))
    half_sums, half_weights = (np.asarray(cv2.pyrDown(each), np.float32) for each in (sums, weights))
    # The coarser level counts for little wherever this one has anything to say.
    half = (half_sums + 0.01 * _spread(half_sums, half_weights)) / (half_weights + 0.01)
    return np.asarray(cv2.resize(half, sums.shape[::-1], interpolation=cv2.INTER_LINEAR), np.float32)
