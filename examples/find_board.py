"""Write a board to print, then find its corners in photos."""

from pathlib import Path

import numpy as np

import stereo
from stereo.calibration.boards import write_board_pdf

board = stereo.Chessboard(inner_corners=(9, 6), square_m=0.03)
page = write_board_pdf("example-board.pdf", board, overwrite=True)
print(f"Print example-board.pdf on {page.paper.upper()} at 100%. {page.check}")

photos = stereo.Recording(Path(__file__).parents[1] / "calibration_data" / "boards")
observations = stereo.find_corners(photos, board)
for name, pixels in observations.pixels.items():
    corners_by_view = np.isfinite(pixels[..., 0]).sum(axis=1)
    print(f"{name}: {corners_by_view.sum()} corners in {np.count_nonzero(corners_by_view)} of {len(pixels)} views")
