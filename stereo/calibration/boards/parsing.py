"""Boards as people type them."""

import re

from stereo.calibration.boards.aprilgrid import AprilGrid
from stereo.calibration.boards.board import Board
from stereo.calibration.boards.charuco import Charuco
from stereo.calibration.boards.chessboard import Chessboard
from stereo.calibration.boards.circle_grid import CircleGrid
from stereo.support.errors import InputError
from stereo.support.units import parse_length_m

FORMS = (
    "chessboard:9x6:25mm (inner corners, square)",
    "charuco:8x11:24mm:18mm:4x4_1000 (squares, square, marker, dictionary; may end in :legacy, :inverted or :first=ID)",
    "aprilgrid:6x6:88mm:0.3 (tags, tag size, gap over size; may end in :first=ID)",
    "circles:10x8:25mm:15mm (circles, pitch, diameter; may end in :asymmetric)",
)


def parse_board(text: str) -> Board:
    """Read a board such as `chessboard:9x6:25mm`. `FORMS` shows each kind."""
    parts = [part.strip() for part in text.lower().split(":")]
    numbered = [found for part in parts if (found := re.fullmatch(r"first\s*=\s*(\d{1,9})", part))]
    first_id = 0
    if numbered and parts[0] in ("charuco", "aprilgrid"):
        first_id = int(numbered[0][1])
        parts.remove(numbered[0][0])
    match parts:
        case ["aprilgrid", size, tag, gap] if re.fullmatch(r"\d*\.?\d+", gap):
            return AprilGrid(_parse_size(size), parse_length_m(tag), float(gap), first_id=first_id)
        case ["chessboard", size, square]:
            return Chessboard(_parse_size(size), parse_length_m(square))
        case ["charuco", size, square, marker, dictionary, *options] if set(options) <= {"legacy", "inverted"}:
            lengths = parse_length_m(square), parse_length_m(marker)
            legacy, inverted = "legacy" in options, "inverted" in options
            return Charuco(_parse_size(size), *lengths, dictionary, legacy=legacy, inverted=inverted, first_id=first_id)
        case ["circles", size, pitch, diameter, *options] if set(options) <= {"asymmetric"}:
            lengths = parse_length_m(pitch), parse_length_m(diameter)
            return CircleGrid(_parse_size(size), *lengths, asymmetric=bool(options))
    raise InputError(f"{text!r} is not a board. Write {', or '.join(FORMS)}.")


def _parse_size(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9})\s*[x*\N{MULTIPLICATION SIGN}]\s*(\d{1,9})", text)
    if found is None:
        raise InputError(f"{text!r} is not a board's size. Write columns x rows, as in 9x6.")
    return int(found[1]), int(found[2])
