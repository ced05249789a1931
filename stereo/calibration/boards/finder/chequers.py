"""Every chequer in an image, of whatever size, those with the largest squares first."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from stereo.calibration.boards.finder.lattice import CONTRAST, POSITION, Lattice, grow, place, probe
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
from stereo.support.compiling import fast_math_kernel

CLEAR = 0.4
"""The share of a chessboard's square that is taken to be plain from each corner."""
MAX_SEEDS_A_LEVEL = 100
MIN_CORNERS = 8
MIN_SQUARE_CONTRAST = 0.4
MIN_MARKER_IMAGE_PX = 600
PROMISE_OVER_NOISE = 10

# The outer ones stop short of the middle, since a board's outer squares are often cut.
_SQUARE_OFFSETS = (-1.35, -0.5, 0.5, 1.35)


def find_chequers(pyramid: Pyramid, longest_side: int) -> Iterator[Lattice]:
    """Yield lattices of 3 x 3 corners or more. One that is much longer than `longest_side` corners is cut short."""
    canvas = np.zeros((2 * longest_side + 3, 2 * longest_side + 3, 4), np.complex128)
    for level in reversed(range(len(pyramid))):
        if min(pyramid[level].shape) < SMALLEST_SIDE_PX:
            continue
        crossings = find_crossings(pyramid[level])
        seeds = crossings[np.argsort(-crossings[:, 0], kind="stable")[:MAX_SEEDS_A_LEVEL]]
        while len(seeds) and len(cells := _grow_next(pyramid, level, seeds, canvas)):
            (top, left), (bottom, right) = cells.min(axis=0), cells.max(axis=0) + 1
            lattice = _without_stray_corners(canvas[top:bottom, left:right]).copy()
            canvas[top:bottom, left:right] = 0
            if min(lattice.shape[:2]) >= 3:
                yield lattice


def levels_with_crossings(pyramid: Pyramid) -> Iterator[int]:
    """Yield the levels on which to look for markers, small to large, passing over those that can't show a chequer."""
    crossings = 0
    for level in reversed(range(len(pyramid))):
        if min(pyramid[level].shape) >= SMALLEST_SIDE_PX:
            least = PROMISE_OVER_NOISE * (noise_level(pyramid[level]) + 1)
            crossings += int((find_crossings(pyramid[level])[:, 0] >= least).sum())
            if crossings >= 2 and (level == 0 or max(pyramid[level].shape) >= MIN_MARKER_IMAGE_PX):
                yield level


def grow_from(
    pyramid: Pyramid, level: int, cells: NDArray[np.intp], guesses: Lattice, *, size: tuple[int, int], clear: float
) -> Lattice:
    """Grow a lattice of known size from guesses.

    Args:
        cells: (N, 2) rows and columns.
        guesses: (N, 4) their contents in the pixels of `level`. Only the contrast's sign matters.
        clear: The share of a square's side that is plain from each corner.
    """
    lattice = np.zeros((size[1], size[0], 4), np.complex128)
    scale = float(1 << level)
    for (row, column), (guess, along, down, sign) in zip(cells.tolist(), guesses.tolist(), strict=True):
        position, contrast = probe(pyramid, rescale(guess, scale), along * scale, down * scale, sign.real, clear)
        lattice[row, column] = position, along * scale, down * scale, contrast
    grow(pyramid, lattice, np.ascontiguousarray(np.argwhere(lattice[..., CONTRAST] != 0)), clear)
    return lattice


@fast_math_kernel
def _chequer_sign(pyramid: Pyramid, corner: complex, along: complex, down: complex) -> float:
    """Give the sign of a corner's contrast, if it is one of the four in a block of 3 x 3 squares; otherwise 0.

    Noise and clutter are full of crossings. This turns nearly all of them away before the costly growing.
    """
    level = level_for(cross(along, down) / max(length(along), length(down)) / 3)
    squares = np.empty((4, 4))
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


@fast_math_kernel
def _grow_next(pyramid: Pyramid, level: int, seeds: NDArray[np.int64], canvas: Lattice) -> NDArray[np.intp]:
    """Grow seeds on the empty canvas until one gives a chequer, and give its cells. Spent seeds get promise 0."""
    middle, scale = len(canvas) // 2, float(1 << level)
    start = np.full((1, 2), middle, np.intp)
    for seed in seeds:
        if seed[0] == 0:
            continue
        seed[0] = 0
        centre = complex(seed[1], seed[2])
        along, down = square_at(pyramid[level], centre)
        if along == 0:
            continue
        centre, along, down = rescale(centre, scale), along * scale, down * scale
        sign = _chequer_sign(pyramid, centre, along, down)
        position, contrast = probe(pyramid, centre, along, down, sign, CLEAR) if sign else (centre, 0.0)
        if contrast == 0:
            continue
        place(canvas, middle, middle, (position, along, down), contrast)
        cells = grow(pyramid, canvas, start, CLEAR)
        for cell in cells:
            if len(cells) < MIN_CORNERS:
                canvas[cell[0], cell[1], CONTRAST] = 0
                continue
            corner = rescale(canvas[cell[0], cell[1], POSITION], 1 / scale)
            for other in range(len(seeds)):
                if length(complex(seeds[other, 1], seeds[other, 2]) - corner) < 3:
                    seeds[other, 0] = 0
        if len(cells) >= MIN_CORNERS:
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
