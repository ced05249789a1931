"""Finding the few pairs of like thumbnails among many, without comparing every pair.

Each round sorts the thumbnails by the sides that they lie on of some random planes, and compares each with those that
sort near it. Like thumbnails lie on the same sides of most planes, so one round or another brings them together. The
work grows as N log N, however alike the thumbnails are.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Thumbnails = NDArray[np.float32]
"""(N, side, side), each of unit length or less."""

_ROUNDS = 32
"""A round finds nearly every copy, and about a third of the pairs that correlate by only 0.95."""
_PLANES = 32
_WINDOW = 128
_BLOCK = 512


class Comparison(NamedTuple):
    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    correlations: NDArray[np.float32]
    """Of each of the rows' thumbnails with each of the columns'."""


def _orientations(side: int) -> NDArray[np.intp]:
    """The order of a square's pixels in each of its eight mirror images and quarter turns."""
    places = np.arange(side**2).reshape(side, side)
    return np.array([np.rot90(each, turns).ravel() for each in (places, places.T) for turns in range(4)])


def _oriented(thumbnails: Thumbnails, pattern: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each thumbnail as a row, turned to agree best with a pattern. A thumbnail and its mirror image end up alike."""
    orders, rows = _orientations(thumbnails.shape[1]), thumbnails.reshape(len(thumbnails), -1)
    best, turned = (rows @ pattern[orders.argsort()].T).argmax(axis=1), np.empty_like(rows)
    for index, order in enumerate(orders):
        turned[best == index] = rows[best == index].take(order, axis=1)
    return turned


def _sort_keys(rows: NDArray[np.float32], planes: NDArray[np.float32]) -> NDArray[np.uint32]:
    return np.packbits(rows @ planes > 0, axis=1).view(">u4").ravel().astype(np.uint32)


def compare_likely(first: Thumbnails, second: Thumbnails) -> Iterator[Comparison]:
    """Compare each of `first` with those of `second` that may be like it, or like a mirrored or turned copy of it."""
    if not len(first) or not len(second):
        return
    random = np.random.default_rng(0)
    for _ in range(_ROUNDS):
        directions = random.standard_normal((first[0].size, 1 + _PLANES), np.float32)
        pattern, planes = directions[:, 0], directions[:, 1:]
        columns = _oriented(second, pattern)
        keys = _sort_keys(columns, planes)
        order = keys.argsort(kind="stable")
        rows = columns if first is second else _oriented(first, pattern)
        # Windows overlap by half, and each row takes the one in whose middle half it would sort.
        windows = keys[order].searchsorted(keys if first is second else _sort_keys(rows, planes)) // (_WINDOW // 2)
        by_window = windows.argsort(kind="stable")
        for asking in np.split(by_window, np.flatnonzero(np.diff(windows[by_window])) + 1):
            start = max(windows[asking[0]] * _WINDOW // 2 - _WINDOW // 4, 0)
            near = order[start : start + _WINDOW]
            yield Comparison(asking, near, rows[asking] @ columns[near].T)


def compare_all(thumbnails: Thumbnails) -> Iterator[Comparison]:
    """Compare every pair as it stands, a block at a time."""
    rows, indices = thumbnails.reshape(len(thumbnails), -1), np.arange(len(thumbnails))
    for start in range(0, len(rows), _BLOCK):
        block = slice(start, start + _BLOCK)
        yield Comparison(indices[block], indices[start:], rows[block] @ rows[start:].T)
