from dataclasses import replace

import numpy as np
import pytest

from stereo import DepthEstimator, simulation


@pytest.fixture(scope="session")
def estimator():
    return DepthEstimator(simulation.stereo_rig(image_size=(480, 360)), threads=1)


@pytest.fixture(scope="session")
def photograph(estimator):
    def photograph(scene, seed=0):
        return next(iter(simulation.SimulatedSource(estimator.rig, [scene], seed=seed)))

    return photograph


@pytest.fixture(scope="session")
def wall():
    """Two metres of random texture, 60 cm away."""
    scene = simulation.plane_scene(1.0)
    return replace(scene, rig_from_scene=simulation.facing_pose((0, 0, 0.6), 0.2))


@pytest.fixture(scope="session")
def repeating_wall(wall):
    """The same, with a period of 20 cm."""
    surface = wall.surfaces[0]
    return replace(wall, surfaces=(replace(surface, texture=np.tile(surface.texture[:, :120], (1, 10, 1))),))


@pytest.fixture(scope="session")
def blank_wall(wall):
    surface = wall.surfaces[0]
    texture = surface.texture.copy()
    texture[..., :3] = 0.5
    return replace(wall, surfaces=(replace(surface, texture=texture),))
