"""What is printed on a board, as shapes that both the PDF and the simulator draw."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Pattern(NamedTuple):
    """A board's print as an image, whose x and y run along the board's."""

    image: NDArray[np.uint8]
    """Each pixel is the share of its area that is white, from 0 to 255."""
    origin_m: tuple[float, float]
    """Where the image's top-left edge (not its first pixel's centre) lies in the board's frame."""


@dataclass(frozen=True, eq=False)
class Artwork:
    """Shapes that don't overlap, black on white, in metres in the board's frame."""

    sheet: tuple[float, float, float, float]
    """Left, top, right and bottom, the clear margin included."""
    rectangles: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 4)))
    """(N, 4) left, top, right and bottom."""
    discs: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 3)))
    """(N, 3) centre and radius."""
    inverted: bool = False
    """White on black instead."""

    @property
    def ink_size_m(self) -> NDArray[np.float64]:
        """The width and height of what is black."""
        centres, radii = self.discs[:, :2], self.discs[:, 2:]
        extremes = np.vstack([self.rectangles.reshape(-1, 2), centres - radii, centres + radii])
        return np.asarray(np.ptp(np.reshape(self.sheet, (2, 2)) if self.inverted else extremes, axis=0))

    def rasterise(self, pixels_per_m: float) -> Pattern:
        """Draw the sheet with anti-aliased edges, so that no edge moves to a pixel boundary."""
        origin = np.array(self.sheet[:2])
        width, height = np.ceil((np.array(self.sheet[2:]) - origin) * pixels_per_m - 1e-6).astype(int)
        ink = np.zeros((height, width), np.float32)
        for left, top, right, bottom in (self.rectangles - np.tile(origin, 2)) * pixels_per_m:
            (columns, across), (rows, down) = _cover(left, right, width), _cover(top, bottom, height)
            ink[rows, columns] += np.outer(down, across)
        for x, y, radius in (self.discs - [*origin, 0]) * pixels_per_m:
            columns, _ = _cover(x - radius - 1, x + radius + 1, width)
            rows, _ = _cover(y - radius - 1, y + radius + 1, height)
            grid_y, grid_x = np.ogrid[rows, columns]
            ink[rows, columns] += np.clip(radius + 0.5 - np.hypot(grid_x + 0.5 - x, grid_y + 0.5 - y), 0, 1)
        white = ink if self.inverted else 1 - ink
        return Pattern(np.rint(255 * white.clip(0, 1)).astype(np.uint8), (self.sheet[0], self.sheet[1]))


def _cover(start: float, end: float, size: int) -> tuple[slice, NDArray[np.float64]]:
    """Find the pixels that an interval touches, and the share of each that it covers."""
    first, last = max(int(start), 0), min(int(np.ceil(end)), size)
    return slice(first, last), np.diff(np.clip(np.arange(first, last + 1), start, end))


def black_squares(columns: int, rows: int, square_m: float, *, first_is_black: bool = True) -> NDArray[np.float64]:
    """List the black squares of a chequer whose first inner corner is the origin."""
    row, column = np.nonzero(np.add.outer(np.arange(rows), np.arange(columns)) % 2 != first_is_black)
    return np.column_stack([column - 1, row - 1, column, row]) * np.float64(square_m)


def black_cells(markers: NDArray[np.bool_], top_lefts: NDArray[np.float64], side_m: float) -> NDArray[np.float64]:
    """List the black cells of (N, side, side) markers, which are true where white, at (N, 2) x and y."""
    marker, row, column = np.nonzero(~markers)
    cells = np.column_stack([column, row, column + 1, row + 1]) * (side_m / markers.shape[1])
    return np.asarray(cells + np.tile(top_lefts[marker], 2))
