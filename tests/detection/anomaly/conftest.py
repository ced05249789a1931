import cv2
import numpy as np
import pytest
import torch

from detection.anomaly import learn
from detection.models.good_photos import Describer, DescriberConfig
from stereo.formats.images import write_image

SIZE = (128, 96)


def small_describer(_folder=None):
    """Random weights tell a red blot from grey paint, which is enough for all but the test of the real ones."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        describer = Describer(DescriberConfig(blocks=(1, 1), width=64))
    describer.trim()
    return describer


@pytest.fixture(scope="package", autouse=True)
def no_download():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("detection.anomaly.learning.pretrained_describer", small_describer)
        patch.setattr("detection.anomaly.remembering._MAX_COPIES", 10)
        patch.setattr("detection.anomaly.critics._STEPS", 40)
        yield


@pytest.fixture(scope="session")
def plate():
    """Mottled grey paint, perhaps with a red blot in a box."""

    def plate(seed, blot=None, size=SIZE):
        mottle = np.random.default_rng(seed).normal(170, 12, (size[1] // 4, size[0] // 4)).astype(np.uint8)
        image = cv2.cvtColor(cv2.resize(mottle, size), cv2.COLOR_GRAY2RGB)
        if blot:
            image[blot[1] : blot[3], blot[0] : blot[2]] = 220, 20, 20
        return image

    return plate


@pytest.fixture(scope="package")
def good(tmp_path_factory, plate):
    folder = tmp_path_factory.mktemp("good")
    for seed in range(16):
        write_image(folder / f"{seed:02d}.png", plate(seed))
    return folder


@pytest.fixture(scope="package")
def model(good, tmp_path_factory, no_download):
    folder = tmp_path_factory.mktemp("normal")
    learn(good, folder, scale=1)
    return folder
