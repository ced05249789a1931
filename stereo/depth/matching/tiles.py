"""Cutting an image into tiles that are matched on their own, and laying a tile out for the kernels."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
from numpy.typing import DTypeLike, NDArray

from stereo.depth.matching.simd import MAX_LANES

BORDER = 16
"""The pixels around every array of a tile, so that kernels can read their neighbours without a test."""
HALF_BORDER = BORDER // 2
"""The same, along an axis that holds every other pixel."""

# Every other row of this many fills the widest vector.
_ROW_UNIT = 2 * MAX_LANES
_MAX_BAND_ROWS = 3 * _ROW_UNIT
_CONTEXT_ROWS = 10
_LEAST_SEAM_ROWS = 6  # of context between bands, where more would take a further unit
_CONTEXT_COLUMNS = 48


@dataclass(frozen=True)
class Tile:
    """A rectangle to match, and the part of it whose result is kept. The rest gives context to that part."""

    columns: range
    rows: range  # a whole number of row units; it may overhang the image
    kept_columns: range
    kept_rows: range


def plan_tiles(image_size: tuple[int, int], boxes: NDArray[np.float64] | None) -> list[Tile]:
    """Cover the image, or only the (N, 4) boxes. The number of threads plays no part, so it can't change a result."""
    width, height = image_size
    whole = [0, 0, width, height]
    regions = [whole] if boxes is None else _join_regions(whole_pixels(boxes, image_size))
    if sum(_work(region) for region in regions) > _work(whole):
        regions = [whole]
    tiles = []
    for left, top, right, bottom in regions:
        columns = range(max(left - _CONTEXT_COLUMNS, 0), min(right + _CONTEXT_COLUMNS, width))
        tiles += [Tile(columns, rows, range(left, right), kept) for rows, kept in _bands(top, bottom, height)]
    return tiles


def _work(region: list[int]) -> int:
    left, top, right, bottom = region
    return (right - left + 2 * _CONTEXT_COLUMNS) * -(-(bottom - top + 2 * _CONTEXT_ROWS) // _ROW_UNIT)


def whole_pixels(boxes: NDArray[np.float64], image_size: tuple[int, ...]) -> list[list[int]]:
    """Round boxes outwards and cut them to the image, leaving out any that are then empty."""
    rounded = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])]).clip(0, image_size * 2).astype(int)
    return list(rounded[(rounded[:, 2:] > rounded[:, :2]).all(axis=1)].tolist())


def rows_reached(boxes: NDArray[np.float64], shape: tuple[int, ...]) -> slice:
    """Give the rows of an image that hold the boxes, rounded outwards to pairs as matching at half size does."""
    whole = whole_pixels(boxes, shape[1::-1])
    top, bottom = min((box[1] for box in whole), default=0), max((box[3] for box in whole), default=0)
    return slice(top - top % 2, bottom + bottom % 2)


def _join_regions(boxes: list[list[int]]) -> list[list[int]]:
    """Join boxes that overlap or are cheaper to match as one, until no pixel is in two."""
    regions: list[list[int]] = []
    while boxes:
        box = boxes.pop()
        for region in regions:
            joined = [*map(min, box[:2], region[:2]), *map(max, box[2:], region[2:])]
            overlap = all(box[axis] < region[axis + 2] and region[axis] < box[axis + 2] for axis in (0, 1))
            if overlap or _work(joined) <= _work(box) + _work(region):
                regions.remove(region)
                boxes.append(joined)
                break
        else:
            regions.append(box)
    return regions


def _bands(top: int, bottom: int, height: int) -> list[tuple[range, range]]:
    """Give the matched and the kept rows of each band. An even number of bands shares well between threads."""
    first, last = max(top - _CONTEXT_ROWS, 0), min(bottom + _CONTEXT_ROWS, height)
    count = 1 if last - first <= _MAX_BAND_ROWS else 2 * -(-(last - first) // (2 * (_MAX_BAND_ROWS - _CONTEXT_ROWS)))
    units = -(-(last - first + 2 * _LEAST_SEAM_ROWS * (count - 1)) // _ROW_UNIT)
    spare = units * _ROW_UNIT - (last - first)
    if count == 1:
        first = max(min(first - spare // 2, height - units * _ROW_UNIT), 0)
    overlap = spare // max(count - 1, 1)
    edges = [first + units * band // count * _ROW_UNIT for band in range(count + 1)]
    matched = [
        range(start - band * overlap, stop - band * overlap) for band, (start, stop) in enumerate(pairwise(edges))
    ]
    cuts = [top, *(rows.start + overlap // 2 for rows in matched[1:]), bottom]
    return [(rows, range(*kept)) for rows, kept in zip(matched, pairwise(cuts), strict=True)]


def cut_out(
    image: NDArray[Any],
    columns: range,
    rows: range,
    convert: Callable[[NDArray[Any]], NDArray[Any]],
    border_type: int = cv2.BORDER_REPLICATE,
) -> NDArray[Any]:
    """Convert a rectangle that touches an image, and copy it with its border into `[parity, x, y // 2]` order."""
    height, width = image.shape[:2]
    left, right, top, bottom = columns.start - BORDER, columns.stop + BORDER, rows.start - BORDER, rows.stop + BORDER
    inside = convert(image[max(top, 0) : bottom, max(left, 0) : right])
    before, after, above, below = (max(pixels, 0) for pixels in (-left, right - width, -top, bottom - height))
    whole = cv2.copyMakeBorder(inside, above, below, before, after, border_type)
    # Two rows side by side make one, whose transpose has the even rows' columns first.
    parts = cv2.transpose(whole.reshape(len(whole) // 2, -1, *whole.shape[2:]))
    return parts.reshape(2, -1, *parts.shape[1:])


def even_rows(tile: NDArray[Any]) -> NDArray[Any]:
    """Copy every other row of a tile of unsigned integers."""
    # Narrowing pairs to their first halves is several times quicker than a strided copy.
    return tile.view(f"<u{2 * tile.itemsize}").astype(tile.dtype, order="C")


def by_parity(tile: NDArray[np.uint16]) -> NDArray[np.uint16]:
    """Part a tile's rows into the even and the odd ones, along a new first axis."""
    parts = np.empty((2, len(tile), tile.shape[1] // 2), tile.dtype)
    cv2.split(tile.reshape(len(tile), -1, 2), list(parts))
    return parts


def interleave(parts: NDArray[Any]) -> NDArray[Any]:
    """Undo `by_parity`."""
    return cv2.merge(list(parts)).reshape(parts.shape[1], -1)


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike = np.uint8) -> NDArray[Any]:
    """Allocate an array that starts on a cache line, so that no vector of it straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + MAX_LANES, np.uint8)
    return memory[-memory.__array_interface__["data"][0] % MAX_LANES :][:size].view(dtype).reshape(shape)
