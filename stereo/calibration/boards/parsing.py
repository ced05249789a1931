"""Boards as people type them."""

import re

from stereo.calibration.boards.board import Board
from stereo.calibration.boards.charuco import Charuco
from stereo.calibration.boards.chessboard import Chessboard
from stereo.calibration.boards.circle_grid import CircleGrid
from stereo.support.errors import InputError
from stereo.support.units import parse_length_m

FORMS = (
    "chessboard:9x6:25mm (inner corners, square)",
    "charuco:8x11:24mm:18mm:4x4_1000 (squares, square, marker, dictionary; may end in :legacy or :inverted)",
    "circles:10x8:25mm:15mm (circles, pitch, diameter; may end in :asymmetric)",
)


def parse_board(text: str) -> Board:
    """Read a board such as `chessboard:9x6:25mm`. `FORMS` shows each kind."""
    match [part.strip() for part in text.lower().split(":")]:
        case ["chessboard", size, square]:
            return Chessboard(_parse_size(size), parse_length_m(square))
        case ["charuco", size, square, marker, dictionary, *options] if set(options) <= {"legacy", "inverted"}:
            lengths = parse_length_m(square), parse_length_m(marker)
            legacy, inverted = "legacy" in options, "inverted" in options
            return Charuco(_parse_size(size), *lengths, dictionary, legacy=legacy, inverted=inverted)
        case ["circles", size, pitch, diameter, *options] if set(options) <= {"asymmetric"}:
            lengths = parse_length_m(pitch), parse_length_m(diameter)
            return CircleGrid(_parse_size(size), *lengths, asymmetric=bool(options))
    raise InputError(f"{text!r} is not a board. Write {', or '.join(FORMS)}.")


def _parse_size(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9})\s*[x*\N{MULTIPLICATION SIGN}]\s*(\d{1,9})", text)
    if found is None:
        raise InputError(f"{text!r} is not a board's size. Write columns x rows, as in 9x6.")
    return int(found[1]), int(found[2])
