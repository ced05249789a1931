import numpy as np
import pytest

from stereo import write_image


@pytest.fixture
def playing(tmp_path):
    """Give the settings that make an emulated camera play some images in a loop."""
    from stereo.capture import CameraSettings

    def settings(images, name="played", **more):
        for index, image in enumerate(images):
            write_image(tmp_path / name / f"{index:04d}.png", image)
        height, width = images[0].shape[:2]
        nodes = [("TestImageSelector", "Off"), ("ImageFileMode", "On"), ("ImageFilename", str(tmp_path / name))]
        nodes += more.pop("nodes", [])
        return CameraSettings(**{"region": (0, 0, width, height), "exposure_s": 0.001, "nodes": nodes, **more})

    return settings


@pytest.fixture
def numbered(playing):
    return playing([np.full((48, 64), number, np.uint8) for number in range(50)])
