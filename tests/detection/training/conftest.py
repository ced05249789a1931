import json

import cv2
import numpy as np
import pytest

from detection import train
from stereo.formats.images import write_image

COLOURS = {"red": (220, 40, 40), "blue": (40, 40, 220), "green": (40, 220, 40)}


def _write_squares(folder, names=("red", "blue"), count=20, size=(64, 64)):
    """A YOLO data set of coloured squares on mottled ground."""
    rng = np.random.default_rng(0)
    for split, images in (("train", count), ("val", 6)):
        (folder / "labels" / split).mkdir(parents=True)
        for index in range(images):
            image = cv2.resize(rng.integers(80, 170, (6, 6, 3), np.uint8), size)
            side, class_id = rng.integers(14, 26), index % len(names)
            x, y = rng.integers(0, np.subtract(size, side))
            image[y : y + side, x : x + side] = COLOURS[names[class_id]]
            write_image(folder / "images" / split / f"{index}.png", image)
            box = np.array([x + side / 2, y + side / 2, side, side]) / np.tile(size, 2)
            (folder / "labels" / split / f"{index}.txt").write_text(" ".join(map(str, [class_id, *box])))
    (folder / "data.yaml").write_text(json.dumps({"train": "images/train", "val": "images/val", "names": names}))
    return folder


@pytest.fixture(scope="session")
def write_squares():
    return _write_squares


@pytest.fixture(scope="session")
def squares(tmp_path_factory):
    return _write_squares(tmp_path_factory.mktemp("squares"))


@pytest.fixture(scope="session")
def tiny():
    """Settings for a network that trains in seconds."""
    return {"model": "edge", "switches": {"width": 0.125, "depth": 0.1}, "batch": 6}


@pytest.fixture(scope="session")
def trained(squares, tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train(squares, folder, epochs=40, hold_out=0.25, **tiny)
    return folder
