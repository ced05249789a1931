"""What every calibration board offers."""

import math
from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from stereo.calibration.boards.artwork import Artwork, Pattern
from stereo.formats.images import Image
from stereo.support.errors import InputError

MAX_POINTS_A_SIDE = 200


class Board(ABC):
    """A flat target. Its frame starts at the first point, with x along a row, y down the rows and z into the board.

    `str(board)` gives the text that `parse_board` reads.
    """

    @property
    @abstractmethod
    def grid_size(self) -> tuple[int, int]:
        """The columns and rows of points."""

    @property
    @abstractmethod
    def points_m(self) -> NDArray[np.float64]:
        """(N, 3) corners or circle centres, row by row, with z = 0."""

    @property
    @abstractmethod
    def artwork(self) -> Artwork:
        """The shapes to print."""

    @abstractmethod
    def detect(self, image: Image) -> NDArray[np.float64] | None:
        """Find the board's points.

        Returns:
            (N, 2) pixels in the order of `points_m`, NaN where unseen; or None if the board isn't there.
        """

    @property
    def symmetries(self) -> tuple[NDArray[np.intp], ...]:
        """The orders that a finder may confuse, identity first: `pixels[order]` is the same view, the board turned."""
        centred = self.points_m[:, :2] - self.points_m[:, :2].mean(axis=0)
        turned = np.round(centred / np.abs(centred).max(), 6) @ [1, 1j]
        index_of = {point: index for index, point in enumerate(turned)}
        orders = ([index_of.get(point, -1) for point in turned * turn] for turn in (1, -1, 1j, -1j))
        return tuple(np.array(order, np.intp) for order in orders if -1 not in order)

    def pattern(self, pixels_per_m: float) -> Pattern:
        """Draw the print: a grey image, and where its top-left edge lies in the board's frame, in metres."""
        return self.artwork.rasterise(pixels_per_m)


def grid_points_m(size: tuple[int, int], pitch_m: float) -> NDArray[np.float64]:
    """Lay out columns x rows points, row by row."""
    row, column = np.divmod(np.arange(size[0] * size[1]), size[0])
    return np.column_stack([column, row, np.zeros_like(row)]) * float(pitch_m)


def checked_size(name: str, size: tuple[int, int], least: int) -> tuple[int, int]:
    """Give columns and rows as a tuple of integers, or refuse them."""
    if len(size) != 2 or not all(count == int(count) and least <= count <= MAX_POINTS_A_SIDE for count in size):
        raise InputError(f"{name} must be columns and rows, each from {least} to {MAX_POINTS_A_SIDE}, not {size}.")
    return int(size[0]), int(size[1])


def check_length(name: str, length_m: float) -> None:
    """Refuse a length that isn't positive and finite."""
    if not 0 < length_m < math.inf:
        raise InputError(f"{name} must be a positive length in metres, not {length_m}.")


def in_mm(length_m: float) -> str:
    """Write a length as users type it."""
    return f"{np.format_float_positional(round(length_m * 1000, 9), trim='-')}mm"
