import numpy as np
import pytest

import stereo
from stereo.simulation import board_poses

BOARD = stereo.Chessboard(inner_corners=(9, 6), square_m=0.03)


def _observe(rig, *, board=BOARD, views=20, poses=None, points_m=None, noise_px=0.1, seed=0, spoil=None):
    """Project a board into a rig. `spoil` may edit the (cameras, views, corners, 2) pixels in place."""
    poses = poses or board_poses(rig, board, views, seed)
    points = np.array([pose.apply(board.points_m if points_m is None else points_m) for pose in poses])
    pixels = np.array([camera.project(camera.camera_from_rig.apply(points)) for camera in rig.values()])
    for camera, seen in zip(rig.values(), pixels, strict=True):
        seen[~camera.sees(seen)] = np.nan
    pixels += np.random.default_rng(seed).normal(0, noise_px, pixels.shape)
    if spoil:
        spoil(pixels)
    sizes = {name: camera.image_size for name, camera in rig.items()}
    return stereo.Observations(board, dict(zip(rig, pixels, strict=True)), sizes)


@pytest.fixture(scope="session")
def observe():
    return _observe
