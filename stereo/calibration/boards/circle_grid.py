"""Grids of circles."""

from dataclasses import KW_ONLY, dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.calibration.boards.artwork import Artwork
from stereo.calibration.boards.board import Board, check_length, checked_size, grid_points_m, in_mm
from stereo.formats.images import Image, to_grey, to_uint8
from stereo.support.errors import InputError


@dataclass(frozen=True)
class CircleGrid(Board):
    """Rows of equal circles, seen whole."""

    circles: tuple[int, int]
    """Circles in a row, and rows."""
    pitch_m: float
    """From one centre to the next in its row."""
    diameter_m: float
    _: KW_ONLY
    asymmetric: bool = False
    """Rows lie half a pitch apart, and every second one is shifted by half a pitch."""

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
    def points_m(self) -> NDArray[np.float64]:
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

    def detect(self, image: Image) -> NDArray[np.float64] | None:
        kind = cv2.CALIB_CB_ASYMMETRIC_GRID if self.asymmetric else cv2.CALIB_CB_SYMMETRIC_GRID
        flags = kind | cv2.CALIB_CB_CLUSTERING
        found, centres = cv2.findCirclesGrid(to_uint8(to_grey(image)), self.circles, flags=flags)
        return centres.reshape(-1, 2).astype(np.float64) if found else None
