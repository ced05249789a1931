"""Board photos for the benchmarks: public sets, and simulated ones with known corners."""

from typing import NamedTuple

import cv2
import numpy as np

import stereo
from stereo.calibration import parse_board
from stereo.formats.images import to_grey
from stereo.simulation import board_poses, board_scene, render

SETS = {
    "opencv-samples": ("calibration/opencv-samples", "chessboard:9x6:25mm", None),
    "i3dr-industrial": ("calibration/i3dr-industrial", "chessboard:10x6:39mm", None),
    "sourishg-fisheye": ("calibration/sourishg-fisheye", "chessboard:9x6:24.23mm", None),
    "raw-rig": ("depth/raw-rig/calib", "chessboard:7x6:60.5mm", None),
    "boofcv-trinocular": ("calibration/boofcv-trinocular", "chessboard:13x9:25mm", None),
    "mindvision-sbs": ("calibration/mindvision-sbs", "chessboard:11x8:35mm", "side-by-side"),
    "yl-3cam-hires": ("calibration/yl-3cam-hires", "chessboard:7x10:22.564mm", None),
    "wagh-wide-charuco": ("calibration/wagh-wide-charuco", "charuco:31x16:49.33mm:38.46mm:4x4_250:legacy", None),
    "caliscope-4cam": ("calibration/caliscope-4cam", "charuco:4x5:54mm:40.5mm:4x4_1000:inverted", None),
    "boofcv-circles": ("calibration/boofcv-circles", "circles:10x8:25mm:15mm", None),
    "aprilgrid-rs": ("calibration/aprilgrid-rs", "aprilgrid:6x6:88mm:0.3", None),
    "vims-thermal": ("calibration/vims-thermal", "chessboard:9x6:25mm", None),
}


class Simulated(NamedTuple):
    image: np.ndarray
    true_pixels: np.ndarray


def public_set(data, name):
    """Give a set's board and its grey images."""
    folder, board, split = SETS[name]
    recording = stereo.Recording(data / folder, split=split)
    images = [np.ascontiguousarray(to_grey(image)) for frames in recording for image in frames.values()]
    return parse_board(board), images


def eight_bit(image):
    """OpenCV's finders take nothing deeper."""
    return image if image.dtype == np.uint8 else cv2.normalize(image, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


def camera(lens, width=640):
    size = width, width * 3 // 4
    focal, distortion = {"brown": (0.94 * width, [-0.25, 0.08]), "fisheye": (0.36 * width, [-0.01, 0.01])}[lens]
    return stereo.Camera(size, [[focal, 0, size[0] / 2 + 2], [0, focal, size[1] / 2 - 2], [0, 0, 1]], lens, distortion)


def sharp_views(board, camera, views, *, rays_per_side=4, seed=1):
    """Render views with no blur or noise, for `degraded` to add."""
    for pose in board_poses(stereo.Rig({"camera": camera}), board, views, seed):
        view = render(board_scene(board, pose, rays_per_side=rays_per_side), camera, noise=0, blur_px=0)
        yield Simulated(to_grey(view.image), camera.project(pose.apply(board.points_m)))


def degraded(image, random, *, blur_px, noise, gain=1.0, uneven=False):
    """Add blur and noise. `uneven` adds a spot of light, and a gamma curve that shrinks the dark squares."""
    light = cv2.GaussianBlur(image * np.float32(gain), (0, 0), blur_px)
    if uneven:
        y, x = np.ogrid[: len(image), : image.shape[1]]
        spot = 1.3 * np.exp(-((x / image.shape[1] - 0.4) ** 2 + (y / image.shape[1] - 0.3) ** 2) / 0.2)
        light = 255 * (light * spot / 255) ** 0.55
    return np.clip(light + noise * random.standard_normal(image.shape) + 0.5, 0, 255).astype(np.uint8)
