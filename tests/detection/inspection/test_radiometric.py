import re
from base64 import b64decode

import cv2
import numpy as np
import pytest

from detection import Detector, predict
from detection.card import ModelCard
from detection.data.stretching import choose_stretch, survey_counts
from detection.inspection import Inspector, Rules
from detection.visibility import Quality
from stereo import write_image

HOT = (200, 150, 240, 190)
RADIOMETRIC = Rules(quality=Quality(radiometric=True))


@pytest.fixture
def frames(wall):
    """Centikelvin: a wall at 20 degrees that varies by a fraction of one, with a part 30 degrees hotter."""
    scene = wall()
    scene.picture[HOT[1] : HOT[3], HOT[0] : HOT[2]] = 0
    crops = {"left": scene.picture[:, :480], "right": scene.picture[:, 40:520]}
    return {name: np.where(crop == 0, 32300, 29200 + crop).astype(np.uint16) for name, crop in crops.items()}


def model_for(frames, inputs):
    def run(canvas, least):
        inputs.append(canvas)
        return np.array(HOT, np.float32)[:, None], np.full((1, 1), 0.9, np.float32)

    stretch = choose_stretch(survey_counts(frames.values()), 16)
    card = ModelCard(
        preset="edge", class_names=("hot",), input_size=(480, 384), thresholds=(0.5,), bit_depth=16, stretch=stretch
    )
    return Detector(card, "torch", run)


def test_a_model_of_radiometric_images_inspects_measures_and_shows_them(frames, inspect_wall, tmp_path):
    inputs = []
    detector = model_for(frames, inputs)
    inspection = inspect_wall([frames], detector)
    [finding] = inspection.findings
    assert not inspection.assets[0].problems
    assert finding.position_in_rig_m[2] == pytest.approx(1, abs=0.02)
    detector(frames["left"])
    assert np.abs(inputs[0].astype(int) - inputs[-1])[2:-30, 2:-2].max() <= 1
    embedded = re.findall(r"data:image/jpeg;base64,([\w+/=]+)", (tmp_path / "out" / "report.html").read_text("utf-8"))
    pictures = [cv2.imdecode(np.frombuffer(b64decode(text), np.uint8), cv2.IMREAD_GRAYSCALE) for text in embedded]
    assert pictures and all(np.ptp(picture) > 100 for picture in pictures)


def test_any_other_detector_gets_the_counts_once_the_rules_say_so(frames, wall_estimator, boxes):
    peaks = []

    def hottest(image):
        peaks.append(image.max())
        return boxes()

    for estimator in (wall_estimator, None):
        assert "radiometric = true" in Inspector(estimator, hottest)(frames).problem.reason
        result = Inspector(estimator, hottest, RADIOMETRIC)(frames)
        assert (result.problem, result.unseen_share, peaks.pop()) == (None, 0, 32300)
        assert len(np.unique(result.image)) > 30


def test_a_closed_shutter_is_not_inspected(frames):
    shutter = np.random.default_rng(0).normal(29500, 4, (360, 480)).astype(np.uint16)
    for detector, rules in ((model_for(frames, []), None), (lambda image: None, RADIOMETRIC)):
        assert Inspector(None, detector, rules)({"left": shutter}).problem.cause == "covered"


def test_a_photo_is_still_judged_as_one(frames):
    dark = np.random.default_rng(0).integers(0, 20, (360, 480), np.uint8)
    assert Inspector(None, model_for(frames, []), RADIOMETRIC)({"left": dark}).problem.cause == "dark"


def test_predict_judges_them_alike(frames, tmp_path):
    write_image(tmp_path / "scene.png", frames["left"])
    write_image(tmp_path / "shutter.png", np.full((360, 480), 29500, np.uint16))
    scene, shutter = predict(model_for(frames, []), tmp_path).images
    assert scene.not_judged is None and "shutter" in shutter.not_judged
