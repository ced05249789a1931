"""Chequers whose markers name each corner, so that part of one is enough."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from typing import ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from stereo.calibration.boards import finder
from stereo.calibration.boards.board import MAX_POINTS_A_SIDE, MIN_POINTS, Board, Sighting
from stereo.calibration.boards.markers import Coding, MarkedChequer, corners_beside_outlines, read_markers
from stereo.formats.images import Image
from stereo.geometry.arrays import Floats
from stereo.support.errors import InputError

_CORNERS_THAT_DECIDE = 3
"""Fewer corners than this beyond the board's edge are the background's. More mean that the layout is wrong."""
_SAME_BOARD_SIZES = 0.6
"""Two parts of one board have squares at least this alike in size."""

_Board = TypeVar("_Board", bound=Board)


@dataclass(frozen=True)
class MarkedBoard(Board):
    """The finder that ChArUco boards and AprilGrids share: grow a chequer, then read its markers to place it."""

    first_id: int = field(default=0, kw_only=True)
    """The id of the first marker. Photos of the whole board overrule this in `find_corners`."""

    advice_if_unseen: ClassVar[str] = (
        "Check the board's kind, and that it is in focus, lit and in view. "
        "If its ids don't start at 0, show all of it in some photos, or add the first id to its text, as in :first=30."
    )

    @property
    @abstractmethod
    def marker_count(self) -> int:
        """The number of markers on the board."""

    @property
    @abstractmethod
    def _squares(self) -> "finder.Squares":
        """The chequer's proportions."""

    @property
    @abstractmethod
    def _codings(self) -> Sequence[Coding]:
        """How the markers are drawn: as stated, then as they may be in spite of that."""

    @abstractmethod
    def _marker_corners(self, numbers: NDArray[np.intp]) -> NDArray[np.intp]:
        """Give the (N, 2) row and column of the top-left corner of each marker's square. The first is number 0."""

    @abstractmethod
    def _layouts(self, chequer: MarkedChequer) -> Sequence[Self]:
        """List the ways in which this board may have been printed, the stated one first."""

    @abstractmethod
    def _measure(self, pyramid: "finder.Pyramid", lattice: "finder.Lattice") -> Sighting | None:
        """Fit the corners of a lattice of the board's size."""

    @property
    def symmetries(self) -> tuple[NDArray[np.intp], ...]:
        return (np.arange(len(self.points_m)),)

    def renumbers(self, stated: Board) -> bool:
        return (
            isinstance(stated, type(self))
            and self.first_id != stated.first_id
            and np.array_equal(self.points_m, stated.points_m)
        )

    def sight(self, image: Image) -> Sighting | None:
        search = self._search(image, max(self.grid_size))
        for pyramid, lattices in search:
            if not (parts := self._parts(pyramid, lattices)):
                continue
            whole = _joined(parts)
            if not finder.has_corner(next(iter(whole.values()))).all():
                # The rest may lie beyond an arm or a shadow, and stand out only on the next level.
                following, lattices = next(search, (pyramid, []))
                whole = _joined([whole, *self._parts(pyramid, lattices if following is pyramid else [])])
            measured = (
                board._measure(finder.evenly_lit(pyramid, lattice), lattice) for board, lattice in whole.items()
            )
            if sightings := [sighting for sighting in measured if sighting]:
                return replace(sightings[0], alternatives=tuple(sightings[1:]))
        return None

    def _parts(self, pyramid: "finder.Pyramid", lattices: list["finder.Lattice"]) -> list[dict[Self, "finder.Lattice"]]:
        return [placed for lattice in lattices if (placed := self._placements(pyramid, lattice))]

    def _search(self, image: Image, longest_side: int) -> Iterator[tuple["finder.Pyramid", list["finder.Lattice"]]]:
        """Yield the chequers that each way of looking finds, the quickest first."""
        for attempt, pyramid in enumerate(finder.pyramids(image)):
            for lattices in finder.find_marked_chequers(pyramid, longest_side, self._squares):
                yield pyramid, lattices
            # Where markers leave a margin of only a pixel or two, no crossing stands out, but their outlines do.
            if attempt == 0 and (coding := self._codings[0]).share < 1:
                for level in finder.levels_with_crossings(pyramid):
                    guesses = corners_beside_outlines(pyramid, level, coding)
                    yield pyramid, list(finder.grow_from(pyramid, guesses, longest_side, self._squares))

    def _check_ids(self) -> None:
        coding = self._codings[0]
        if self.first_id != int(self.first_id) or self.first_id < 0:
            raise InputError(f"first_id must be a whole number from 0, not {self.first_id}.")
        if (needed := self.first_id + self.marker_count) > (held := coding.ids):
            raise InputError(
                f"This board needs {needed} markers, but {coding.dictionary} holds {held}. "
                "Use a larger dictionary or a smaller board."
            )

    def _placements(self, pyramid: "finder.Pyramid", lattice: "finder.Lattice") -> dict[Self, "finder.Lattice"]:
        """Place a chequer on each layout that explains it."""
        for coding in self._codings:
            if chequer := read_markers(pyramid, lattice, self._squares.stagger, coding):
                placed = {board: board._place(chequer) for board in self._layouts(chequer)}
                if fitting := {board: cells for board, cells in placed.items() if cells is not None}:
                    return fitting
        return {}

    def _place(self, chequer: MarkedChequer) -> "finder.Lattice | None":
        """Give a lattice of the board's size, or None if the markers disagree or the chequer runs off the board."""
        numbers = chequer.ids - self.first_id
        offset = chequer.offset(self._marker_corners(numbers), (numbers >= 0) & (numbers < self.marker_count))
        if offset is None:
            return None
        cells = np.argwhere(finder.has_corner(chequer.lattice))
        inside = ((cells + offset >= 0) & (cells + offset < self.grid_size[::-1])).all(axis=1)
        if np.count_nonzero(~inside) >= _CORNERS_THAT_DECIDE:
            return None
        lattice = np.zeros((*self.grid_size[::-1], 4), np.complex128)
        lattice[tuple((cells[inside] + offset).T)] = chequer.lattice[tuple(cells[inside].T)]
        return lattice

    def _sighting(self, found: Floats, square_m: float) -> Sighting | None:
        seen_m = self.points_m[np.isfinite(found[:, 0])]
        spans_plane = len(seen_m) >= MIN_POINTS and np.linalg.matrix_rank(seen_m - seen_m[0]) == 2
        return Sighting(self, found[:, :2], found[:, 2:] * square_m) if spans_plane else None

    def _chequers(
        self, image: Image, codings: Sequence[Coding]
    ) -> Iterator[tuple["finder.Pyramid", Coding, MarkedChequer]]:
        """Yield each chequer of any size whose markers can be read, to tell what board it is."""
        for pyramid, lattices in self._search(image, MAX_POINTS_A_SIDE):
            for lattice, coding in product(sorted(lattices, key=lambda lattice: -lattice.size), codings):
                if chequer := read_markers(pyramid, lattice, self._squares.stagger, coding):
                    yield pyramid, coding, chequer

    def _renumbered(self, chequer: MarkedChequer) -> Self | None:
        """Tell the first id from a chequer of exactly this board's size."""
        seen = finder.has_corner(chequer.lattice)
        rows, columns = (np.flatnonzero(seen.sum(axis=axis) >= 2) for axis in (1, 0))
        if not len(rows) or not len(columns) or (np.ptp(columns) + 1, np.ptp(rows) + 1) != self.grid_size:
            return None
        for board in self._layouts(chequer):
            corners = board._marker_corners(np.arange(self.marker_count)) + np.array([rows[0], columns[0]])
            read, numbers = np.nonzero((chequer.squares[:, None] == corners).all(axis=2))
            with suppress(InputError):
                if len(read):
                    renumbered = replace(board, first_id=int(np.median(chequer.ids[read] - numbers)))
                    if renumbered._place(chequer) is not None:
                        return renumbered
        return None


def _joined(parts: list[dict[_Board, "finder.Lattice"]]) -> dict[_Board, "finder.Lattice"]:
    """Join the parts that an arm or a shadow divides, and leave out copies, such as a preview on a screen."""

    lattices = [next(iter(part.values())) for part in parts]
    sizes_px = np.array([finder.usual_step_px(lattice) for lattice in lattices])
    counts = [np.count_nonzero(finder.has_corner(lattice)) for lattice in lattices]
    large = np.flatnonzero(sizes_px > _SAME_BOARD_SIZES * sizes_px.max())
    whole, *others = (parts[index] for index in sorted(large, key=lambda index: -counts[index]))
    for part in others:
        if shared := [board for board in whole if board in part]:
            merged = {board: finder.merge(whole[board], part[board]) for board in shared}
            whole = {board: lattice for board, lattice in merged.items() if lattice is not None} or whole
    return whole
