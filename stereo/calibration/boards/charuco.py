"""The ChArUco board: a chequer whose markers name each corner, so that part of it is enough."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from itertools import product
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.calibration.boards import finder
from stereo.calibration.boards.artwork import Artwork, black_cells, black_squares
from stereo.calibration.boards.board import (
    MAX_POINTS_A_SIDE,
    Sighting,
    check_length,
    checked_size,
    grid_points_m,
    in_mm,
)
from stereo.calibration.boards.marked import MarkedBoard
from stereo.calibration.boards.markers import DICTIONARIES, MIN_MARKERS, Coding, MarkedChequer
from stereo.formats.images import Image
from stereo.geometry.arrays import Floats
from stereo.support.errors import InputError

# The smaller dictionaries of each family are the first markers of these.
_FAMILIES = ("4x4_1000", "5x5_1000", "6x6_1000", "7x7_1000", "aruco_original", "apriltag_36h11")
# No length rests on the marker's size, so people state it loosely. It is read at these multiples in turn.
_MARKER_SCALES = (1.0, 0.87, 1.15, 0.75, 1.3)


@dataclass(frozen=True)
class Charuco(MarkedBoard):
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
        self._check_ids()

    def __str__(self) -> str:
        lengths = f"{in_mm(self.square_m)}:{in_mm(self.marker_m)}"
        options = (
            ":legacy" * self.legacy + ":inverted" * self.inverted + f":first={self.first_id}" * bool(self.first_id)
        )
        return "charuco:{}x{}:{}:{}{}".format(*self.squares, lengths, self.dictionary, options)

    @property
    def grid_size(self) -> tuple[int, int]:
        return self.squares[0] - 1, self.squares[1] - 1

    @property
    def points_m(self) -> Floats:
        return grid_points_m(self.grid_size, self.square_m)

    @property
    def marker_count(self) -> int:
        return self.squares[0] * self.squares[1] // 2

    @property
    def markers(self) -> cv2.aruco.Dictionary:
        """The markers' bits."""
        return cv2.aruco.getPredefinedDictionary(DICTIONARIES[self.dictionary])

    @property
    def starts_with_marker(self) -> bool:
        """Whether the top-left square holds a marker."""
        return self.legacy and self.squares[1] % 2 == 0

    @property
    def artwork(self) -> Artwork:
        (columns, rows), side = self.squares, self.square_m
        squares = black_squares(columns, rows, side, first_is_black=not self.starts_with_marker)
        top_lefts = (self._marker_corners(np.arange(self.marker_count))[:, ::-1] + 0.5) * side - self.marker_m / 2
        markers = black_cells(self._codings[0].cells[self.first_id :][: self.marker_count], top_lefts, self.marker_m)
        sheet = (-1.5 * side, -1.5 * side, (columns - 0.5) * side, (rows - 0.5) * side)
        return Artwork(sheet, rectangles=np.vstack([squares, markers]), inverted=self.inverted)

    def recognise(self, image: Image) -> Self | None:
        """Tell the columns, the dictionary and the first id. The rows are those down to the last marker in view."""
        names = dict.fromkeys((self.dictionary, *_FAMILIES))
        codings = [coding._replace(dictionary=name) for coding in self._codings for name in names]
        for _, coding, chequer in self._chequers(image, codings):
            # With so many dictionaries and sizes to choose from, a few markers can agree by chance.
            if len(chequer.ids) > MIN_MARKERS:
                with suppress(InputError):
                    board = replace(self, dictionary=coding.dictionary)
                    if shown := board._renumbered(chequer) or board._resized(chequer):
                        return shown
        return None

    @property
    def _squares(self) -> "finder.Squares":
        return finder.Squares(clear=(1 - self.marker_m / self.square_m) / 2)

    @property
    def _codings(self) -> Sequence[Coding]:
        shares = (scale * self.marker_m / self.square_m for scale in _MARKER_SCALES)
        return [Coding(self.dictionary, share) for share in shares if share < 1]

    def _marker_corners(self, numbers: NDArray[np.intp]) -> NDArray[np.intp]:
        return _marker_corners(numbers, self.squares[0], self.starts_with_marker)

    def _layouts(self, chequer: MarkedChequer) -> Sequence[Self]:
        """With an odd width the two layouts differ by one column, which only a side of the board can tell."""
        legacies = (self.legacy, not self.legacy) if self.squares[1] % 2 == 0 else (self.legacy,)
        return [replace(self, legacy=legacy, inverted=chequer.inverted) for legacy in legacies]

    def _measure(self, pyramid: "finder.Pyramid", lattice: "finder.Lattice") -> Sighting | None:
        return self._sighting(finder.fit_corners(pyramid, lattice.reshape(-1, 4), self._squares.clear), self.square_m)

    def _resized(self, chequer: MarkedChequer) -> Self | None:
        numbers = chequer.ids - self.first_id
        # Of two markers in touching squares, the lower one's id is half a row higher.
        widest = min(2 * int(np.ptp(numbers)) + 1, MAX_POINTS_A_SIDE)
        for columns, legacy in product(range(3, widest + 1), (False, True)):
            corners = _marker_corners(numbers, columns, legacy)
            if (offset := chequer.offset(corners, numbers >= 0)) is not None:
                rows = max(int(chequer.squares[:, 0].max()) + offset[0] + 2, 3)
                squares = columns, rows + rows % 2 * legacy
                board = replace(self, squares=squares, legacy=legacy, inverted=chequer.inverted)
                if board._place(chequer) is not None:
                    return board
        return None


def _marker_corners(numbers: NDArray[np.intp], columns: int, starts_with_marker: bool) -> NDArray[np.intp]:
    # Markers take every second square in reading order. With an even width, odd rows start on the other colour.
    row, column = np.divmod(2 * numbers + (not starts_with_marker), columns)
    return np.column_stack([row, column ^ (row % 2 * (1 - columns % 2))]) - 1
