"""The ChArUco board: a chequer whose markers name each corner, so that part of it is enough."""

from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.calibration.boards import finder
from stereo.calibration.boards.artwork import Artwork, black_squares
from stereo.calibration.boards.board import (
    MAX_POINTS_A_SIDE,
    MIN_POINTS,
    Board,
    Sighting,
    check_length,
    checked_size,
    grid_points_m,
    in_mm,
)
from stereo.calibration.boards.markers import Neighbours, find_neighbours, marker_squares
from stereo.formats.images import Image
from stereo.geometry.arrays import Floats
from stereo.support.errors import InputError

DICTIONARIES = {name[5:].lower(): value for name, value in vars(cv2.aruco).items() if name.startswith("DICT_")}
# The smaller dictionaries of each family are the first markers of these.
_FAMILIES = ("4x4_1000", "5x5_1000", "6x6_1000", "7x7_1000", "aruco_original", "apriltag_36h11")
_CORNERS_THAT_DECIDE = 3


@dataclass(frozen=True)
class Charuco(Board):
    """A ChArUco board. Its size counts squares, as its makers do."""

    squares: tuple[int, int]
    """Columns and rows."""
    square_m: float
    marker_m: float
    dictionary: str
    """OpenCV's name for the markers, such as `4x4_50`."""
    _: KW_ONLY
    legacy: bool = False
    """With an even number of rows, start with a marker, as OpenCV did before 4.6. Photos overrule this."""
    inverted: bool = False
    """White on black. Photos overrule this."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "squares", checked_size("squares", self.squares, least=3))
        object.__setattr__(self, "dictionary", self.dictionary.lower().removeprefix("dict_"))
        check_length("square_m", self.square_m)
        check_length("marker_m", self.marker_m)
        if self.marker_m >= self.square_m:
            raise InputError("A marker must be smaller than its square. Give the square's side first.")
        if self.dictionary not in DICTIONARIES:
            raise InputError(f"{self.dictionary!r} is not a marker dictionary. Use one of {', '.join(DICTIONARIES)}.")
        needed, held = len(self._marker_squares), len(self.markers.bytesList)
        if needed > held:
            raise InputError(f"This board has {needed} markers, but {self.dictionary} holds {held}. Use a larger one.")

    def __str__(self) -> str:
        lengths = f"{in_mm(self.square_m)}:{in_mm(self.marker_m)}"
        options = ":legacy" * self.legacy + ":inverted" * self.inverted
        return "charuco:{}x{}:{}:{}{}".format(*self.squares, lengths, self.dictionary, options)

    @property
    def grid_size(self) -> tuple[int, int]:
        return self.squares[0] - 1, self.squares[1] - 1

    @property
    def points_m(self) -> Floats:
        return grid_points_m(self.grid_size, self.square_m)

    @property
    def symmetries(self) -> tuple[NDArray[np.intp], ...]:
        return (np.arange(len(self.points_m)),)

    @property
    def markers(self) -> cv2.aruco.Dictionary:
        """The markers' bits."""
        return cv2.aruco.getPredefinedDictionary(DICTIONARIES[self.dictionary])

    @property
    def starts_with_marker(self) -> bool:
        """Whether the top-left square holds a marker."""
        return self.legacy and self.squares[1] % 2 == 0

    @property
    def _marker_squares(self) -> NDArray[np.intp]:
        count = self.squares[0] * self.squares[1] // 2
        return marker_squares(np.arange(count), self.squares[0], self.starts_with_marker)

    @property
    def artwork(self) -> Artwork:
        (columns, rows), side, markers = self.squares, self.square_m, self.markers
        cells = markers.markerSize + 2
        rectangles = [black_squares(columns, rows, side, first_is_black=not self.starts_with_marker)]
        for marker_id, top_left in enumerate((self._marker_squares - 0.5) * side - self.marker_m / 2):
            black = np.argwhere(markers.generateImageMarker(marker_id, cells) == 0)[:, ::-1]
            rectangles.append(np.hstack([black, black + 1]) * self.marker_m / cells + np.tile(top_left, 2))
        sheet = (-1.5 * side, -1.5 * side, (columns - 0.5) * side, (rows - 0.5) * side)
        return Artwork(sheet, rectangles=np.vstack(rectangles), inverted=self.inverted)

    def sight(self, image: Image) -> Sighting | None:
        pyramid = finder.build_pyramid(image)
        for level in finder.levels_with_crossings(pyramid):
            for inverted in (self.inverted, not self.inverted):
                neighbours = find_neighbours(pyramid[level], self.markers, self.square_m / self.marker_m, inverted)
                layouts = replace(self, inverted=inverted)._likeliest_layouts(neighbours)
                sightings = [found for board in layouts if (found := board._measure(pyramid, level, neighbours))]
                if sightings:
                    # A layout that is a column off loses the column of corners at one side, if that side is in view.
                    most = max(found.count for found in sightings)
                    first, *others = (found for found in sightings if found.count > most - _CORNERS_THAT_DECIDE)
                    return replace(first, alternatives=tuple(others))
        return None

    def recognise(self, image: Image) -> Self | None:
        """Tell the columns and the dictionary. The rows are those down to the last marker in view."""
        pyramid = finder.build_pyramid(image)
        for level in finder.levels_with_crossings(pyramid):
            for name in (self.dictionary, *_FAMILIES):
                markers = cv2.aruco.getPredefinedDictionary(DICTIONARIES[name])
                for inverted in (False, True):
                    neighbours = find_neighbours(pyramid[level], markers, self.square_m / self.marker_m, inverted)
                    if (layout := neighbours.layout(range(3, MAX_POINTS_A_SIDE + 1))) is not None:
                        with suppress(InputError):
                            squares, legacy = layout
                            return replace(self, squares=squares, dictionary=name, legacy=legacy, inverted=inverted)
        return None

    def _likeliest_layouts(self, neighbours: Neighbours) -> list[Self]:
        """The layouts that explain the most markers, the stated one first.

        With an odd width the two differ by one column, which only the markers at one side of the board can tell.
        """
        boards = [self, replace(self, legacy=not self.legacy)] if self.squares[1] % 2 == 0 else [self]
        support = [neighbours.support(board.squares[0], board.starts_with_marker) for board in boards]
        return [board for board, pairs in zip(boards, support, strict=True) if pairs == max(support) > 0]

    def _measure(self, pyramid: "finder.Pyramid", level: int, neighbours: Neighbours) -> Sighting | None:
        margin = (1 - self.marker_m / self.square_m) / 2
        cells, guesses = neighbours.corners(self.squares, self.starts_with_marker)
        lattice = finder.grow_from(pyramid, level, cells, guesses, size=self.grid_size, clear=margin)
        found = finder.fit_corners(pyramid, lattice.reshape(-1, 4), margin)
        sighting = Sighting(self, found[:, :2], found[:, 2:] * self.square_m)
        seen_m = self.points_m[np.isfinite(found[:, 0])]
        spans_plane = len(seen_m) >= MIN_POINTS and np.linalg.matrix_rank(seen_m - seen_m[0]) == 2
        return sighting if spans_plane else None
