"""Images that show nearly the same thing: copies, resized or brightened copies, and neighbouring frames."""

import functools
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.data.dataset import Sample
from stereo.support.errors import InputError
from stereo.support.progress import progress

MIN_CORRELATION = 0.95
_SIDE = 24
_BLOCK = 512


@functools.lru_cache(maxsize=50_000)
def _signature(path: Path, large: bool, _modified_ns: int) -> NDArray[np.float32]:
    """A thumbnail's detail at unit length. Shading is removed, or all plain surfaces under one lamp would match."""
    flags = cv2.IMREAD_ANYDEPTH | (cv2.IMREAD_REDUCED_GRAYSCALE_4 if large else cv2.IMREAD_GRAYSCALE)
    grey = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    if grey is None:
        raise InputError(f"{path} is damaged, cut short or not an image. Copy it again, or remove it.")
    thumbnail = cv2.resize(grey.astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    detail = (thumbnail - cv2.blur(thumbnail, (3, 3))).ravel()
    return np.asarray(detail / max(float(np.linalg.norm(detail)), 1.0), np.float32)


def signatures(samples: Sequence[Sample]) -> NDArray[np.float32]:
    rows = [
        _signature(sample.path, min(sample.size) >= 16 * _SIDE, sample.path.stat().st_mtime_ns)
        for sample in progress(samples, "Comparing images")
    ]
    return np.array(rows, np.float32).reshape(-1, _SIDE**2)


def likest(first: Sequence[Sample], second: Sequence[Sample]) -> NDArray[np.intp]:
    """For each of `first`, the index of its nearest duplicate in `second`, or -1 if there is none."""
    found = np.full(len(first), -1)
    rows, columns = signatures(first), signatures(second)
    for start in range(0, len(first) if second else 0, _BLOCK):
        likeness = rows[start : start + _BLOCK] @ columns.T
        found[start : start + _BLOCK] = np.where(likeness.max(axis=1) >= MIN_CORRELATION, likeness.argmax(axis=1), -1)
    return found


def join_clusters(clusters: NDArray[np.intp], members: NDArray[np.intp] | list[int]) -> None:
    """Give one number to all clusters that these members are in."""
    joined = clusters[members]
    if joined.min() < joined.max():
        clusters[np.isin(clusters, joined)] = joined.min()


def duplicate_clusters(samples: Sequence[Sample]) -> NDArray[np.intp]:
    """A number for each sample, shared by those that a chain of near-duplicates joins."""
    rows, clusters = signatures(samples), np.arange(len(samples))
    for start in range(0, len(samples), _BLOCK):
        alike = rows[start : start + _BLOCK] @ rows[start:].T >= MIN_CORRELATION
        for row in alike[alike.sum(axis=1) > 1]:
            join_clusters(clusters, start + np.flatnonzero(row))
    return clusters
