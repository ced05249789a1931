"""Simulated corners, and errors against the truth."""

import numpy as np
import peers

import stereo
from stereo.simulation import board_poses, stereo_rig

BOARD = stereo.Chessboard(inner_corners=(11, 8), square_m=0.03)
# mrcal needs a focal length to start from. It gets one that is 10% off.
_FOCAL_GUESS = 1.1


def observe(*, cameras=2, views=20, noise_px=0.2, tilt_deg=40.0, seed=0):
    """Give a true rig, 120 mm from first camera to last, and its noisy view of a flat board."""
    truth = stereo_rig(baseline_m=0.12 / (cameras - 1), image_size=(1280, 960), cameras=cameras, seed=seed)
    poses = board_poses(truth, BOARD, views, seed, max_tilt_rad=np.radians(tilt_deg))
    points = np.array([pose.apply(BOARD.points_m) for pose in poses])
    noise = np.random.default_rng(seed).normal(0, noise_px, (cameras, *points.shape[:2], 2))
    pixels = np.array([camera.project(camera.camera_from_rig.apply(points)) for camera in truth.values()]) + noise
    sizes = {name: camera.image_size for name, camera in truth.items()}
    return truth, stereo.Observations(BOARD, dict(zip(truth, pixels, strict=True)), sizes)


def solvers(truth, lens="auto"):
    """Name each method that is installed."""
    methods = {"Rigsight": lambda observations: peers.rigsight(observations, lens), "OpenCV": peers.opencv}
    if peers.has_mrcal():
        guess = _FOCAL_GUESS * truth[truth.names[0]].matrix[0, 0]
        methods["mrcal"] = lambda observations: peers.mrcal(observations, focal_px=guess)
    return methods


def errors(rig, truth):
    """Give the RMS error of the focal lengths in pixels, and the error of the longest baseline in millimetres."""
    focal = [rig[name].matrix[axis, axis] - truth[name].matrix[axis, axis] for name in truth for axis in (0, 1)]
    ends = truth.names[0], truth.names[-1]
    return rms(focal), 1000 * abs(rig.baseline_m(*ends) - truth.baseline_m(*ends))


def errors_of(solve, observations, truth):
    """Give NaN where the method refuses or fails."""
    try:
        return errors(solve(observations).rig, truth)
    except peers.FAILURES:
        return np.nan, np.nan


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))
