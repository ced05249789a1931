"""The plain chessboard."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.calibration.boards.artwork import Artwork, black_squares
from stereo.calibration.boards.board import Board, check_length, checked_size, grid_points_m, in_mm
from stereo.formats.images import Image, to_grey, to_uint8


@dataclass(frozen=True)
class Chessboard(Board):
    """A chequer that is seen whole. Its size counts the corners where four squares meet, not the squares."""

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
    def points_m(self) -> NDArray[np.float64]:
        return grid_points_m(self.inner_corners, self.square_m)

    @property
    def artwork(self) -> Artwork:
        (columns, rows), side = self.inner_corners, self.square_m
        sheet = (-1.5 * side, -1.5 * side, (columns + 0.5) * side, (rows + 0.5) * side)
        return Artwork(sheet, rectangles=black_squares(columns + 1, rows + 1, side))

    def detect(self, image: Image) -> NDArray[np.float64] | None:
        grey = to_uint8(to_grey(image))
        flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_FAST_CHECK
        found, corners = cv2.findChessboardCorners(grey, self.inner_corners, flags=flags)
        if not found:
            return None
        stop = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 30, 1e-3)
        return cv2.cornerSubPix(grey, corners, (5, 5), (-1, -1), stop).reshape(-1, 2).astype(np.float64)
