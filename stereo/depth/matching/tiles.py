"""Cutting an image into tiles that are matched on their own, and laying a tile out for the kernels."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
from numpy.typing import DTypeLike, NDArray

from stereo.depth.matching.simd import LANES

BORDER = 16
"""The pixels around every array of a tile, so that kernels can read their neighbours without a test."""

_MAX_BAND_ROWS = 320
_MIN_SPLIT_ROWS = 256
_CONTEXT_ROWS = 10
_CONTEXT_COLUMNS = 48


@dataclass(frozen=True)
class Tile:
    """A rectangle to match, and the part of it whose result is kept. The rest gives context to that part."""

    columns: range
    rows: range  # a whole number of vectors; it may overhang the image
    kept_columns: range
    kept_rows: range

    @property
    def kept_in_image(self) -> tuple[slice, slice]:
        return _shifted(self.kept_rows, 0), _shifted(self.kept_columns, 0)

    @property
    def kept_in_tile(self) -> tuple[slice, slice]:
        return _shifted(self.kept_columns, BORDER - self.columns.start), _shifted(
            self.kept_rows, BORDER - self.rows.start
        )


def _shifted(span: range, shift: int) -> slice:
    return slice(span.start + shift, span.stop + shift)


def plan_tiles(image_size: tuple[int, int], boxes: NDArray[np.float64] | None) -> list[Tile]:
    """Cover the image, or only the (N, 4) boxes. The number of threads plays no part, so it can't change a result."""
    width, height = image_size
    whole = [0, 0, width, height]
    regions = [whole] if boxes is None else _join_regions(boxes, width, height)
    if sum(_work(region) for region in regions) > _work(whole):
        regions = [whole]
    tiles = []
    for left, top, right, bottom in regions:
        columns = range(max(left - _CONTEXT_COLUMNS, 0), min(right + _CONTEXT_COLUMNS, width))
        tiles += [Tile(columns, rows, range(left, right), kept) for rows, kept in _bands(top, bottom, height)]
    return tiles


def _work(region: list[int]) -> int:
    left, top, right, bottom = region
    return (right - left + 2 * _CONTEXT_COLUMNS) * -(-(bottom - top + 2 * _CONTEXT_ROWS) // LANES)


def _join_regions(boxes: NDArray[np.float64], width: int, height: int) -> list[list[int]]:
    """Round boxes outwards, and join those that are cheaper to match as one."""
    rounded = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])]).clip(0, [width, height] * 2).astype(int)
    regions: list[list[int]] = []
    for box in rounded[(rounded[:, 2:] > rounded[:, :2]).all(axis=1)].tolist():
        for region in regions:
            joined = [*map(min, box[:2], region[:2]), *map(max, box[2:], region[2:])]
            if _work(joined) <= _work(box) + _work(region):
                region[:] = joined
                break
        else:
            regions.append(box)
    return regions


def _bands(top: int, bottom: int, height: int) -> list[tuple[range, range]]:
    """Give the matched and the kept rows of each band. An even number of bands shares well between threads."""
    first, last = max(top - _CONTEXT_ROWS, 0), min(bottom + _CONTEXT_ROWS, height)
    count = 1 if last - first < _MIN_SPLIT_ROWS else 2 * -(-(last - first) // (2 * (_MAX_BAND_ROWS - _CONTEXT_ROWS)))
    vectors = -(-(last - first + 2 * _CONTEXT_ROWS * (count - 1)) // LANES)
    spare = vectors * LANES - (last - first)
    if count == 1:
        first = max(min(first - spare // 2, height - vectors * LANES), 0)
    overlap = spare // max(count - 1, 1)
    edges = [first + vectors * band // count * LANES for band in range(count + 1)]
    matched = [
        range(start - band * overlap, stop - band * overlap) for band, (start, stop) in enumerate(pairwise(edges))
    ]
    cuts = [top, *(rows.start + overlap // 2 for rows in matched[1:]), bottom]
    return [(rows, range(*kept)) for rows, kept in zip(matched, pairwise(cuts), strict=True)]


def cut_out(image: NDArray[Any], columns: range, rows: range, border_type: int = cv2.BORDER_REPLICATE) -> NDArray[Any]:
    """Copy a rectangle that touches a one-channel image, with its border, into the kernels' `[x, y]` order."""
    height, width = image.shape
    left, right, top, bottom = columns.start - BORDER, columns.stop + BORDER, rows.start - BORDER, rows.stop + BORDER
    inside = cv2.transpose(image[max(top, 0) : bottom, max(left, 0) : right])
    return cv2.copyMakeBorder(
        inside, max(-left, 0), max(right - width, 0), max(-top, 0), max(bottom - height, 0), border_type
    )


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike = np.uint8) -> NDArray[Any]:
    """Allocate an array that starts on a cache line, so that no vector of it straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.empty(size + LANES, np.uint8)
    return memory[-memory.ctypes.data % LANES :][:size].view(dtype).reshape(shape)
