import numpy as np
import pytest

from stereo import Chessboard, simulation
from stereo.calibration.coverage import coverage_grid
from stereo.formats.images import to_grey


@pytest.fixture(scope="session")
def board():
    return Chessboard(inner_corners=(9, 6), square_m=0.03)


@pytest.fixture(scope="session")
def true_rig():
    return simulation.stereo_rig(image_size=(640, 480), baseline_m=0.06)


@pytest.fixture(scope="session")
def board_views(true_rig, board):
    """Grey pairs of more poses than a good calibration needs. Each goes where the images are emptiest, as advised."""
    candidates = {}
    for pose in simulation.board_poses(true_rig, board, 100, seed=1):
        seen = [camera.project((camera.camera_from_rig @ pose).apply(board.points_m)) for camera in true_rig.values()]
        candidates[pose] = np.array([coverage_grid(pixels, (640, 480)) for pixels in seen])
    poses, visits = [], 0
    for _ in range(15):
        poses.append(max(candidates, key=lambda pose: (candidates[pose] * 0.1**visits).sum()))
        visits = visits + candidates.pop(poses[-1])
    scenes = (simulation.board_scene(board, pose, rays_per_side=2) for pose in poses)
    return [
        {name: to_grey(image) for name, image in frames.items()}
        for frames in simulation.SimulatedSource(true_rig, scenes)
    ]
