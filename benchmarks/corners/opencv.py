"""OpenCV's finders, by name. Each takes a grey image and gives (N, 2) pixels, NaN where unseen, or None."""

from functools import partial

import cv2
import numpy as np

from stereo.calibration import Charuco, CircleGrid

_STOP = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 30, 0.001)
_DEFAULT = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE


def finders(board):
    if isinstance(board, Charuco):
        layout = cv2.aruco.CharucoBoard(board.squares, board.square_m, board.marker_m, board.markers)
        layout.setLegacyPattern(board.legacy)
        return {"CharucoDetector": partial(_charuco, board, cv2.aruco.CharucoDetector(layout))}
    if isinstance(board, CircleGrid):
        return {"findCirclesGrid": partial(_circles, board)}
    return {
        "classic": partial(_classic, board, _DEFAULT),
        "classic, fast check": partial(_classic, board, _DEFAULT | cv2.CALIB_CB_FAST_CHECK),
        "classic, one threshold": partial(_classic, board, cv2.CALIB_CB_FAST_CHECK),
        "SB": partial(_sector_based, board),
    }


def _classic(board, flags, grey):
    found, corners = cv2.findChessboardCorners(grey, board.grid_size, flags=flags)
    return cv2.cornerSubPix(grey, corners, (5, 5), (-1, -1), _STOP).reshape(-1, 2) if found else None


def _sector_based(board, grey):
    found, corners = cv2.findChessboardCornersSB(grey, board.grid_size, flags=cv2.CALIB_CB_EXHAUSTIVE)
    return corners.reshape(-1, 2) if found else None


def _charuco(board, detector, grey):
    corners, ids = detector.detectBoard(~grey if board.inverted else grey)[:2]
    if ids is None or len(ids) < 4:
        return None
    pixels = np.full((len(board.points_m), 2), np.nan)
    pixels[ids.ravel()] = corners.reshape(-1, 2)
    return pixels


def _circles(board, grey):
    flags = cv2.CALIB_CB_SYMMETRIC_GRID | cv2.CALIB_CB_CLUSTERING
    found, centres = cv2.findCirclesGrid(grey, board.grid_size, flags=flags)
    return centres.reshape(-1, 2) if found else None
