"""The plain chessboard."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stereo.calibration.boards import finder
from stereo.calibration.boards.artwork import Artwork, black_squares
from stereo.calibration.boards.board import (
    MAX_POINTS_A_SIDE,
    Board,
    Sighting,
    check_length,
    checked_size,
    grid_points_m,
    in_mm,
)
from stereo.formats.images import Image
from stereo.geometry.arrays import Floats

MAX_HIDDEN_SHARE = 0.1


@dataclass(frozen=True)
class Chessboard(Board):
    """A chequer whose every row and column is seen. Its size counts the corners where four squares meet."""

    inner_corners: tuple[int, int]
    """Columns and rows."""
    square_m: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "inner_corners", checked_size("inner_corners", self.inner_corners, least=3))
        check_length("square_m", self.square_m)

    def __str__(self) -> str:
        return "chessboard:{}x{}:{}".format(*self.inner_corners, in_mm(self.square_m))

    @property
    def grid_size(self) -> tuple[int, int]:
        return self.inner_corners

    @property
    def points_m(self) -> Floats:
        return grid_points_m(self.inner_corners, self.square_m)

    @property
    def artwork(self) -> Artwork:
        (columns, rows), side = self.inner_corners, self.square_m
        sheet = (-1.5 * side, -1.5 * side, (columns + 0.5) * side, (rows + 0.5) * side)
        return Artwork(sheet, rectangles=black_squares(columns + 1, rows + 1, side))

    def sight(self, image: Image) -> Sighting | None:
        for pyramid in finder.pyramids(image):
            for lattice in finder.find_chequers(pyramid, max(self.inner_corners)):
                upright = finder.turn_upright(lattice, self.inner_corners)
                if upright is not None and (found := _fit_most(pyramid, upright)) is not None:
                    return Sighting(self, found[:, :2], found[:, 2:] * self.square_m)
        return None

    def recognise(self, image: Image) -> Self | None:
        for pyramid in finder.pyramids(image):
            for lattice in sorted(finder.find_chequers(pyramid, MAX_POINTS_A_SIDE), key=lambda lattice: -lattice.size):
                if max(lattice.shape) <= MAX_POINTS_A_SIDE and _fit_most(pyramid, lattice) is not None:
                    columns, rows = sorted(lattice.shape[:2], reverse=self.inner_corners[0] >= self.inner_corners[1])
                    return replace(self, inner_corners=(columns, rows))
        return None


def _fit_most(pyramid: "finder.Pyramid", lattice: "finder.Lattice") -> Floats | None:
    found = finder.fit_corners(finder.evenly_lit(pyramid, lattice), lattice.reshape(-1, 4), finder.CLEAR)
    return found if np.isnan(found[:, 0]).mean() <= MAX_HIDDEN_SHARE else None
