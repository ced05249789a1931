"""The ChArUco board: a chequer whose markers name each corner, so that part of it is enough."""

from dataclasses import KW_ONLY, dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.calibration.boards.artwork import Artwork, black_squares
from stereo.calibration.boards.board import Board, check_length, checked_size, grid_points_m, in_mm
from stereo.formats.images import Image, to_grey, to_uint8
from stereo.support.errors import InputError

DICTIONARIES = {name[5:].lower(): getattr(cv2.aruco, name) for name in dir(cv2.aruco) if name.startswith("DICT_")}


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
    """With an even number of rows, start with a marker, as OpenCV did before 4.6. Only printing needs this."""
    inverted: bool = False
    """White on black. Only printing needs this."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "squares", checked_size("squares", self.squares, least=3))
        object.__setattr__(self, "dictionary", self.dictionary.lower().removeprefix("dict_"))
        check_length("square_m", self.square_m)
        check_length("marker_m", self.marker_m)
        if self.marker_m >= self.square_m:
            raise InputError("A marker must be smaller than its square. Give the square's side first.")
        if self.dictionary not in DICTIONARIES:
            raise InputError(f"{self.dictionary!r} is not a marker dictionary. Use one of {', '.join(DICTIONARIES)}.")
        needed, held = len(self.marker_squares), len(self.markers.bytesList)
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
    def points_m(self) -> NDArray[np.float64]:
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
    def marker_squares(self) -> NDArray[np.intp]:
        """(markers, 2) the column and row of each marker's square, by id."""
        parity = np.add.outer(np.arange(self.squares[1]), np.arange(self.squares[0])) % 2
        return np.argwhere(parity != self.starts_with_marker)[:, ::-1]

    @property
    def artwork(self) -> Artwork:
        (columns, rows), side, markers = self.squares, self.square_m, self.markers
        cells = markers.markerSize + 2
        rectangles = [black_squares(columns, rows, side, first_is_black=not self.starts_with_marker)]
        for marker_id, top_left in enumerate((self.marker_squares - 0.5) * side - self.marker_m / 2):
            black = np.argwhere(markers.generateImageMarker(marker_id, cells) == 0)[:, ::-1]
            rectangles.append(np.hstack([black, black + 1]) * self.marker_m / cells + np.tile(top_left, 2))
        sheet = (-1.5 * side, -1.5 * side, (columns - 0.5) * side, (rows - 0.5) * side)
        return Artwork(sheet, rectangles=np.vstack(rectangles), inverted=self.inverted)

    def detect(self, image: Image) -> NDArray[np.float64] | None:
        grey = to_uint8(to_grey(image))
        for legacy, inverted in ((False, False), (True, False), (False, True), (True, True)):
            layout = cv2.aruco.CharucoBoard(self.squares, self.square_m, self.marker_m, self.markers)
            layout.setLegacyPattern(legacy)
            corners, ids, _, _ = cv2.aruco.CharucoDetector(layout).detectBoard(255 - grey if inverted else grey)
            if ids is not None and len(ids) >= 4:
                pixels = np.full((len(self.points_m), 2), np.nan)
                pixels[ids.ravel()] = corners.reshape(-1, 2)
                return pixels
        return None
