import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from detection import Detector, train
from detection.data import load_dataset
from detection.data.stretching import choose_stretch, stretched, survey_counts
from detection.training.run import Run


def thermal(seed, rise=40, ambient=29350):
    """A scene in centikelvin that varies by 0.1 K, with a warm square."""
    scene = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(64, 64)), (0, 0), 4)
    scene = np.rint(scene / scene.std() * 10) + ambient
    scene[24:40, 24:40] += rise
    return scene.astype(np.uint16)


def stretch_for(images, bits=16):
    return choose_stretch(survey_counts(images), bits)


def test_a_faint_spot_stands_out_whatever_the_ambient_temperature():
    stretch = stretch_for([thermal(seed, ambient=27000 + 1000 * seed) for seed in range(5)])
    image = stretched(thermal(9), stretch)
    assert len(np.unique(image)) > 60
    assert image[24:40, 24:40].mean() > 170
    assert (image == stretched(thermal(9, ambient=32000), stretch)).all()


def test_a_very_hot_part_neither_saturates_nor_flattens_the_rest():
    stretch = stretch_for([thermal(0), thermal(1), thermal(2, rise=6000)])
    images = [stretched(thermal(9, rise), stretch) for rise in (40, 1000, 6000, 9000)]
    levels = [int(image[32, 32]) for image in images]
    assert (np.diff(levels) > 5).all() and levels[-1] < 255
    assert len(np.unique(images[-1][:24])) > 20


def test_stuck_pixels_and_a_blank_rim_change_nothing():
    images = [thermal(seed) for seed in range(3)]
    stretch = stretch_for(images)
    images[0][4, 4] = 65535
    assert stretch_for(images) == pytest.approx(stretch, rel=0.02)
    assert (stretched(np.pad(images[1], 40), stretch)[40:-40, 40:-40] == stretched(images[1], stretch)).all()


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
def test_photos_that_use_their_range_are_not_stretched(photo, bits):
    assert stretch_for([photo(seed).astype(np.uint16) << (bits - 8) for seed in range(3)], bits) is None


def test_a_model_sees_raw_images_as_it_did_in_training(lay_out):
    files = {f"data/{seed}.png": thermal(seed) for seed in range(8)} | {"data/classes.txt": "hot"}
    folder = lay_out(files | {f"data/{seed}.txt": "0 0.5 0.5 0.25 0.25" for seed in range(8)})
    train(folder / "data", folder / "run", model="edge", epochs=1, size=64, batch=2)
    detector, dataset = Detector.load(folder / "run"), load_dataset(folder / "data")
    assert detector.card.stretch == dataset.stretch == Run.load(folder / "run")[0].stretch is not None

    def network_input(card, image):
        inputs = []
        replace(detector, card=card, run=lambda pixels, least: inputs.append(pixels) or detector.run(pixels, least))(
            image
        )
        return inputs[0]

    stored = json.loads(detector.card.model_dump_json(exclude={"stretch"}))
    for card, levels in [(detector.card, range(60, 256)), (detector.card.model_validate(stored), range(1, 3))]:
        sample = dataset.for_model(card).val[0]
        assert (network_input(card, thermal(int(sample.path.stem))) == sample.read()).all()
        assert len(np.unique(sample.read())) in levels
