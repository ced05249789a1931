from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

import stereo
from stereo import simulation


def _texture(shape, seed=0):
    return cv2.GaussianBlur(np.random.default_rng(seed).normal(128, 110, shape).astype(np.float32), (0, 0), 1.0)


def _photograph(levels, seed, noise=1.0):
    return np.rint(levels + np.random.default_rng(seed).normal(0, noise, levels.shape)).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="session")
def texture():
    return _texture


@pytest.fixture(scope="session")
def photograph():
    return _photograph


@pytest.fixture(scope="session")
def shifted_pair():
    """Two noisy views of a textured wall at one whole disparity."""

    def make(disparity, size=(240, 100)):
        wall = _texture((size[1], size[0] + abs(disparity)))
        starts = (0, disparity) if disparity >= 0 else (-disparity, 0)
        return [_photograph(wall[:, start : start + size[0]], seed) for seed, start in enumerate(starts)]

    return make


@pytest.fixture(scope="session")
def camera_at():
    def make(
        position_m=(0, 0, 0), turn_deg=(0, 0, 0), *, size=(320, 240), focal_px=340, distortion=(-0.12, 0.03), **rest
    ):
        matrix = np.array([[focal_px, 0, size[0] / 2 + 2], [0, focal_px, size[1] / 2 - 3], [0, 0, 1]])
        pose = stereo.Pose.from_rotation_vector(np.radians(turn_deg), position_m).inverse()
        return stereo.Camera(size, matrix, distortion=np.array(distortion), camera_from_rig=pose, **rest)

    return make


@pytest.fixture(scope="session")
def shoot():
    def frames(rig, scene):
        return {name: simulation.render(scene, rig[name], seed=seed).image for seed, name in enumerate(rig)}

    return frames


@pytest.fixture(scope="session")
def plane():
    """A textured plane 1 m away, tilted by some degrees."""
    flat = simulation.plane_scene(1.0)
    return cache(
        lambda tilt_deg=20: replace(flat, rig_from_scene=simulation.facing_pose((0, 0, 1), np.radians(tilt_deg), 0.6))
    )


@pytest.fixture(scope="session")
def rig():
    return simulation.stereo_rig(image_size=(480, 360))


@pytest.fixture(scope="session")
def frames(rig, plane, shoot):
    return shoot(rig, plane())


@pytest.fixture(scope="session")
def depth(rig, frames):
    return stereo.DepthEstimator(rig, (0.5, 3.0))(frames)
