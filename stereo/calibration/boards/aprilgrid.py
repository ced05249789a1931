"""Kalibr's AprilGrid: tags with small squares between their corners, which make each corner a crossing."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from stereo.calibration.boards import finder
from stereo.calibration.boards.artwork import Artwork, black_cells
from stereo.calibration.boards.board import MAX_POINTS_A_SIDE, Sighting, check_length, checked_size, in_mm
from stereo.calibration.boards.marked import MarkedBoard
from stereo.calibration.boards.markers import Coding, MarkedChequer
from stereo.formats.images import Image
from stereo.geometry.arrays import Floats
from stereo.support.errors import InputError

# Kalibr gives the 36h11 family a border of two cells, and draws it half a turn from OpenCV.
_CODING = Coding("apriltag_36h11", share=1.0, border=2, turns=2)
_BORDER = 0.2
"""As a share of a tag's side."""
_SEARCH = 0.55
"""How far to look for a corner, in gaps. A gap further on there is another just like it."""
_STRIP = 0.7
"""How much of a gap's edge places a corner. The rest is blurred by the next corner."""
_GAP_TOLERANCE = 0.015
"""A print whose gaps differ by more from the stated share is another board. Blur and a fisheye move it by less."""
_USUAL_GAPS = (0.3, 0.2, 0.45)
"""A chequer grows from a gap that is roughly right, so these reach any usual print."""


@dataclass(frozen=True)
class AprilGrid(MarkedBoard):
    """An AprilGrid as Kalibr prints it: ids run left to right from the bottom row.

    Its points are the tags' corners, row by row from the top like those of any board.
    """

    tags: tuple[int, int]
    """Columns and rows."""
    tag_m: float
    """The side of a tag's black square."""
    gap: float
    """The space between tags over `tag_m`: Kalibr's `tagSpacing`."""

    point_name: ClassVar[str] = "tag corner"

    def __post_init__(self) -> None:
        object.__setattr__(self, "tags", checked_size("tags", self.tags, least=2))
        check_length("tag_m", self.tag_m)
        if not 0 < self.gap <= 1:
            raise InputError(f"gap must be the space between tags over a tag's side, such as 0.3, not {self.gap}.")
        self._check_ids()

    def __str__(self) -> str:
        first = f":first={self.first_id}" * bool(self.first_id)
        return "aprilgrid:{}x{}:{}:{}{}".format(*self.tags, in_mm(self.tag_m), self.gap, first)

    @property
    def grid_size(self) -> tuple[int, int]:
        return 2 * self.tags[0], 2 * self.tags[1]

    @property
    def marker_count(self) -> int:
        return self.tags[0] * self.tags[1]

    @property
    def points_m(self) -> Floats:
        row, column = np.divmod(np.arange(4 * self.marker_count), self.grid_size[0])
        return np.column_stack([self._along_m(column), self._along_m(row), np.zeros(len(row))])

    @property
    def artwork(self) -> Artwork:
        row, column = np.mgrid[-1 : self.grid_size[1] : 2, -1 : self.grid_size[0] : 2].reshape(2, -1)
        squares = self._along_m(np.column_stack([column, row, column + 1, row + 1]))
        top_lefts = self._along_m(self._marker_corners(np.arange(self.marker_count))[:, ::-1])
        tags = black_cells(_CODING.cells[self.first_id :][: self.marker_count], top_lefts, self.tag_m)
        margin_m = 2 * self.gap * self.tag_m
        right, bottom = self.points_m[-1, :2] + margin_m
        return Artwork((-margin_m, -margin_m, right, bottom), rectangles=np.vstack([squares, tags]))

    def recognise(self, image: Image) -> Self | None:
        """Tell the columns, the gap and the first id. The rows are those up to the last tag in view."""
        for gap in dict.fromkeys((self.gap, *_USUAL_GAPS)):
            for pyramid, _, chequer in replace(self, gap=gap)._chequers(image, [_CODING]):
                if board := self._renumbered(chequer) or self._resized(chequer):
                    lattice = board._place(chequer)
                    assert lattice is not None
                    cells = finder.fit_corners(pyramid, *replace(board, gap=gap)._strips(lattice))
                    shown = board._shown_gap(cells)
                    return replace(board, gap=min(round(shown, 2), 1.0)) if board._is_another(shown) else board
        return None

    @property
    def _squares(self) -> "finder.Squares":
        half_pitch = (1 + self.gap) / 2
        return finder.Squares(clear=min(_BORDER, _SEARCH * self.gap) / half_pitch, stagger=1 / half_pitch - 1)

    @property
    def _codings(self) -> Sequence[Coding]:
        return [_CODING]

    def _along_m(self, index: NDArray[np.intp]) -> Floats:
        return (index // 2 * (1 + self.gap) + index % 2) * np.float64(self.tag_m)

    def _marker_corners(self, numbers: NDArray[np.intp]) -> NDArray[np.intp]:
        row, column = np.divmod(numbers, self.tags[0])
        return 2 * np.column_stack([self.tags[1] - 1 - row, column])

    def _layouts(self, chequer: MarkedChequer) -> Sequence[Self]:
        return [self]

    def _strips(self, lattice: "finder.Lattice") -> tuple["finder.Lattice", float]:
        """Give cells and their clear share as `fit_corners` takes them: it follows each edge for half a step."""
        step = 2 * _STRIP * self.gap
        scale = step / ((1 + self.gap) / 2)
        return lattice.reshape(-1, 4) * [1, scale, scale, 1], min(_BORDER, _STRIP * self.gap) / step

    def _measure(self, pyramid: "finder.Pyramid", lattice: "finder.Lattice") -> Sighting | None:
        found = finder.fit_corners(pyramid, *self._strips(lattice))
        # A wrong gap would still calibrate, with every length off by a few percent.
        if self._is_another(self._shown_gap(found)):
            return None
        return self._sighting(found, 2 * _STRIP * self.gap * self.tag_m)

    def _is_another(self, shown_gap: float) -> bool:
        return abs(shown_gap - self.gap) > _GAP_TOLERANCE

    def _shown_gap(self, found: Floats) -> float:
        """Measure the gaps against the tags on both sides, whose geometric mean cancels perspective."""
        corners = (found[:, 0] + 1j * found[:, 1]).reshape(self.grid_size[::-1])
        lengths = [np.abs(np.diff(lines)) for lines in (corners, corners.T)]
        gaps = np.concatenate([(each[:, 1::2] / np.sqrt(each[:, :-1:2] * each[:, 2::2])).ravel() for each in lengths])
        gaps = gaps[~np.isnan(gaps)]
        return float(np.median(gaps)) if len(gaps) else self.gap

    def _resized(self, chequer: MarkedChequer) -> Self | None:
        # A misread tag may have any id, so the highest few are tried in turn.
        for last in np.sort(chequer.ids - self.first_id)[::-1][:3].tolist():
            for columns in range(2, min(last + 1, MAX_POINTS_A_SIDE // 2 + 1)):
                with suppress(InputError):
                    board = replace(self, tags=(columns, last // columns + 1))
                    if board._place(chequer) is not None:
                        return board
        return None
