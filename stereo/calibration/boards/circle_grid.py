"""Grids of circles."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from stereo.calibration.boards import finder
from stereo.calibration.boards.artwork import Artwork
from stereo.calibration.boards.board import (
    MAX_POINTS_A_SIDE,
    Board,
    Sighting,
    check_length,
    checked_size,
    grid_points_m,
    in_mm,
)
from stereo.calibration.boards.projection import Projection, disc_bias_px
from stereo.formats.images import Image
from stereo.geometry.arrays import Floats
from stereo.support.errors import InputError

_MAX_STRAY_BLOBS = 2


@dataclass(frozen=True)
class CircleGrid(Board):
    """Rows of equal circles, dark on light or light on dark, seen whole."""

    circles: tuple[int, int]
    """Circles in a row, and rows."""
    pitch_m: float
    """From one centre to the next in its row."""
    diameter_m: float
    _: KW_ONLY
    asymmetric: bool = False
    """Rows lie half a pitch apart, and every second one is shifted by half a pitch."""

    point_name: ClassVar[str] = "centre"

    def __post_init__(self) -> None:
        object.__setattr__(self, "circles", checked_size("circles", self.circles, least=3))
        check_length("pitch_m", self.pitch_m)
        check_length("diameter_m", self.diameter_m)
        if self.diameter_m >= self.pitch_m * (0.5**0.5 if self.asymmetric else 1):
            raise InputError("Circles of this diameter would touch. Give the pitch first, then the diameter.")

    def __str__(self) -> str:
        lengths = f"{in_mm(self.pitch_m)}:{in_mm(self.diameter_m)}"
        return "circles:{}x{}:{}{}".format(*self.circles, lengths, ":asymmetric" * self.asymmetric)

    @property
    def grid_size(self) -> tuple[int, int]:
        return self.circles

    @property
    def points_m(self) -> Floats:
        points = grid_points_m(self.circles, 1)
        if self.asymmetric:
            points[:, 0] += points[:, 1] % 2 / 2
            points[:, 1] /= 2
        return points * self.pitch_m

    @property
    def artwork(self) -> Artwork:
        centres = self.points_m[:, :2]
        right, bottom = centres.max(axis=0) + self.pitch_m
        discs = np.column_stack([centres, np.full(len(centres), self.diameter_m / 2)])
        return Artwork((-self.pitch_m, -self.pitch_m, right, bottom), discs=discs)

    def sight(self, image: Image) -> Sighting | None:
        for pyramid in finder.pyramids(image):
            for grid in finder.find_dot_grids(pyramid):
                order = self._match(grid.cells, grid.dots[:, 0])
                if order is not None:
                    centres = finder.measure_dots(pyramid[0], grid.dots[order], grid.light)
                    if not np.isnan(centres).any():
                        return Sighting(self, centres, np.full_like(centres, self.diameter_m / 2))
        return None

    def recognise(self, image: Image) -> Self | None:
        grid = max(finder.find_dot_grids(finder.build_pyramid(image)), key=lambda grid: len(grid.cells), default=None)
        if grid is None:
            return None
        slanted = grid.cells * (1 + 1j)
        plain, staggered = ([int(np.ptp(axis)) + 1 for axis in (z.real, z.imag)] for z in (grid.cells, slanted))
        plain.sort(reverse=self.circles[0] >= self.circles[1])
        sizes = [(plain, False), ([staggered[0] // 2, staggered[1]], True), ([staggered[1] // 2, staggered[0]], True)]
        for (columns, rows), asymmetric in sizes:
            if min(columns, rows) >= 3 and max(columns, rows) <= MAX_POINTS_A_SIDE:
                diameter_m = min(self.diameter_m, 0.7 * self.pitch_m) if asymmetric else self.diameter_m
                board = replace(self, circles=(columns, rows), diameter_m=diameter_m, asymmetric=asymmetric)
                if board._match(grid.cells, grid.dots[:, 0]) is not None:
                    return board
        return None

    def bias_px(self, project: Projection, plane_m: Floats, reach_m: Floats) -> Floats:
        return disc_bias_px(project, plane_m, reach_m)

    def _match(self, cells: NDArray[np.complex128], pixels: NDArray[np.complex128]) -> list[int] | None:
        """Find which cell of a square lattice each circle is. An asymmetric grid is one seen along its diagonals."""
        wanted = self.points_m[:, :2] @ [1, 1j] / self.pitch_m
        wanted = np.round(wanted * (1 + 1j) if self.asymmetric else wanted)
        if not 0 <= len(cells) - len(wanted) <= _MAX_STRAY_BLOBS:
            return None
        index_of = {cell: index for index, cell in enumerate(cells.tolist())}
        orders = []
        for turned in (wanted * turn for turn in (1, 1j, -1, -1j)):
            # The first of the sorted circles is among the first few sorted cells, whichever of those are strays.
            for first in np.sort(cells)[: _MAX_STRAY_BLOBS + 1]:
                order = [index_of.get(cell, -1) for cell in (turned - np.sort(turned)[0] + first).tolist()]
                if -1 not in order:
                    orders.append(order)
        return max(orders, key=lambda order: (pixels[order[1]] - pixels[order[0]]).real, default=None)
