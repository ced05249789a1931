"""Calibration boards: their geometry, their printed pattern, and how to find them in an image."""

from stereo.calibration.boards.aprilgrid import AprilGrid
from stereo.calibration.boards.board import Board, Sighting
from stereo.calibration.boards.charuco import Charuco
from stereo.calibration.boards.chessboard import Chessboard
from stereo.calibration.boards.circle_grid import CircleGrid
from stereo.calibration.boards.parsing import parse_board
from stereo.calibration.boards.printing import write_board_pdf

__all__ = ["AprilGrid", "Board", "Charuco", "Chessboard", "CircleGrid", "Sighting", "parse_board", "write_board_pdf"]
