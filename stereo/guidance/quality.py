"""How sharp and how well exposed an image is."""

from typing import Literal

import cv2
import numpy as np

from stereo.calibration.boards import Board
from stereo.formats.images import Image, to_grey, to_uint8
from stereo.geometry.arrays import Floats

Exposure = Literal["dark", "good", "bright"]

_PATCHES = 16
_SMOOTHING_PX = 1.0
_MIN_CONTRAST = 20


def blur_limit_px(image: Image) -> float:
    """The most blur that still counts as sharp. On a large sensor, even a good lens spreads an edge wider."""
    return max(1.8, float(np.hypot(*image.shape[:2])) / 1000)


def board_blur_px(image: Image, board: Board, pixels: Floats) -> float | None:
    """The blur of a board's edges as a Gaussian's sigma, along its worse axis: motion smears only one."""
    seen = ~np.isnan(pixels[:, 0])
    on_board = np.column_stack([board.points_m[seen, :2], np.ones(seen.sum())])
    axes = np.linalg.lstsq(on_board, pixels[seen])[0][:2]  # pixels a metre along the board's x and y
    lengths = np.linalg.norm(axes, axis=1)
    pitch_m = np.linalg.norm(board.points_m[1:] - board.points_m[0], axis=1).min()
    normals = axes[:, ::-1] * [1, -1] / np.maximum(lengths, 1e-9)[:, None]
    points = pixels[seen][:: max(1, seen.sum() // _PATCHES)]
    blurs = _edge_blurs_px(image, points, max(5, round(0.45 * pitch_m * lengths.max())), normals)
    return float(np.median(blurs, axis=0).max()) if len(blurs) else None


def scene_blur_px(image: Image) -> float | None:
    """The blur of an image's strongest corners, or None if it has none."""
    step = max(1, image.shape[1] // 320)
    small = to_uint8(to_grey(np.ascontiguousarray(image[::step, ::step])))
    corners = cv2.goodFeaturesToTrack(small, _PATCHES, 0.05, 12)
    if corners is None:
        return None
    angles = np.arange(4) * np.pi / 4
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    blurs = _edge_blurs_px(image, corners.reshape(-1, 2) * step, 8 + 4 * step, directions)
    return float(np.median(blurs.min(axis=1))) if len(blurs) else None


def _edge_blurs_px(image: Image, points: Floats, radius: int, directions: Floats) -> Floats:
    """(patches, directions). A step of height h, blurred by sigma, is steepest at h / (sigma * sqrt(2 pi))."""
    blurs = []
    for x, y in np.round(points).astype(int):
        patch = image[max(0, y - radius) : y + radius + 1, max(0, x - radius) : x + radius + 1]
        if min(patch.shape[:2]) < 5:
            continue
        smooth = cv2.GaussianBlur(to_grey(patch).astype(np.float32), (0, 0), _SMOOTHING_PX)
        if (contrast := np.ptp(smooth)) < _MIN_CONTRAST:
            continue
        down, across = np.gradient(smooth)
        steepest = np.abs(np.column_stack([across.ravel(), down.ravel()]) @ directions.T).max(axis=0)
        sigmas = contrast / (np.sqrt(2 * np.pi) * np.maximum(steepest, 1e-3))
        # Take away our own smoothing, and that of a central difference.
        blurs.append(np.sqrt(np.maximum(sigmas**2 - _SMOOTHING_PX**2 - 1 / 3, 0)))
    return np.array(blurs)


def judge_exposure(image: Image, bit_depth: int | None, pixels: Floats | None = None) -> Exposure:
    """Judge the board, if its `pixels` are given, or else the whole image."""
    if pixels is not None:
        left, top = np.maximum(np.nanmin(pixels, axis=0), 0).astype(int)
        right, bottom = np.nanmax(pixels, axis=0).astype(int) + 1
        image = image[top:bottom, left:right]
    step = max(1, image.shape[1] // 200)
    levels = to_uint8(to_grey(np.ascontiguousarray(image[::step, ::step])), bit_depth)
    if np.mean(levels >= 252) > 0.05:
        return "bright"
    return "dark" if np.percentile(levels, 98) < 70 else "good"
