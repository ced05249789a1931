"""Markers: their codes, and which of them stand where in a chequer."""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.calibration.boards import finder

DICTIONARIES = {name[5:].lower(): value for name, value in vars(cv2.aruco).items() if name.startswith("DICT_")}
MIN_MARKERS = 3
MIN_AGREEMENT = 0.75
"""The share of the markers read that must agree on the chequer's place. A blurred one may read as any other."""
_WINDOW_PX = 9


class Coding(NamedTuple):
    """How a board draws its markers."""

    dictionary: str
    share: float
    """A marker's side over its square's."""
    border: int = 1
    """In cells."""
    turns: int = 0
    """Quarter turns from OpenCV's drawing."""

    @property
    def ids(self) -> int:
        """How many the dictionary holds."""
        return len(_dictionary(self.dictionary).bits)

    @property
    def cells(self) -> NDArray[np.bool_]:
        """(ids, side, side), true where white, the border included."""
        bits = np.rot90(_dictionary(self.dictionary).bits, self.turns, axes=(1, 2))
        return np.pad(bits, [(0, 0), (self.border,) * 2, (self.border,) * 2])


class _Dictionary(NamedTuple):
    bits: NDArray[np.bool_]
    codes: NDArray[np.int64]
    """For each id, its bits as they read after 0 to 3 quarter turns clockwise."""
    max_errors: int


@cache
def _dictionary(name: str) -> _Dictionary:
    markers = cv2.aruco.getPredefinedDictionary(DICTIONARIES[name])
    side = markers.markerSize
    bits = np.array([markers.generateImageMarker(index, side + 2) for index in range(len(markers.bytesList))]) > 0
    bits = bits[:, 1:-1, 1:-1]
    turned = np.stack([np.rot90(bits, -turns, axes=(1, 2)) for turns in range(4)], axis=1)
    codes = turned.reshape(-1, side**2) @ (1 << np.arange(side**2, dtype=np.int64)[::-1])
    return _Dictionary(bits, codes, markers.maxCorrectionBits)


@dataclass(frozen=True, eq=False)
class MarkedChequer:
    """A lattice, turned so that its markers stand upright."""

    lattice: "finder.Lattice"
    ids: NDArray[np.intp]
    squares: NDArray[np.intp]
    """(N, 2) the row and column of the top-left corner of each marker's square."""
    inverted: bool

    def offset(self, squares_on_board: NDArray[np.intp], known: NDArray[np.bool_]) -> tuple[int, int] | None:
        """Find the board's row and column at the lattice's first cell, given where it has the `known` markers."""
        offsets = (squares_on_board - self.squares)[known]
        if len(offsets) < MIN_MARKERS:
            return None
        ((offset, votes),) = Counter(map(tuple, offsets.tolist())).most_common(1)
        # The markers of one row agree whatever the board's width is.
        rows = self.squares[known, 0][(offsets == offset).all(axis=1)]
        return offset if votes >= max(MIN_MARKERS, MIN_AGREEMENT * len(self.ids)) and np.ptp(rows) else None


def read_markers(
    pyramid: "finder.Pyramid", lattice: "finder.Lattice", stagger: float, coding: Coding
) -> MarkedChequer | None:
    """Read a lattice's squares, and keep the markers that stand the way that most do."""
    bits, codes, max_errors = _dictionary(coding.dictionary)
    side = bits.shape[1] + 2 * coding.border
    found = finder.read_codes(pyramid, lattice, stagger, coding.share, side, coding.border, codes, max_errors)
    if np.count_nonzero(found >= 0) < MIN_MARKERS:
        return None
    stance = int(np.bincount(found[found >= 0] % 8).argmax())
    turns = (stance // 2 + coding.turns) % 4
    found = np.rot90(found, turns)
    for _ in range(turns):
        lattice = finder.quarter_turn(lattice)
    kept = (found >= 0) & (found % 8 == stance)
    return MarkedChequer(lattice, found[kept] // 8, np.argwhere(kept), inverted=bool(stance % 2))


def corners_beside_outlines(pyramid: "finder.Pyramid", level: int, coding: Coding) -> "finder.Lattice":
    """Trace markers with OpenCV, and guess the top-left corner of each one's square, as (N, 4) lattice cells."""
    settings = cv2.aruco.DetectorParameters()
    # Otherwise a marker is merged with the outline of the square around it, which can't be read.
    settings.minMarkerDistanceRate = 0.03
    # One window is enough, since the search runs on the image at several sizes.
    settings.adaptiveThreshWinSizeMin = settings.adaptiveThreshWinSizeMax = _WINDOW_PX
    detector = cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(DICTIONARIES[coding.dictionary]), settings)
    cells = []
    for sign, grey in ((1, pyramid[level]), (-1, ~pyramid[level])):
        outlines = (np.reshape(detector.detectMarkers(grey)[0], (-1, 4, 2)) + 0.5) * (1 << level) - 0.5
        for first, second, _, fourth in (outlines @ np.array([1, 1j])).tolist():
            along, down = (second - first) / coding.share, (fourth - first) / coding.share
            cells.append([first - (along + down) * (1 - coding.share) / 2, along, down, sign])
    return np.array(cells, np.complex128).reshape(-1, 4)
