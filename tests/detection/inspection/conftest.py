"""A flat wall before an ideal rig, whose frames are two crops of one picture: exact, and quick to make."""

from dataclasses import dataclass, field

import cv2
import numpy as np
import pytest

import stereo
from detection import Detections
from detection.inspection import Inspector, run_inspection
from detection.views import Scope

WIDTH, HEIGHT, DISPARITY_PX = 480, 360, 40
M_PER_PX = 0.002


class Wall:
    """Stands 1 m from the rig. Places on it are in pixels, of 2 mm each."""

    def __init__(self, seed=0, length_px=1400):
        self._random = np.random.default_rng(seed)
        shape = HEIGHT, length_px
        grain = sum(cv2.GaussianBlur(self._random.normal(size=shape), (0, 0), blur) * blur for blur in (1, 3, 8))
        self.picture = (135 + 35 * grain / grain.std()).clip(20, 235)

    def tagged(self, number, x, y=120):
        tag = cv2.aruco.generateImageMarker(cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50), number, 48)
        label = np.pad(25 + 0.75 * tag, 8, constant_values=215)
        self.picture[y - 32 : y + 32, x - 32 : x + 32] = cv2.GaussianBlur(label, (0, 0), 0.7)
        return self

    def seen_from(self, x=0):
        crops = {"left": self.picture[:, x:][:, :WIDTH], "right": self.picture[:, x + DISPARITY_PX :][:, :WIDTH]}
        return {name: (crop + self._random.normal(0, 1, crop.shape)).astype(np.uint8) for name, crop in crops.items()}

    @staticmethod
    def pose(x):
        return stereo.Pose(np.eye(3), np.array([x * M_PER_PX, 0, 0]))


@dataclass
class Told:
    """A detector that gives what it was told to: the same for every view, or each of a list in turn."""

    answers: object = field(default_factory=Detections.empty)
    scope: Scope = field(default_factory=lambda: Scope(classes=("crack", "dent")))

    def detect(self, view):
        return self.answers.pop(0) if isinstance(self.answers, list) else self.answers


@pytest.fixture(scope="session")
def wall():
    return Wall


@pytest.fixture(scope="session")
def told():
    return Told


@pytest.fixture(scope="session")
def boxes():
    """Make detections of (label, xyxy) or (label, xyxy, score)."""

    def boxes(*marks, **more):
        scores = [mark[2] if len(mark) > 2 else 0.9 for mark in marks]
        return Detections([mark[1] for mark in marks], scores, [0] * len(marks), [mark[0] for mark in marks], **more)

    return boxes


@pytest.fixture(scope="session")
def wall_estimator():
    matrix, lens = np.array([[500.0, 0, 239.5], [0, 500, 179.5], [0, 0, 1]]), np.zeros(5)
    shift = np.array([-DISPARITY_PX * M_PER_PX, 0, 0])
    rig = stereo.Rig.from_opencv(matrix, lens, matrix, lens, np.eye(3), shift, image_size=(WIDTH, HEIGHT))
    return stereo.DepthEstimator(rig, (0.6, 2.0), threads=1)


@pytest.fixture
def inspect_wall(wall_estimator, tmp_path):
    """Run an inspection into `tmp_path / "out"`."""

    def inspect_wall(source, detector=None, rules=None, **options):
        inspector = Inspector(wall_estimator, detector or Told(), rules)
        return run_inspection(inspector, source, tmp_path / "out", overwrite=True, **options)

    return inspect_wall
