"""Grids of round dots: blobs, the lattice that they form, and their centroids."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.calibration.boards.finder.lattice import predict
from stereo.calibration.boards.finder.pyramid import Grey, Pyramid, cross, rescale
from stereo.geometry.arrays import Floats

BLOCK_PX = 51
MIN_AREA_PX = 12
MIN_DOTS = 9
MAX_SEEDS_A_LEVEL = 60
MAX_GRID_SPAN = 300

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
    noise = float(np.median(cv2.absdiff(grey, smooth)[::7, ::7]))
    surroundings = cv2.blur(grey, (BLOCK_PX, BLOCK_PX))
    margin = cv2.convertScaleAbs(surroundings, alpha=0.08, beta=2 + noise)
    for difference in (cv2.subtract(surroundings, smooth), cv2.subtract(smooth, surroundings)):
        yield (difference > margin).view(np.uint8)


def _round_blobs(mask: NDArray[np.uint8]) -> tuple[Complex, Floats, Floats]:
    """Give the centres, areas and (N, 3) second moments xx, xy, yy of the blobs that are filled ellipses."""
    blobs = []
    for outline in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        # Holes run the other way round, so their signed area is positive.
        if len(outline) >= 8 and MIN_AREA_PX / 2 <= -cv2.contourArea(outline, oriented=True) <= BLOCK_PX**2:
            moments = cv2.moments(outline)
            area = moments["m00"]
            xx, xy, yy = (moments[name] / area for name in ("mu20", "mu11", "mu02"))
            spread = max(xx * yy - xy**2, 1e-9) ** 0.5
            if area > 0.9 * 4 * np.pi * spread and xx + yy < 5 * spread:
                # The outline runs through the outer pixels' centres.
                blobs.append((moments["m10"] / area, moments["m01"] / area, area + len(outline) / 2, xx, xy, yy))
    table = np.reshape(blobs, (-1, 6))
    return table[:, 0] + 1j * table[:, 1], table[:, 2], table[:, 3:]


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


def _grow(
    centres: Complex, areas: Floats, seed: int, along: complex, down: complex
) -> tuple[Complex, list[int], Complex]:
    middle = min(len(centres), MAX_GRID_SPAN) + 1
    lattice = np.zeros((2 * middle + 1, 2 * middle + 1, 4), np.complex128)
    lattice[middle, middle] = centres[seed], along, down, areas[seed]
    cells, members, free = [(middle, middle)], [seed], centres.copy()
    free[seed] = np.inf
    for from_row, from_column in cells:
        for row_step, column_step in ((0, 1), (1, 0), (0, -1), (-1, 0)):
            row, column = from_row + row_step, from_column + column_step
            if min(row, column) > 0 and max(row, column) < 2 * middle and not lattice[row, column, 3]:
                guess, along, down = predict(lattice, row, column, from_row, from_column)
                dot = int(np.abs(free - guess).argmin())
                miss, growth = complex(free[dot] - guess), areas[dot] / lattice[from_row, from_column, 3].real
                if max(abs(cross(miss, along)), abs(cross(miss, down))) < 0.3 * cross(along, down) and 0.5 < growth < 2:
                    lattice[row, column], free[dot] = (centres[dot], along, down, areas[dot]), np.inf
                    cells.append((row, column))
                    members.append(dot)
    dots = [(lattice[cell][0], *predict(lattice, *cell, *cell)[1:], lattice[cell][3]) for cell in cells]
    return np.array(cells) @ [1j, 1], members, np.array(dots)


def measure_dots(grey: Grey, dots: Complex, light: bool) -> Floats:
    """Give the (N, 2) centroids of a grid's dots. NaN where one is cut off or isn't round."""
    return np.array([_measure_dot(grey, *dot, light) for dot in dots.tolist()])


def _measure_dot(
    grey: Grey, centre: complex, along: complex, down: complex, area: complex, light: bool
) -> tuple[float, float]:
    cell_area = cross(along, down)
    if cell_area <= 0:
        return np.nan, np.nan
    radius = min((area.real / np.pi / cell_area) ** 0.5, 0.47)
    for _ in range(2):
        # All lengths here are in steps of the grid. The ground is read from a ring in the gap between the dots.
        gap = min(1 - 2 * radius, 1.5 * radius)
        inner, outer = radius + 0.35 * gap, radius + 0.65 * gap
        half_x, half_y = outer * np.hypot(along.real, down.real), outer * np.hypot(along.imag, down.imag)
        left, top = max(int(centre.real - half_x), 0), max(int(centre.imag - half_y), 0)
        patch = grey[top : int(centre.imag + half_y) + 2, left : int(centre.real + half_x) + 2].astype(np.float32)
        x = np.arange(patch.shape[1], dtype=np.float32) + (left - centre.real)
        y = np.arange(patch.shape[0], dtype=np.float32)[:, None] + (top - centre.imag)
        distance = np.hypot(x * down.imag - y * down.real, y * along.real - x * along.imag) / cell_area
        rows, columns = np.nonzero((distance > inner) & (distance < outer))
        core = patch[distance < 0.6 * radius]
        if len(rows) < 6 or not len(core):
            return np.nan, np.nan
        design = np.column_stack([np.ones(len(rows)), x[columns], y[rows, 0]])
        ground, by_x, by_y = np.linalg.solve(design.T @ design + 1e-9 * np.eye(3), design.T @ patch[rows, columns])
        contrast = core.mean() - ground
        if contrast * (1 if light else -1) < 1:
            return np.nan, np.nan
        # Uneven light scales a dot and its ground alike. Clipping keeps the noise of flat parts out of the centroid.
        lit = np.maximum(1 + (by_x * x + by_y * y) / max(ground, abs(contrast)), 0.1)
        cover = np.clip(((patch - ground - by_x * x - by_y * y) / (contrast * lit) - 0.15) / 0.7, 0, 1)
        cover *= distance < (inner + outer) / 2
        total = float(cover.sum()) + 1e-9
        centre += complex(cover.sum(axis=0) @ x, cover.sum(axis=1) @ y[:, 0]) / total
        radius = min((total / np.pi / cell_area) ** 0.5, 0.47)
    is_round = np.count_nonzero((cover > 0.5) != (distance < radius)) < 0.1 * total + 2 * total**0.5
    is_whole = max(cover[[0, -1]].max(), cover[:, [0, -1]].max()) < 0.5
    return (centre.real, centre.imag) if is_round and is_whole else (np.nan, np.nan)
