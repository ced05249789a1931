"""Images that show nearly the same thing: copies, even if resized, brightened or mirrored, and neighbouring frames."""

import functools
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.data.dataset import Sample
from detection.data.neighbours import Thumbnails, compare_all, compare_likely
from stereo.formats.images import read_image
from stereo.support.progress import progress

MIN_CORRELATION = 0.95
_SIDE = 24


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


def signatures(samples: Sequence[Sample]) -> Thumbnails:
    rows = [
        _signature(sample.path, min(sample.size) >= 16 * _SIDE, sample.path.stat().st_mtime_ns)
        for sample in progress(samples, "Comparing images")
    ]
    return np.array(rows, np.float32).reshape(-1, _SIDE, _SIDE)


def nearest_duplicates(first: Sequence[Sample], second: Sequence[Sample]) -> NDArray[np.intp]:
    """For each of `first`, the index of its nearest duplicate in `second`, or -1 if there is none."""
    found, best = np.full(len(first), -1), np.full(len(first), MIN_CORRELATION, np.float32)
    for rows, columns, correlations in compare_likely(signatures(first), signatures(second)) if first else ():
        better = correlations.max(axis=1) >= best[rows]
        found[rows[better]] = columns[correlations[better].argmax(axis=1)]
        best[rows[better]] = correlations[better].max(axis=1)
    return found


def related_clusters(samples: Sequence[Sample], *, mirrors: bool = True) -> NDArray[np.intp]:
    """A number for each sample, shared by those that a chain of near-duplicates and common groups joins.

    Args:
        mirrors: Without them every pair is compared, which gives exactly the split of a run that was stored so.
    """
    firsts: dict[str, int] = {}
    clusters = np.array(
        [at if each.group is None else firsts.setdefault(each.group, at) for at, each in enumerate(samples)]
    )
    thumbnails = signatures(samples)
    links, count = [], 0
    for rows, columns, correlations in compare_likely(thumbnails, thumbnails) if mirrors else compare_all(thumbnails):
        row, column = np.nonzero((correlations >= MIN_CORRELATION) & (clusters[rows, None] != clusters[columns]))
        links.append((rows[row], columns[column]))
        # A long video's frames can all be alike, so links are not left to pile up.
        if (count := count + len(row)) > len(samples):
            clusters, links, count = _joined(clusters, links), [], 0
    return _joined(clusters, links) if count else clusters


def _joined(clusters: NDArray[np.intp], links: list[tuple[NDArray[np.intp], NDArray[np.intp]]]) -> NDArray[np.intp]:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first, second = clusters[np.hstack(links)]
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(len(clusters),) * 2)
    return np.asarray(connected_components(graph, directed=False)[1][clusters], np.intp)
