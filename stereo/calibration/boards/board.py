"""What every calibration board offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from stereo.calibration.boards.artwork import Artwork, Pattern
from stereo.calibration.boards.projection import Projection, corner_bias_px, free_form_projection, lens_projection
from stereo.formats.images import Image
from stereo.geometry import Camera
from stereo.geometry.arrays import Floats
from stereo.support.errors import InputError

MAX_POINTS_A_SIDE = 200
MIN_POINTS = 4
_PLAUSIBLE_BIAS_PX, _PLAUSIBLE_BIAS_MEDIANS = 1.0, 4.0


@dataclass(frozen=True, eq=False)
class Sighting:
    """A board in one image, as measured, before the bending of its print is allowed for."""

    board: "Board"
    """The board as it is printed: a ChArUco board's layout may differ from the stated one."""
    raw_pixels: Floats
    """(N, 2), NaN where unseen."""
    reach_m: Floats
    """(N, 2) how far each measurement reached along the board's x and y."""
    alternatives: tuple["Sighting", ...] = ()
    """The same image read with other layouts, where it can't tell them apart."""

    @property
    def count(self) -> int:
        """The number of points seen."""
        return int(np.isfinite(self.raw_pixels[:, 0]).sum())

    @cached_property
    def first_pixels(self) -> Floats:
        """The (N, 2) points without the bias from perspective and distortion, as this image alone tells it."""
        return self._corrected(free_form_projection)

    def pixels_through(self, camera: Camera) -> Floats:
        """The (N, 2) points without that bias, as a known lens tells it."""
        pixels = self._corrected(partial(lens_projection, camera=camera))
        return np.where(np.isfinite(pixels), pixels, self.first_pixels)

    def _corrected(self, fit_projection: Callable[[Floats, Floats], Projection]) -> Floats:
        seen = ~np.isnan(self.raw_pixels[:, 0])
        plane_m, pixels = self.board.points_m[seen, :2], self.raw_pixels.copy()
        bias = self.board.bias_px(fit_projection(plane_m, pixels[seen]), plane_m, self.reach_m[seen])
        # At a fisheye's rim a fitted map may fold, and it then tells nothing of the bias there.
        sizes = np.hypot(*bias.T)
        if (sizes > _PLAUSIBLE_BIAS_PX).any():
            bias[sizes > max(_PLAUSIBLE_BIAS_PX, _PLAUSIBLE_BIAS_MEDIANS * np.nanmedian(sizes))] = 0
        pixels[seen] -= bias
        return pixels


class Board(ABC):
    """A flat target. Its frame starts at the first point, with x along a row, y down the rows and z into the board.

    `str(board)` gives the text that `parse_board` reads.
    """

    point_name: ClassVar[str] = "inner corner"
    advice_if_unseen: ClassVar[str] = "Check the board's kind, and that it is sharp, lit and in view."

    @property
    @abstractmethod
    def grid_size(self) -> tuple[int, int]:
        """The columns and rows of points."""

    @property
    @abstractmethod
    def points_m(self) -> Floats:
        """(N, 3) corners or circle centres, row by row, with z = 0."""

    @property
    @abstractmethod
    def artwork(self) -> Artwork:
        """The shapes to print."""

    @abstractmethod
    def sight(self, image: Image) -> Sighting | None:
        """Find and measure the board, or give None if it isn't there."""

    @abstractmethod
    def recognise(self, image: Image) -> Self | None:
        """Tell which board of this kind an image shows. A photo can't tell lengths, so they are this board's."""

    def renumbers(self, stated: "Board") -> bool:
        """Tell whether this is the stated board with other ids on its markers."""
        return False

    def bias_px(self, project: Projection, plane_m: Floats, reach_m: Floats) -> Floats:
        """Find how far from the truth (N, 2) points are measured, when the board is seen through `project`."""
        return corner_bias_px(project, plane_m, reach_m)

    def detect(self, image: Image) -> Floats | None:
        """Find the board's points in a grey or RGB image.

        Returns:
            (N, 2) pixels in the order of `points_m`, NaN where unseen; or None if the board isn't there.
        """
        sighting = self.sight(image)
        return None if sighting is None else sighting.first_pixels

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


def grid_points_m(size: tuple[int, int], pitch_m: float) -> Floats:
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
