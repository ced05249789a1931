"""Images that show nearly the same thing: copies, even if resized, brightened or mirrored, and neighbouring frames."""

import functools
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.data.dataset import Sample
from stereo.formats.images import read_image
from stereo.support.progress import progress

MIN_CORRELATION = 0.95
_SIDE = 24
_BLOCK = 512

Signatures = NDArray[np.float32]
"""(N, _SIDE, _SIDE)."""


@functools.lru_cache(maxsize=50_000)
def _signature(path: Path, large: bool, _modified_ns: int) -> NDArray[np.float32]:
    """A thumbnail's detail at unit length. Shading is removed, or all plain surfaces under one lamp would match."""
    flags = cv2.IMREAD_ANYDEPTH | (cv2.IMREAD_REDUCED_GRAYSCALE_4 if large else cv2.IMREAD_GRAYSCALE)
    grey = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    if grey is None:
        grey = read_image(path, upright=True, grey=True)
    thumbnail = cv2.resize(grey.astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    detail = (thumbnail - cv2.blur(thumbnail, (3, 3))).ravel()
    return np.asarray(detail / max(float(np.linalg.norm(detail)), 1.0), np.float32)


def signatures(samples: Sequence[Sample]) -> Signatures:
    rows = [
        _signature(sample.path, min(sample.size) >= 16 * _SIDE, sample.path.stat().st_mtime_ns)
        for sample in progress(samples, "Comparing images")
    ]
    return np.array(rows, np.float32).reshape(-1, _SIDE, _SIDE)


def _likeness(first: Signatures, second: Signatures, mirrors: bool) -> NDArray[np.float32]:
    """The (N, M) correlations; with `mirrors`, the best among a square's eight mirror images and quarter turns."""
    if not mirrors:
        return first.reshape(len(first), -1) @ second.reshape(len(second), -1).T
    views = [np.rot90(each, turns, (1, 2)) for each in (first, first.mT) for turns in range(4)]
    return functools.reduce(np.maximum, (_likeness(view, second, False) for view in views))


def nearest_duplicates(first: Sequence[Sample], second: Sequence[Sample]) -> NDArray[np.intp]:
    """For each of `first`, the index of its nearest duplicate in `second`, or -1 if there is none."""
    found = np.full(len(first), -1)
    rows, columns = signatures(first), signatures(second)
    for start in range(0, len(first) if second else 0, _BLOCK):
        likeness = _likeness(rows[start : start + _BLOCK], columns, mirrors=True)
        found[start : start + _BLOCK] = np.where(likeness.max(axis=1) >= MIN_CORRELATION, likeness.argmax(axis=1), -1)
    return found


def related_clusters(samples: Sequence[Sample], *, mirrors: bool = True) -> NDArray[np.intp]:
    """A number for each sample, shared by those that a chain of near-duplicates and common groups joins."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    firsts: dict[str, int] = {}
    clusters = np.array(
        [at if each.group is None else firsts.setdefault(each.group, at) for at, each in enumerate(samples)]
    )
    rows = signatures(samples)
    # A block at a time, since a long video's frames can all be alike.
    for start in range(0, len(samples), _BLOCK):
        alike = _likeness(rows[start : start + _BLOCK], rows[start:], mirrors) >= MIN_CORRELATION
        ends = tuple(clusters[start + each] for each in np.nonzero(alike))
        links = coo_array((np.ones(len(ends[0]), bool), ends), shape=(len(samples),) * 2)
        clusters = connected_components(links, directed=False)[1][clusters]
    return clusters
