import json

import cv2
import numpy as np
import pytest

from stereo.formats.images import write_image


@pytest.fixture
def photo():
    """Makes a 200x100 picture that looks like no other seed's."""
    return lambda seed: cv2.resize(np.random.default_rng(seed).integers(0, 256, (12, 24, 3), np.uint8), (200, 100))


@pytest.fixture
def lay_out(tmp_path, photo):
    """Writes files from text, JSON, bytes or pixels. `None` stands for any photo."""

    def write(files):
        for seed, (name, content) in enumerate(files.items()):
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None or isinstance(content, np.ndarray):
                write_image(path, photo(seed) if content is None else content, overwrite=True)
            else:
                text = json.dumps(content) if isinstance(content, dict) else content
                path.write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path

    return write
