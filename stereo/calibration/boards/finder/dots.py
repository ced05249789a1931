"""Grids of round dots: blobs, and the lattice that they form."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.calibration.boards.finder.lattice import CONTRAST, place, predict
from stereo.calibration.boards.finder.noise import noise_level
from stereo.calibration.boards.finder.pyramid import Grey, Pyramid, cross, rescale
from stereo.geometry.arrays import Floats
from stereo.support.compiling import fast_math_kernel

BLOCK_PX = 51
MIN_AREA_PX = 12
MIN_OUTLINE_PX = 8
MIN_DOTS = 9
MAX_SEEDS_A_LEVEL = 60
MAX_GRID_SPAN = 200

Complex = NDArray[np.complex128]


class DotGrid(NamedTuple):
    """Dots on a square lattice."""

    cells: Complex
    """Each dot's column + i row."""
    dots: Complex
    """(N, 4) position, steps along and down to the next dots, and area, in pixels."""
    light: bool
    """Whether the dots are lighter than their ground."""


def find_dot_grids(pyramid: Pyramid) -> Iterator[DotGrid]:
    """Yield every grid of dots, those with the largest dots first."""
    for level in reversed(range(len(pyramid))):
        if min(pyramid[level].shape) < BLOCK_PX:
            continue
        scale = float(1 << level)
        for light, mask in enumerate(_threshold(pyramid[level])):
            centres, areas, shapes = _round_blobs(mask)
            for cells, dots in _grids(centres, areas, shapes):
                dots[:, 0] = [rescale(position, scale) for position in dots[:, 0].tolist()]
                yield DotGrid(cells, dots * [1, scale, scale, scale**2], bool(light))


def _threshold(grey: Grey) -> Iterator[NDArray[np.uint8]]:
    """Mark what is darker than its surroundings, then what is lighter, by more than the noise."""
    smooth = cv2.blur(grey, (3, 3))
    surroundings = cv2.blur(grey, (BLOCK_PX, BLOCK_PX))
    margin = cv2.convertScaleAbs(surroundings, alpha=0.08, beta=2 + noise_level(grey))
    for difference in (cv2.subtract(surroundings, smooth), cv2.subtract(smooth, surroundings)):
        yield (difference > margin).view(np.uint8)


def _round_blobs(mask: NDArray[np.uint8]) -> tuple[Complex, Floats, Floats]:
    """Give the centres, areas and (N, 3) second moments xx, xy, yy of the blobs that are filled ellipses."""
    outlines = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    outlines = [outline for outline in outlines if MIN_OUTLINE_PX <= len(outline) <= 4 * BLOCK_PX]
    points = np.concatenate([np.empty((0, 1, 2), np.int32), *outlines])[:, 0]
    table = _ellipses(points, np.cumsum([0, *map(len, outlines)]))
    return table[:, 0] + 1j * table[:, 1], table[:, 2].copy(), table[:, 3:]


@fast_math_kernel
def _ellipses(points: NDArray[np.int32], starts: NDArray[np.intp]) -> Floats:
    """Give x, y, area, xx, xy and yy of each outline that is an ellipse's, by Green's theorem."""
    table, count = np.empty((len(starts), 6)), 0
    for index in range(len(starts) - 1):
        outline = points[starts[index] : starts[index + 1]]
        area = x = y = xx = xy = yy = x0 = y0 = 0.0  # Measured from the last point, where the outline closes.
        for point in outline:
            x1, y1 = float(point[0] - outline[-1, 0]), float(point[1] - outline[-1, 1])
            # Holes run the other way round, so their area comes out negative.
            part = (x1 * y0 - x0 * y1) / 2
            area, x, y = area + part, x + part * (x0 + x1) / 3, y + part * (y0 + y1) / 3
            xx, yy = xx + part * (x0**2 + x0 * x1 + x1**2) / 6, yy + part * (y0**2 + y0 * y1 + y1**2) / 6
            xy += part * (2 * x0 * y0 + x0 * y1 + x1 * y0 + 2 * x1 * y1) / 12
            x0, y0 = x1, y1
        if not MIN_AREA_PX / 2 <= area <= BLOCK_PX**2:
            continue
        x, y = x / area, y / area
        xx, xy, yy = xx / area - x * x, xy / area - x * y, yy / area - y * y
        spread = max(xx * yy - xy**2, 1e-9) ** 0.5
        if area > 0.9 * 4 * np.pi * spread and xx + yy < 5 * spread:
            # The outline runs through the outer pixels' centres.
            table[count] = x + outline[-1, 0], y + outline[-1, 1], area + len(outline) / 2, xx, xy, yy
            count += 1
    return table[:count]


def _grids(centres: Complex, areas: Floats, shapes: Floats) -> Iterator[tuple[Complex, Complex]]:
    spent = np.zeros(len(centres), bool)
    for seed in np.argsort(-areas)[:MAX_SEEDS_A_LEVEL] if len(centres) >= MIN_DOTS else ():
        if not spent[seed] and (steps := _first_steps(centres, areas, shapes, seed)) is not None:
            cells, members, dots = _grow(centres, areas, seed, *steps)
            if len(members) >= MIN_DOTS:
                spent[members] = True
                yield cells, dots


def _first_steps(centres: Complex, areas: Floats, shapes: Floats, seed: int) -> tuple[complex, complex] | None:
    """Find a dot's two nearest neighbours at a right angle, as judged where the dot would be round."""
    xx, xy, yy = shapes[seed]
    steps = centres[(areas > areas[seed] / 2) & (areas < areas[seed] * 2)] - centres[seed]
    rounded = np.column_stack([steps.real, steps.imag]) @ np.linalg.cholesky([[yy, -xy], [-xy, xx]]) @ [1, 1j]
    nearest = np.argsort(np.abs(rounded))[1:6]
    for other in nearest[1:]:
        ratio = rounded[other] / rounded[nearest[0]]
        if abs(ratio.real) < 0.4 and abs(ratio.imag) < 1.5:
            return complex(steps[nearest[0]]), complex(steps[other] * np.sign(ratio.imag))
    return None


@fast_math_kernel
def _grow(
    centres: Complex, areas: Floats, seed: int, along: complex, down: complex
) -> tuple[Complex, NDArray[np.intp], Complex]:
    """Grow a grid from one blob. Give its cells, which blobs they are, and their dots."""
    middle = min(len(centres) // 2, MAX_GRID_SPAN) + 1
    lattice = np.zeros((2 * middle + 1, 2 * middle + 1, 4), np.complex128)
    place(lattice, middle, middle, (centres[seed], along, down), areas[seed])
    queue, free = np.empty((len(centres), 3), np.intp), np.ones(len(centres), np.bool_)
    queue[0, 0], queue[0, 1], queue[0, 2], free[seed] = middle, middle, seed, False
    count, done = 1, 0
    while done < count:
        from_row, from_column, from_area = queue[done, 0], queue[done, 1], areas[queue[done, 2]]
        done += 1
        for row_step, column_step in ((0, 1), (1, 0), (0, -1), (-1, 0)):
            row, column = from_row + row_step, from_column + column_step
            if min(row, column) < 0 or max(row, column) > 2 * middle or lattice[row, column, CONTRAST] != 0:
                continue
            guess, along, down = predict(lattice, row, column, from_row, from_column, 0.0)
            for blob in range(len(centres)):
                miss = max(abs(cross(centres[blob] - guess, along)), abs(cross(centres[blob] - guess, down)))
                if miss < 0.3 * cross(along, down) and free[blob] and 0.5 < areas[blob] / from_area < 2:
                    place(lattice, row, column, (centres[blob], along, down), areas[blob])
                    queue[count, 0], queue[count, 1], queue[count, 2], free[blob] = row, column, blob, False
                    count += 1
                    break
    cells, dots = np.empty(count, np.complex128), np.empty((count, 4), np.complex128)
    for index in range(count):
        row, column, blob = queue[index, 0], queue[index, 1], queue[index, 2]
        _, dots[index, 1], dots[index, 2] = predict(lattice, row, column, row, column, 0.0)
        cells[index], dots[index, 0], dots[index, 3] = complex(column, row), centres[blob], areas[blob]
    return cells, queue[:count, 2], dots
