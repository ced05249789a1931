import cv2
import numpy as np
import pytest

from detection import Detector
from detection.card import ModelCard


def find_patches(image):
    """Stands in for a network whose answers are known: it boxes every red and every green patch of 2 px or more."""
    xyxy, scores = [], []
    for class_id in (0, 1):
        mask = (image[..., class_id].astype(int) - image[..., 2] > 100).astype(np.uint8)
        for x, y, width, height, _ in cv2.connectedComponentsWithStats(mask)[2][1:]:
            if min(width, height) >= 2:
                xyxy.append([x, y, x + width, y + height])
                scores.append(np.eye(2)[class_id] * 0.8)
    return np.array(xyxy, np.float32).reshape(-1, 4).T, np.array(scores, np.float32).reshape(-1, 2).T


@pytest.fixture(scope="session")
def patch_detector():
    def make(run=find_patches, **changes):
        card = {"preset": "edge", "class_names": ("red", "green"), "input_size": (320, 256), "thresholds": (0.5, 0.5)}
        return Detector(ModelCard(**card | {"scale": 0.5} | changes), "patches", lambda image, _: run(image))

    return make


@pytest.fixture(scope="session")
def paint():
    def make(size, red=(), green=()):
        image = np.zeros((size[1], size[0], 3), np.uint8)
        for channel, boxes in enumerate((red, green)):
            for x1, y1, x2, y2 in boxes:
                image[y1:y2, x1:x2, channel] = 255
        return image

    return make
