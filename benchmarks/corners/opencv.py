"""OpenCV's finders, by name. Each takes a grey image and gives (N, 2) pixels, NaN where unseen, or None."""

from functools import partial

import cv2
import numpy as np

from stereo.calibration import AprilGrid, Charuco, CircleGrid

_STOP = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 30, 0.001)
_DEFAULT = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE
_WINDOWS = {"": (3, 23), ", 3 px window": (3, 3), ", 13 px window": (13, 13)}


def finders(board):
    if isinstance(board, Charuco):
        layout = cv2.aruco.CharucoBoard(board.squares, board.square_m, board.marker_m, board.markers)
        layout.setLegacyPattern(board.legacy)
        return {"CharucoDetector": partial(_charuco, board, cv2.aruco.CharucoDetector(layout))}
    if isinstance(board, AprilGrid):
        return {
            f"ArucoDetector{name}": partial(_tags, board, _tag_detector(windows)) for name, windows in _WINDOWS.items()
        }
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


def _tag_detector(windows):
    """Told of Kalibr's border of two cells."""
    settings = cv2.aruco.DetectorParameters()
    settings.markerBorderBits = 2
    settings.adaptiveThreshWinSizeMin, settings.adaptiveThreshWinSizeMax = windows
    return cv2.aruco.ArucoDetector(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_APRILTAG_36h11), settings)


def _tags(board, detector, grey):
    outlines, ids, _ = detector.detectMarkers(grey)
    if not len(outlines):
        return None
    # The detector's own refinement looks too near: beside a corner square, its outlines stop two pixels short.
    outlines = cv2.cornerSubPix(grey, np.float32(outlines).reshape(-1, 1, 2).copy(), (4, 4), (-1, -1), _STOP).reshape(
        -1, 4, 2
    )
    columns, rows = board.tags
    pixels = np.full((2 * rows, 2 * columns, 2), np.nan)
    for outline, number in zip(outlines, ids.ravel() - board.first_id, strict=True):
        if 0 <= number < board.marker_count:
            top, left = 2 * (rows - 1 - number // columns), 2 * (number % columns)
            pixels[top : top + 2, left : left + 2] = outline[[[2, 3], [1, 0]]]
    return pixels.reshape(-1, 2)


def _circles(board, grey):
    flags = cv2.CALIB_CB_SYMMETRIC_GRID | cv2.CALIB_CB_CLUSTERING
    found, centres = cv2.findCirclesGrid(grey, board.grid_size, flags=flags)
    return centres.reshape(-1, 2) if found else None
