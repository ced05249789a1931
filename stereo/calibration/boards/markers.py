"""Naming a ChArUco board's corners from its markers.

Two markers that touch at a corner tell that corner's place in the image, and their ids tell the board's layout.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

MIN_AGREEMENT = 0.85
MIN_PAIRS = 2
WINDOW_PX = 9


def marker_squares(ids: NDArray[np.intp], columns: int, starts_with_marker: bool) -> NDArray[np.intp]:
    """Give each marker's square as (..., 2) column and row."""
    # Markers take every second square in reading order. With an even width, odd rows start on the other colour.
    row, column = np.divmod(2 * ids + (not starts_with_marker), columns)
    return np.stack([column ^ (row % 2 * (1 - columns % 2)), row], axis=-1)


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Pairs of markers whose squares touch at a corner, the upper one first."""

    ids: NDArray[np.intp]
    """(N, 2)."""
    rightwards: NDArray[np.bool_]
    """Whether the lower marker is on the right."""
    guesses: NDArray[np.complex128]
    """(N, 4) the corner between them, as a lattice's cell."""

    def support(self, columns: int, starts_with_marker: bool) -> int:
        """Count the pairs that a layout explains, or give 0 if too many contradict it."""
        pairs = int(self._places(columns, starts_with_marker)[1].sum())
        return pairs if pairs >= max(MIN_PAIRS, MIN_AGREEMENT * len(self.ids)) else 0

    def corners(
        self, squares: tuple[int, int], starts_with_marker: bool
    ) -> tuple[NDArray[np.intp], NDArray[np.complex128]]:
        """Give the (N, 2) rows and columns of the corners that a supported layout names, and their guesses."""
        places, agree = self._places(squares[0], starts_with_marker)
        cells, guesses = places.min(axis=1)[agree, ::-1], self.guesses[agree]
        # A corner named twice means a second copy of the board, such as a preview on a screen, and that is smaller.
        sizes = np.abs(guesses[:, 1]) + np.abs(guesses[:, 2])
        _, corner, copies = np.unique(cells @ [squares[0], 1], return_inverse=True, return_counts=True)
        keep = cells[:, 0] < squares[1] - 1
        if copies.max() > 1:
            twice = sizes[copies[corner] > 1]
            keep &= sizes > np.sqrt(twice.min() * twice.max())
        return cells[keep], guesses[keep]

    def layout(self, widths: Iterable[int]) -> tuple[tuple[int, int], bool] | None:
        """Find the squares, and whether a marker comes first, that explain the ids; or None."""
        if len(self.ids) < 2 * MIN_PAIRS:
            return None
        options = [(columns, first) for columns in widths for first in (False, True)]
        columns, first = max(options, key=lambda option: self.support(*option))
        if not self.support(columns, first):
            return None
        places, agree = self._places(columns, first)
        rows = max(int(places[agree, :, 1].max()) + 1, 3)
        return (columns, rows + rows % 2 * first), first

    def _places(self, columns: int, starts_with_marker: bool) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        places = marker_squares(self.ids, columns, starts_with_marker)
        steps = places[:, 1] - places[:, 0]
        return places, (steps[:, 0] == np.where(self.rightwards, 1, -1)) & (steps[:, 1] == 1)


def find_neighbours(
    grey: NDArray[np.uint8], dictionary: cv2.aruco.Dictionary, markers_a_square: float, inverted: bool
) -> Neighbours:
    """Read an image's markers and pair them. `markers_a_square` is a square's side over a marker's."""
    settings = cv2.aruco.DetectorParameters()
    # Otherwise a marker is merged with the outline of the square around it, which can't be read.
    settings.minMarkerDistanceRate = 0.03
    # One window is enough, since the search runs on the image at several sizes.
    settings.adaptiveThreshWinSizeMin = settings.adaptiveThreshWinSizeMax = WINDOW_PX
    outlines, ids, _ = cv2.aruco.ArucoDetector(dictionary, settings).detectMarkers(~grey if inverted else grey)
    corners = np.reshape(outlines, (-1, 4, 2)) @ np.array([1, 1j])
    ids = np.ravel(() if ids is None else ids).astype(np.intp)

    centres, along, down = corners.mean(axis=1), corners @ [-0.5, 0.5, 0.5, -0.5], corners @ [-0.5, -0.5, 0.5, 0.5]
    apart = (centres - centres[:, None]) / markers_a_square
    areas = (along.conj() * down).imag[:, None]
    x, y = (apart.conj() * down[:, None]).imag / areas, (along.conj()[:, None] * apart).imag / areas
    alike = np.abs(along - along[:, None]) < 0.4 * np.abs(along)
    upper, lower = np.nonzero((np.abs(np.abs(x) - 1) < 0.4) & (np.abs(y - 1) < 0.4) & alike)

    rightwards = x[upper, lower] > 0
    between = (corners[upper, np.where(rightwards, 2, 3)] + corners[lower, np.where(rightwards, 0, 1)]) / 2
    pitch = y[upper, lower] * markers_a_square / 2
    steps = (along[upper] + along[lower]) * pitch, (down[upper] + down[lower]) * pitch
    guesses = np.column_stack([between, *steps, np.where(rightwards != inverted, 1, -1)])
    return Neighbours(np.column_stack([ids[upper], ids[lower]]), rightwards, guesses)
