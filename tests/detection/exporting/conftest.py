import cv2
import numpy as np
import pytest

import detection
from detection.exporting import export
from stereo.formats.images import write_image


def draw_square(seed):
    random = np.random.default_rng(seed)
    image = cv2.resize(random.integers(80, 170, (6, 6, 3), np.uint8), (64, 64))
    side = random.integers(16, 28)
    x, y = random.integers(0, 64 - side, 2)
    image[y : y + side, x : x + side] = [(220, 40, 40), (40, 40, 220)][seed % 2]
    return image, f"{seed % 2} {(x + side / 2) / 64} {(y + side / 2) / 64} {side / 64} {side / 64}"


@pytest.fixture(scope="session")
def squares(tmp_path_factory):
    folder = tmp_path_factory.mktemp("squares")
    for seed in range(40):
        path, (image, row) = folder / ("val" if seed < 8 else "train") / f"{seed}.png", draw_square(seed)
        write_image(path, image)
        path.with_suffix(".txt").write_text(row)
    (folder / "classes.txt").write_text("red <&> $1$\n蓝色", encoding="utf-8")
    return folder


@pytest.fixture(scope="session")
def run(squares, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    detection.train(squares, folder, model="edge", switches={"width": 0.125, "depth": 0.1}, batch=8, epochs=30)
    return folder


@pytest.fixture(scope="session")
def exports(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    return {"onnx": export(run, folder / "模型.onnx").path, "openvino": export(run, folder / "модель 1").path}
