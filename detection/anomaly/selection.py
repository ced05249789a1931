"""A few cells that stand for many."""

import numpy as np
from numpy.typing import NDArray

Cells = NDArray[np.float32]
"""(cells, dimensions) descriptions."""

_SKETCH_DIMENSIONS = 96
_CANDIDATES = 256
_SLACK = 0.9
"""A pick's squared distance is at least this share of the farthest point's."""
_BLOCK = 1024


def farthest_points(points: NDArray[np.floating], count: int) -> NDArray[np.intp]:
    """Pick points so that none of the rest is far from one: greedy k-centres, as in PatchCore (Roth and others, 2022).

    Distances only fall as points are picked. So many picks can be made among the farthest few before the others'
    distances are brought up to date, all in one matrix product.
    """
    if len(points) <= count:
        return np.arange(len(points))
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(points.shape[1], _SKETCH_DIMENSIONS)))[0]
    sketch = points.astype(np.float32) @ rotation.astype(np.float32)
    squares, leading = np.square(sketch).sum(axis=1), min(_CANDIDATES + 1, len(points))
    nearest, picked, new = np.full(len(points), np.inf, np.float32), list[int](), [0]
    while new and len(picked := picked + new) < count:
        nearest = np.minimum(nearest, squares + (squares[new, None] - 2 * sketch[new] @ sketch.T).min(axis=0))
        ranked = np.argpartition(nearest, -leading)[-leading:]
        # What is left below this differs from a pick by rounding alone.
        least, candidates = max(_SLACK * nearest[ranked[0]], 1e-5 * squares.max()), ranked[1:]
        between = squares[candidates] + squares[candidates, None] - 2 * sketch[candidates] @ sketch[candidates].T
        left, new = nearest[candidates], []
        while left[best := left.argmax()] > least:
            new.append(int(candidates[best]))
            left = np.minimum(left, between[best])
    return np.array(picked[:count])


def nearest_distances(cells: NDArray[np.floating], entries: Cells) -> NDArray[np.float32]:
    """Each cell's distance from the nearest entry."""
    half_squares, found = np.square(entries).sum(axis=1) / 2, []
    for start in range(0, len(cells), _BLOCK):
        block = cells[start : start + _BLOCK].astype(np.float32)
        likeness = block @ entries.T
        likeness -= half_squares
        found.append(np.square(block).sum(axis=1) - 2 * likeness.max(axis=1))
    return np.sqrt(np.concatenate(found).clip(0))


class Pool:
    """Collects cells, each with the number of its photo, and thins them out whenever they grow too many.

    So time grows with the photos, and memory doesn't.
    """

    _GROWTH = 4

    def __init__(self, size: int) -> None:
        self.size = size
        self._cells: list[NDArray[np.float16]] = []
        self._photos: list[NDArray[np.intp]] = []

    def add(self, cells: NDArray[np.floating], photo: int) -> None:
        self._cells.append(cells.astype(np.float16))
        self._photos.append(np.full(len(cells), photo))
        if sum(map(len, self._cells)) > self._GROWTH * self.size:
            self.thinned()

    def thinned(self) -> tuple[NDArray[np.float16], NDArray[np.intp]]:
        cells, photos = np.concatenate(self._cells), np.concatenate(self._photos)
        kept = farthest_points(cells, self.size)
        self._cells, self._photos = [cells[kept]], [photos[kept]]
        return self._cells[0], self._photos[0]
