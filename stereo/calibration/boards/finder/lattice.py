"""Growing a chequer outwards from known corners: predict each neighbour, then look for it there.

A lattice is a (rows, columns, 4) complex array. A cell holds the corner's POSITION, its steps ALONG the row and DOWN
the column, and its CONTRAST: how much lighter the square along and down from it is than the two beside that square.
The contrast is 0 where there is no corner.

A `stagger` moves every odd row and column on by that share of a step, as an AprilGrid's wide tags and narrow gaps do.
"""

import numpy as np
from numpy.typing import NDArray

from stereo.calibration.boards.finder.pyramid import (
    Pyramid,
    cross,
    is_inside,
    length,
    level_for,
    rescale,
    sample,
    solve_normal,
)
from stereo.calibration.boards.finder.seeds import MAX_MARKED_STRIDES, follow_edge
from stereo.support.compiling import fast_math_kernel, fast_math_part, zeros_on_stack

POSITION, ALONG, DOWN, CONTRAST = range(4)
Lattice = NDArray[np.complex128]

_QUADRANT, _SEARCH = 3, 3
_SAMPLES = 2 * (_QUADRANT + _SEARCH)
_SUMS = _SAMPLES + 1
MAX_MISS = 0.25
"""How far from its prediction a corner may lie, in squares."""
MAX_USUAL_MISS, _MISSES_FORGIVEN = 0.14, 12
MIN_CONTRAST = 2.0
MIN_SEPARATION = 0.4
MAX_FADING = 0.2
_MARGIN_TO_FOLLOW_PX = 2.2
_CELLS_COMPARED = 64
_NOWHERE = -1 - 1j
"""Outside every image."""


@fast_math_part
def _quadrants(sums: NDArray[np.float64], row: int, column: int) -> tuple[float, float, float, float]:
    """Average the four quadrants around a place in an integral image: one diagonal's two, then the other's."""
    top, left, bottom, right = row - _QUADRANT, column - _QUADRANT, row + _QUADRANT, column + _QUADRANT
    centre, scale = sums[row, column], 1 / _QUADRANT**2
    return (
        (centre - sums[top, column] - sums[row, left] + sums[top, left]) * scale,
        (centre - sums[bottom, column] - sums[row, right] + sums[bottom, right]) * scale,
        (sums[top, column] + sums[row, right] - centre - sums[top, right]) * scale,
        (sums[bottom, column] + sums[row, left] - centre - sums[bottom, left]) * scale,
    )


@fast_math_part
def _contrast(sums: NDArray[np.float64], row: int, column: int) -> float:
    first, second, third, fourth = _quadrants(sums, row, column)
    return (first + second - third - fourth) / 2


@fast_math_part
def probe(
    pyramid: Pyramid, guess: complex, along: complex, down: complex, sign: float, clear: float
) -> tuple[complex, float]:
    """Look for a corner near a guess. Give its position and contrast, which is 0 if there is none.

    Args:
        sign: The sign of the contrast to look for.
        clear: The share of a square's side that is plain from each corner.
    """
    # A close look is not misled by marks inside the squares, and a wide one sees through blur and noise.
    position, contrast = _search(pyramid, guess, along, down, sign, min(clear, MAX_MISS))
    if contrast == 0 and clear > MAX_MISS:
        return _search(pyramid, guess, along, down, sign, clear)
    return position, contrast


@fast_math_part
def _search(
    pyramid: Pyramid, guess: complex, along: complex, down: complex, sign: float, quadrant: float
) -> tuple[complex, float]:
    """Find where four quadrants, each this share of a square's side, differ most."""
    area, longest = cross(along, down), max(length(along), length(down))
    if not (area > 2 * longest and is_inside(pyramid[0], guess)):
        return guess, 0.0
    spacing = quadrant / _QUADRANT
    level = level_for(spacing * area / longest)
    image, scale = pyramid[level], 1 / (1 << level)
    right, below = along * (spacing * scale), down * (spacing * scale)
    first = rescale(guess, scale) - (right + below) * ((_SAMPLES - 1) / 2)
    sums = zeros_on_stack(_SUMS, _SUMS)
    for row in range(_SAMPLES):
        running = 0.0
        for column in range(_SAMPLES):
            running += sign * sample(image, first + right * column + below * row)
            sums[row + 1, column + 1] = sums[row, column + 1] + running

    peak, peak_row, peak_column = 0.0, 0, 0
    for row in range(_QUADRANT, _SAMPLES - _QUADRANT + 1):
        for column in range(_QUADRANT, _SAMPLES - _QUADRANT + 1):
            contrast = _contrast(sums, row, column)
            if contrast > peak:
                peak, peak_row, peak_column = contrast, row, column
    if peak < MIN_CONTRAST:
        return guess, 0.0
    light, other_light, dark, other_dark = _quadrants(sums, peak_row, peak_column)
    if min(light, other_light) - max(dark, other_dark) < MIN_SEPARATION * peak:
        return guess, 0.0
    x, y = peak_column - _SAMPLES / 2, peak_row - _SAMPLES / 2
    if max(abs(x), abs(y)) * spacing > 1.1 * MAX_MISS:
        return guess, 0.0
    if abs(x) < _SEARCH:
        x += _vertex(_contrast(sums, peak_row, peak_column - 1), peak, _contrast(sums, peak_row, peak_column + 1))
    if abs(y) < _SEARCH:
        y += _vertex(_contrast(sums, peak_row - 1, peak_column), peak, _contrast(sums, peak_row + 1, peak_column))
    return guess + (along * x + down * y) * spacing, sign * peak


@fast_math_part
def _vertex(before: float, peak: float, after: float) -> float:
    return (after - before) / (4 * peak - 2 * before - 2 * after + 1e-9)


@fast_math_part
def _steps_between(start: int, end: int, stagger: float) -> float:
    return end - start + stagger * ((end & 1) - (start & 1))


@fast_math_part
def predict(
    lattice: Lattice, row: int, column: int, from_row: int, from_column: int, stagger: float
) -> tuple[complex, complex, complex]:
    """Predict a cell's position and steps by a quadratic through the corners near it.

    Where they are too few to tell, the steps of the cell `from_row`, `from_column` hold.
    """
    along, down = lattice[from_row, from_column, ALONG], lattice[from_row, from_column, DOWN]
    guess = lattice[from_row, from_column, POSITION]
    guess += along * _steps_between(from_column, column, stagger) + down * _steps_between(from_row, row, stagger)
    system = zeros_on_stack(6, 8)
    for near_row in range(max(from_row - 2, 0), min(from_row + 3, lattice.shape[0])):
        for near_column in range(max(from_column - 2, 0), min(from_column + 3, lattice.shape[1])):
            if lattice[near_row, near_column, CONTRAST] != 0:
                x, y = _steps_between(column, near_column, stagger), _steps_between(row, near_row, stagger)
                miss = lattice[near_row, near_column, POSITION] - guess - along * x - down * y
                terms = (1.0, x, y, x * x, x * y, y * y, miss.real, miss.imag)
                weight = 1 / (1 + x * x + y * y)
                for first in range(6):
                    weighted = weight * terms[first]
                    for second in range(8):
                        system[first, second] += weighted * terms[second]
    for term in range(1, 6):
        system[term, term] += 0.002 if term < 3 else 0.1
    solve_normal(system, 6)
    return (
        guess + complex(system[0, 6], system[0, 7]),
        along + complex(system[1, 6], system[1, 7]),
        down + complex(system[2, 6], system[2, 7]),
    )


@fast_math_part
def place(lattice: Lattice, row: int, column: int, corner: tuple[complex, complex, complex], contrast: float) -> None:
    """Fill a cell with a position, two steps and a contrast."""
    lattice[row, column, POSITION], lattice[row, column, ALONG], lattice[row, column, DOWN] = corner
    lattice[row, column, CONTRAST] = contrast


@fast_math_part
def _along_edge(pyramid: Pyramid, cell: Lattice, guess: complex, turn: int, clear: float) -> complex:
    """Improve the guess at a cell's neighbour by following the edge between them.

    A search can reach only as far as the squares are plain, which beside markers is less than a prediction may miss by.

    Args:
        turn: 1 if the square along and down from the cell, or the one opposite, is on the edge's right; else -1.
    """
    height = cross(cell[ALONG], cell[DOWN]) / max(length(cell[ALONG]), length(cell[DOWN]))
    level = level_for(clear * height / _MARGIN_TO_FOLLOW_PX)
    scale, ahead = float(1 << level), guess - cell[POSITION]
    start, direction = rescale(cell[POSITION], 1 / scale), ahead * (1 / length(ahead))
    step = follow_edge(pyramid[level], start, direction, cell[CONTRAST].real * turn, MAX_MARKED_STRIDES) * scale
    if length(step - ahead) < MAX_MISS * length(ahead):
        return cell[POSITION] + step
    # Small squares are too blurred to follow. A straight edge must then lead to the guess, or it may be a marker's bit.
    aside = 0.5j * direction * max(clear * height / scale, 1.0)
    for share in (0.25, 0.5, 0.75):
        point = start + ahead * (share / scale)
        rise = sample(pyramid[level], point + aside) - sample(pyramid[level], point - aside)
        if rise / (cell[CONTRAST].real * turn) < MAX_FADING / 2:
            return _NOWHERE
    return guess


@fast_math_kernel
def grow(
    pyramid: Pyramid, lattice: Lattice, known: NDArray[np.intp], clear: float, stagger: float, plain: bool
) -> NDArray[np.intp]:
    """Fill in every corner that can be reached from the `known` cells. Give all filled cells, as (N, 2) row, column."""
    rows, columns = lattice.shape[:2]
    queue = np.empty((rows * columns, 2), np.intp)
    count, done, misses = len(known), 0, 0.0
    for index in range(count):
        queue[index, 0], queue[index, 1] = known[index, 0], known[index, 1]
    # Noise offers a corner near any guess, but not as near as a chequer does.
    while done < count and misses < MAX_USUAL_MISS**2 * (count + _MISSES_FORGIVEN):
        from_row, from_column = queue[done, 0], queue[done, 1]
        expected = -lattice[from_row, from_column, CONTRAST].real
        done += 1
        for row_step, column_step in ((0, 1), (1, 0), (0, -1), (-1, 0)):
            row, column = from_row + row_step, from_column + column_step
            if 0 <= row < rows and 0 <= column < columns and lattice[row, column, CONTRAST] == 0:
                guess, along, down = predict(lattice, row, column, from_row, from_column, stagger)
                start = guess
                if not plain:
                    turn = 1 if column_step else -1
                    start = _along_edge(pyramid, lattice[from_row, from_column], guess, turn, clear)
                position, contrast = probe(pyramid, start, along, down, 1.0 if expected > 0 else -1.0, clear)
                if contrast / expected > MAX_FADING:
                    place(lattice, row, column, (position, along, down), contrast)
                    queue[count, 0], queue[count, 1] = row, column
                    count += 1
                    miss = position - start
                    misses += (cross(miss, along) ** 2 + cross(miss, down) ** 2) / cross(along, down) ** 2
    for index in range(count):
        row, column = queue[index, 0], queue[index, 1]
        _, lattice[row, column, ALONG], lattice[row, column, DOWN] = predict(lattice, row, column, row, column, stagger)
    return queue[:count]


def turn_upright(lattice: Lattice, size: tuple[int, int]) -> Lattice | None:
    """Turn a lattice so that it has `size` columns and rows, or give None if no turn does.

    Of the turns that fit, the best starts on a dark square, as our prints do; then, its rows run to the right.
    """
    if sorted(lattice.shape[:2]) != sorted(size):
        return None
    if lattice.shape[1::-1] != size:
        lattice = quarter_turn(lattice)
    turns = [lattice, quarter_turn(lattice)] if size[0] == size[1] else [lattice]
    turns += [turn[::-1, ::-1] * [1, -1, -1, 1] for turn in turns]

    def merit(turn: Lattice) -> tuple[bool, float]:
        return turn[::2, ::2, CONTRAST].real.sum() < 0, turn[..., ALONG].real.sum()

    return np.ascontiguousarray(max(turns, key=merit))


def quarter_turn(lattice: Lattice) -> Lattice:
    """Turn a lattice as `np.rot90` turns an array."""
    return np.rot90(lattice)[..., [POSITION, DOWN, ALONG, CONTRAST]] * [1, 1, -1, -1]


def has_corner(lattice: Lattice) -> NDArray[np.bool_]:
    return np.asarray(lattice[..., CONTRAST] != 0)


def usual_step_px(lattice: Lattice) -> float:
    """Give the mean length of a lattice's steps."""
    return float(np.abs(lattice[has_corner(lattice)][:, [ALONG, DOWN]]).mean())


def merge(lattice: Lattice, other: Lattice) -> Lattice | None:
    """Fill a lattice's empty cells from another of its size, or give None if the two can't lie on one board."""
    cells, others = np.argwhere(has_corner(lattice)), np.argwhere(has_corner(other))
    cells, others = (each[:: len(each) // _CELLS_COMPARED + 1] for each in (cells, others))
    apart = others - cells[:, None]
    near, far = np.unravel_index(np.abs(apart).sum(axis=2).argmin(), apart.shape[:2])
    (rows, columns), (position, along, down, _) = apart[near, far], lattice[tuple(cells[near])]
    miss = other[tuple(others[far])][POSITION] - (position + along * columns + down * rows)
    if abs(miss) > MAX_MISS * max(abs(along), abs(down)) * (abs(rows) + abs(columns) + 1):
        return None
    return np.where(has_corner(lattice)[..., None], lattice, other)
