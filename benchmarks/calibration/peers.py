"""OpenCV and mrcal, used as their manuals recommend. Each solver takes observations and gives a rig."""

import os
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

import stereo
from stereo.calibration import Charuco, CircleGrid

MRCAL_PYTHON = os.environ.get("MRCAL_PYTHON", "/usr/bin/python3")
FINDERS = ("classic 11 px", "classic 23 px", "SB")
_SUBPIXEL_STOP = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 40, 0.001)
_MIN_CORNERS = 8


class Solved(NamedTuple):
    rig: stereo.Rig
    rms_px: float
    cpu_s: float


def opencv_corners(grey, board, finder):
    """Give (N, 2) pixels, NaN where unseen."""
    pixels = np.full((len(board.points_m), 2), np.nan)
    if isinstance(board, Charuco):
        corners, ids = _charuco_corners(grey, board)
        if ids is not None:
            pixels[ids.ravel()] = corners.reshape(-1, 2)
        return pixels
    if isinstance(board, CircleGrid):
        flags = cv2.CALIB_CB_SYMMETRIC_GRID | cv2.CALIB_CB_CLUSTERING
        found, corners = cv2.findCirclesGrid(grey, board.grid_size, flags=flags)
    elif finder == "SB":
        flags = cv2.CALIB_CB_EXHAUSTIVE | cv2.CALIB_CB_ACCURACY
        found, corners = cv2.findChessboardCornersSB(grey, board.grid_size, flags=flags)
    else:
        found, corners = cv2.findChessboardCorners(grey, board.grid_size)
        if found:
            half = int(finder.split()[1]) // 2
            corners = cv2.cornerSubPix(grey, corners, (half, half), (-1, -1), _SUBPIXEL_STOP)
    return corners.reshape(-1, 2).astype(float) if found else pixels


def _charuco_corners(grey, board):
    dictionary = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, f"DICT_{board.dictionary.upper()}"))
    pattern = cv2.aruco.CharucoBoard(board.squares, board.square_m, board.marker_m, dictionary)
    pattern.setLegacyPattern(board.legacy)
    return cv2.aruco.CharucoDetector(pattern).detectBoard(255 - grey if board.inverted else grey)[:2]


def opencv(observations, lens="brown", *, joint=True, focal_px=None):
    """`calibrateCamera` for each camera, then `stereoCalibrate` between the first and each other.

    Args:
        joint: Let `stereoCalibrate` refine the lenses too. That is possible only for a pair.
        focal_px: A guess, without which the fisheye solver throws.
    """
    started = time.process_time()
    names, size = observations.names, observations.image_sizes[observations.names[0]]
    model = cv2.CALIB_RATIONAL_MODEL if lens == "rational" else 0
    lenses, poses = {}, {names[0]: stereo.Pose.identity()}
    for name in names:
        rms_px, lenses[name] = _opencv_alone(observations, name, lens, model, focal_px)
    for name in names[1:]:
        arguments = *_shared(observations, [names[0], name]), *lenses[names[0]], *lenses[name], size
        flags = cv2.CALIB_USE_INTRINSIC_GUESS if joint and len(names) == 2 else cv2.CALIB_FIX_INTRINSIC
        if lens == "fisheye":
            result = cv2.fisheye.stereoCalibrate(*arguments, flags=flags | cv2.CALIB_FIX_SKEW)
        else:
            result = cv2.stereoCalibrate(*arguments, flags=flags | model)
        rms_px, lenses[names[0]], lenses[name], poses[name] = (
            result[0],
            result[1:3],
            result[3:5],
            stereo.Pose(*result[5:7]),
        )
    cpu_s = time.process_time() - started
    return Solved(_rig(observations, lens, lenses.values(), poses.values()), rms_px, cpu_s)


def _opencv_alone(observations, name, lens, model, focal_px):
    width, height = size = observations.image_sizes[name]
    if lens == "fisheye":
        guess = np.array([[focal_px, 0, width / 2], [0, focal_px, height / 2], [0, 0, 1]])
        flags = cv2.CALIB_USE_INTRINSIC_GUESS | cv2.CALIB_RECOMPUTE_EXTRINSIC | cv2.CALIB_FIX_SKEW
        result = cv2.fisheye.calibrate(*_shared(observations, [name]), size, guess, np.zeros(4), flags=flags)
    else:
        result = cv2.calibrateCamera(*_shared(observations, [name]), size, None, None, flags=model)
    return result[0], result[1:3]


def _shared(observations, names):
    """List the board's points, and each camera's pixels, for the views that all of them saw."""
    points = observations.board.points_m
    seen = np.all([~np.isnan(observations.pixels[name][..., 0]) for name in names], axis=0)
    views = [
        view
        for view, corners in enumerate(seen)
        if corners.sum() >= _MIN_CORNERS and np.linalg.matrix_rank(points[corners] - points[corners][0]) == 2
    ]
    columns = [np.broadcast_to(points, (*seen.shape, 3))] + [observations.pixels[name] for name in names]
    return [[np.float32(column[view, seen[view]])[None] for view in views] for column in columns]


def opencv_multiview(observations):
    """`calibrateMultiview`, which OpenCV has from version 5. It takes views that every camera saw whole."""
    started = time.process_time()
    points, *pixels = _shared(observations, observations.names)
    points, pixels = [view[0] for view in points], [[view[0] for view in camera] for camera in pixels]
    sizes, seen = list(observations.image_sizes.values()), np.ones((len(pixels), len(points)), np.uint8)
    rms_px, matrices, distortions, rotations, translations = cv2.calibrateMultiview(
        points, pixels, sizes, seen, np.zeros(len(pixels), np.uint8), None, None, None, None
    )[:5]
    cpu_s = time.process_time() - started
    poses = [
        stereo.Pose.from_rotation_vector(cv2.Rodrigues(turn)[0] if np.size(turn) == 9 else turn, shift)
        for turn, shift in zip(rotations, translations, strict=True)
    ]
    return Solved(_rig(observations, "brown", zip(matrices, distortions, strict=True), poses), rms_px, cpu_s)


@cache
def has_mrcal():
    return Path(MRCAL_PYTHON).exists() and not subprocess.run([MRCAL_PYTHON, "-c", "import mrcal"]).returncode


def mrcal(observations, lens="brown", *, focal_px):
    """Solve in mrcal's own Python, with its outlier rejection and board warp. Only the solve is timed."""
    columns, rows = observations.board.grid_size
    pixels = np.array(list(observations.pixels.values()))
    with tempfile.TemporaryDirectory() as folder:
        problem, answer = Path(folder, "problem.npz"), Path(folder, "answer.npz")
        np.savez(
            problem,
            pixels=pixels.reshape(*pixels.shape[:2], rows, columns, 2),
            sizes=list(observations.image_sizes.values()),
            spacing=observations.board.points_m[1, 0] - observations.board.points_m[0, 0],
            focal=focal_px,
            coefficients=5 if lens == "brown" else 8,
        )
        script = Path(__file__).with_name("mrcal_solve.py")
        subprocess.run([MRCAL_PYTHON, "-I", script, problem, answer], check=True, capture_output=True)
        found = dict(np.load(answer))
    lenses = [([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], rest) for fx, fy, cx, cy, *rest in found["intrinsics"]]
    poses = [stereo.Pose.identity()] + [stereo.Pose.from_rotation_vector(rt[:3], rt[3:]) for rt in found["extrinsics"]]
    rig = _rig(observations, "brown" if lens == "brown" else "rational", lenses, poses)
    return Solved(rig, float(found["rms_px"]), float(found["cpu_s"]))


def rigsight(observations, lens="auto"):
    started = time.process_time()
    calibration = stereo.calibrate(observations, lens)
    return Solved(calibration.rig, calibration.rms_px, time.process_time() - started)


FAILURES = (cv2.error, subprocess.CalledProcessError, stereo.RigsightError)


def _rig(observations, lens, lenses, poses):
    return stereo.Rig(
        {
            name: stereo.Camera(size, matrix, lens, distortion, pose)
            for (name, size), (matrix, distortion), pose in zip(
                observations.image_sizes.items(), lenses, poses, strict=True
            )
        }
    )
