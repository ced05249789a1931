from pathlib import Path

import cv2
import numpy as np

from detection import Detector
from detection.demo import MODEL
from stereo import read_image

SAMPLES = Path(__file__).parents[3] / "calibration_data"


def test_the_demo_model_knows_cabinets_and_refuses_a_lawn():
    detector, cabinet = Detector.load(MODEL), read_image(SAMPLES / "cabinets" / "left01.jpg")
    for known in (cabinet, cv2.resize(cabinet, (560, 420)), cv2.convertScaleAbs(cabinet, alpha=0.7)):
        assert detector(known).refusal is None
    blades = np.random.default_rng(0).uniform(0.3, 1.3, (90, 480, 1))
    assert "unlike" in detector(cv2.resize((blades * [70, 140, 50]).astype(np.uint8), (960, 720))).refusal
