import runpy
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

import stereo
from detection import Detections
from detection.inspection import Inspector, run_inspection
from stereo.simulation import SimulatedSource, cabinet_scene, stereo_rig


@pytest.fixture(scope="session")
def benchmarks():
    return Path(__file__).parents[2] / "benchmarks" / "inspection"


@pytest.fixture(scope="session")
def cabinets(benchmarks):
    return SimpleNamespace(**runpy.run_path(benchmarks / "cabinets.py"))


@pytest.fixture(scope="session")
def estimator():
    return stereo.DepthEstimator(stereo_rig(image_size=(560, 420)), (0.35, 1.5))


@pytest.fixture(scope="session")
def oracle(cabinets):
    return cabinets.Oracle()


@pytest.fixture(scope="session")
def photograph(estimator, cabinets, oracle):
    """Render a scene, and teach the oracle its true boxes."""

    def photograph(scene):
        frames, _, views = next(SimulatedSource(estimator.rig, [scene]).with_truth())
        defects, seen = cabinets.true_boxes(scene, views["left"].defects, estimator.camera)
        oracle.learn(estimator.rectify(frames).image, seen)
        return SimpleNamespace(scene=scene, frames=dict(frames), defects=defects, seen=seen)

    return photograph


@pytest.fixture(scope="session")
def faulty(photograph):
    """A cabinet with three defects, which carries tag 12."""
    defects = ["condensation", "fouling", "loose_part"]
    return photograph(cabinet_scene(3, distance_m=0.7, tilt_rad=0.35, defects=defects, cables=0, tag=12))


@pytest.fixture(scope="session")
def faulty_after_move(faulty, photograph):
    return photograph(faulty.scene.moved(stereo.Pose.from_rotation_vector([0, 0.06, 0.02], [-0.02, 0.01, 0.05])))


@pytest.fixture(scope="session")
def sound(photograph):
    """A cabinet without defects, which carries tag 13."""
    return photograph(cabinet_scene(4, distance_m=0.7, tilt_rad=0.2, defects=0, tag=13))


@pytest.fixture
def inspect(estimator, oracle, tmp_path):
    """Run an inspection into `tmp_path / "out"`."""

    def inspect(source, rules=None, detector=oracle, **options):
        return run_inspection(Inspector(estimator, detector, rules), source, tmp_path / "out", **options)

    return inspect


@pytest.fixture(scope="session")
def again():
    """Another exposure of the same scene."""
    random = np.random.default_rng(0)
    return lambda frames: {
        name: cv2.add(image, random.integers(0, 3, image.shape, np.uint8)) for name, image in frames.items()
    }


@pytest.fixture(scope="session")
def darkened():
    return lambda frames: {name: image // 8 for name, image in frames.items()}


@pytest.fixture(scope="session")
def scripted():
    """Make a detector that gives each of some answers in turn, and None for no boxes."""

    def scripted(*answers):
        remaining = iter(answers)
        return lambda image: next(remaining) or Detections.empty()

    return scripted
