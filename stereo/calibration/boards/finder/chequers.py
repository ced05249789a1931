"""Every chequer in an image, of whatever size, those with the largest squares first."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stereo.calibration.boards.finder.lattice import ALONG, CONTRAST, POSITION, Lattice, grow, place, probe
from stereo.calibration.boards.finder.noise import noise_level
from stereo.calibration.boards.finder.pyramid import (
    SMALLEST_SIDE_PX,
    Pyramid,
    cross,
    length,
    level_for,
    rescale,
    sample,
)
from stereo.calibration.boards.finder.seeds import find_crossings, square_at
from stereo.support.compiling import fast_math_kernel, fast_math_part, zeros_on_stack

CLEAR = 0.4
"""The share of a chessboard's square that is taken to be plain from each corner."""
MAX_SEEDS_A_LEVEL = 100
MAX_MARKED_SEEDS = 400
"""More, since the crossings inside markers are as strong as the chequer's."""
MIN_CORNERS, MIN_MARKED_CORNERS = 8, 4
MIN_SQUARE_CONTRAST, MIN_EDGE_CONTRAST = 0.4, 0.15
MIN_MARKED_SQUARE_PX = 8
"""On a smaller level it is twice that, or a small board could turn up by luck before a large one."""
MIN_MARKER_IMAGE_PX = 600
PROMISE_OVER_NOISE = 10

# The outer ones stop short of the middle, since a board's outer squares are often cut.
_SQUARE_OFFSETS = (-1.35, -0.5, 0.5, 1.35)
_SIZEABLE_CORNERS = 12
_EDGE_SHARES = (0.25, 0.45, 0.65)


class Squares(NamedTuple):
    """A chequer's proportions."""

    clear: float
    """The share of a step that is plain from each corner."""
    stagger: float = 0.0


def find_chequers(pyramid: Pyramid, longest_side: int) -> Iterator[Lattice]:
    """Yield lattices of 3 x 3 corners or more. One that is much longer than `longest_side` corners is cut short."""
    canvas = _canvas(longest_side)
    for level in _levels(pyramid):
        for grown in _grow_all(pyramid, level, canvas, Squares(CLEAR), plain=True):
            lattice = _without_stray_corners(grown)
            if min(lattice.shape[:2]) >= 3:
                yield lattice


def find_marked_chequers(pyramid: Pyramid, longest_side: int, squares: Squares) -> Iterator[list[Lattice]]:
    """Yield the lattices that start on each level, with empty cells around each. Squares may hold anything."""
    canvas = _canvas(longest_side)
    for level in _levels(pyramid):
        yield list(_grow_all(pyramid, level, canvas, squares, plain=False))


def levels_with_crossings(pyramid: Pyramid) -> Iterator[int]:
    """Yield the levels on which to trace markers, small to large, passing over those that can't show a chequer."""
    crossings = 0
    for level in _levels(pyramid):
        least = PROMISE_OVER_NOISE * (noise_level(pyramid[level]) + 1)
        crossings += int((find_crossings(pyramid[level], True)[:, 0] >= least).sum())
        if crossings >= 2 and (level == 0 or max(pyramid[level].shape) >= MIN_MARKER_IMAGE_PX):
            yield level


def grow_from(pyramid: Pyramid, guesses: Lattice, longest_side: int, squares: Squares) -> Iterator[Lattice]:
    """Yield the marked chequers that (N, 4) guessed cells lie in. Only the sign of their contrast matters."""
    canvas = _canvas(longest_side)
    middle, grown = len(canvas) // 2, np.empty(0, np.complex128)
    for guess, along, down, sign in guesses.tolist():
        if not (np.abs(grown - guess) < abs(along) / 2).any():
            position, contrast = probe(pyramid, guess, along, down, sign.real, squares.clear)
            if contrast:
                canvas[middle, middle] = position, along, down, contrast
                cells = grow(pyramid, canvas, np.full((1, 2), middle, np.intp), *squares, False)
                grown = np.append(grown, canvas[cells[:, 0], cells[:, 1], POSITION])
                yield _cut_out(canvas, cells, plain=False)


def _levels(pyramid: Pyramid) -> list[int]:
    return [level for level in reversed(range(len(pyramid))) if min(pyramid[level].shape) >= SMALLEST_SIDE_PX]


def _canvas(longest_side: int) -> Lattice:
    """Make room for a chequer on any side of the middle cell, whose row and column are even."""
    side = 4 * (longest_side // 2 + 2) + 1
    return np.zeros((side, side, 4), np.complex128)


def _grow_all(pyramid: Pyramid, level: int, canvas: Lattice, squares: Squares, *, plain: bool) -> Iterator[Lattice]:
    crossings = find_crossings(pyramid[level], plain)
    seeds = crossings[np.argsort(-crossings[:, 0], kind="stable")[: MAX_SEEDS_A_LEVEL if plain else MAX_MARKED_SEEDS]]
    while len(seeds) and len(cells := _grow_next(pyramid, level, seeds, canvas, *squares, plain)):
        yield _cut_out(canvas, cells, plain=plain)


def _cut_out(canvas: Lattice, cells: NDArray[np.intp], *, plain: bool) -> Lattice:
    """Take a lattice off the canvas, and leave that empty."""
    first, last = cells.min(axis=0), cells.max(axis=0) + 1
    if not plain:
        # Markers lie in the outer squares too, and a stagger needs the first row and column to be even.
        first, last = np.maximum(first - 1, 0) // 2 * 2, last + 1
    window = canvas[first[0] : last[0], first[1] : last[1]]
    lattice = window.copy()
    window[:] = 0
    return lattice


@fast_math_part
def _chequer_sign(pyramid: Pyramid, corner: complex, along: complex, down: complex) -> float:
    """Give the sign of a corner's contrast, if it is one of the four in a block of 3 x 3 squares; otherwise 0.

    Noise and clutter are full of crossings. This turns nearly all of them away before the costly growing.
    """
    level = level_for(cross(along, down) / max(length(along), length(down)) / 3)
    squares = zeros_on_stack(4, 4)
    for row in range(4):
        for column in range(4):
            point = corner + along * _SQUARE_OFFSETS[column] + down * _SQUARE_OFFSETS[row]
            squares[row, column] = sample(pyramid[level], rescale(point, 1 / (1 << level))) * (
                1 - (row + column) % 2 * 2
            )
    # With every second square negated, each two neighbours add up to the contrast.
    contrast = (squares[1, 1] + squares[1, 2] + squares[2, 1] + squares[2, 2]) / 2
    for top, left in ((0, 0), (0, 1), (1, 0), (1, 1)):
        weakest = 1.0
        for line in range(3):
            for step in range(2):
                beside = squares[top + line, left + step] + squares[top + line, left + step + 1]
                below = squares[top + step, left + line] + squares[top + step + 1, left + line]
                weakest = min(weakest, beside / contrast, below / contrast)
        if abs(contrast) > 1 and weakest > MIN_SQUARE_CONTRAST:
            return 1.0 if contrast > 0 else -1.0
    return 0.0


@fast_math_part
def _has_edges(
    pyramid: Pyramid,
    corner: complex,
    along: complex,
    down: complex,
    sign: float,
    clear: float,
    stagger: float,
    least_px: float,
) -> bool:
    """Tell whether four edges run from a corner as far as the next ones, around squares that could hold a marker."""
    height = cross(along, down) / max(length(along), length(down))
    if height * (1 + stagger) < least_px:
        return False
    level = level_for(clear * height / 3)
    image, scale = pyramid[level], 1 / (1 << level)
    weakest, total = 255.0, 0.0
    for edge, across in ((along, down), (down, along)):
        for reach in (1 + stagger, stagger - 1):
            for share in _EDGE_SHARES:
                point, aside = corner + edge * (reach * share), across * (clear / 2)
                step = sample(image, rescale(point + aside, scale)) - sample(image, rescale(point - aside, scale))
                step *= sign if reach > 0 else -sign
                weakest, total = min(weakest, step), total + step
    return weakest > max(MIN_EDGE_CONTRAST * total / (4 * len(_EDGE_SHARES)), 1.0)


@fast_math_kernel
def _grow_next(
    pyramid: Pyramid, level: int, seeds: NDArray[np.int64], canvas: Lattice, clear: float, stagger: float, plain: bool
) -> NDArray[np.intp]:
    """Grow seeds on the empty canvas until one gives a chequer, and give its cells. Spent seeds get promise 0."""
    middle, scale = len(canvas) // 2, float(1 << level)
    least = MIN_CORNERS if plain else MIN_MARKED_CORNERS
    least_px = 2 * MIN_MARKED_SQUARE_PX * scale if level else MIN_MARKED_SQUARE_PX
    start = np.full((1, 2), middle, np.intp)
    for seed in seeds:
        if seed[0] == 0:
            continue
        seed[0] = 0
        centre = complex(seed[1], seed[2])
        along, down, sign = square_at(pyramid[level], centre, stagger, plain)
        if along == 0:
            continue
        centre, along, down = rescale(centre, scale), along * scale, down * scale
        if plain:
            sign = _chequer_sign(pyramid, centre, along, down)
        elif not _has_edges(pyramid, centre, along, down, sign, clear, stagger, least_px):
            continue
        position, contrast = probe(pyramid, centre, along, down, sign, clear) if sign else (centre, 0.0)
        if contrast == 0:
            continue
        place(canvas, middle, middle, (position, along, down), contrast)
        cells = grow(pyramid, canvas, start, clear, stagger, plain)
        for cell in cells:
            if len(cells) < least:
                canvas[cell[0], cell[1], CONTRAST] = 0
                continue
            corner = rescale(canvas[cell[0], cell[1], POSITION], 1 / scale)
            # The crossings inside a sizeable chequer's markers are spent with it.
            inside_px = length(canvas[cell[0], cell[1], ALONG]) / scale
            reach_px = 3.0 if plain or len(cells) < _SIZEABLE_CORNERS else inside_px
            for other in range(len(seeds)):
                if (seeds[other, 1] - corner.real) ** 2 + (seeds[other, 2] - corner.imag) ** 2 < reach_px**2:
                    seeds[other, 0] = 0
        if len(cells) >= least:
            return cells
    return start[:0]


def _without_stray_corners(lattice: Lattice) -> Lattice:
    """Peel off outer rows and columns that are at most half full: the background made those."""
    while lattice.size:
        seen = lattice[..., CONTRAST] != 0
        shares = [np.count_nonzero(side) / len(side) for side in (seen[0], seen[-1], seen[:, 0], seen[:, -1])]
        if min(shares) > 0.5:
            break
        lattice = (lattice[1:], lattice[:-1], lattice[:, 1:], lattice[:, :-1])[shares.index(min(shares))]
    return lattice
