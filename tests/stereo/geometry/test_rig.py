from dataclasses import replace

import numpy as np
import pytest

from stereo import InputError, Rig
from stereo.geometry import position_covariance
from stereo.geometry.rig import CAMERA_PARAMETERS

MATRIX = [[800, 0, 320], [0, 800, 240], [0, 0, 1]]
RIG = Rig.from_opencv(
    MATRIX, np.zeros((1, 5)), MATRIX, np.zeros(14), np.eye(3), [[-0.1], [0], [0]], image_size=(640, 480)
)


def test_opencvs_translation_puts_the_right_camera_on_the_right():
    assert RIG.names == ("left", "right")
    assert RIG["right"].position_in_rig_m == pytest.approx([0.1, 0, 0])
    assert RIG.baseline_m() == RIG.baseline_m("right") == pytest.approx(0.1)


def test_a_thin_prism_lens_is_refused():
    with pytest.raises(InputError, match="thin-prism"):
        Rig.from_opencv(MATRIX, np.full(12, 0.01), MATRIX, np.zeros(5), np.eye(3), [-0.1, 0, 0], image_size=(640, 480))


def test_frames_from_other_cameras_are_refused():
    rig = Rig({name: replace(camera, serial=name.upper()) for name, camera in RIG.items()})
    rig.check_serials({"left": "LEFT", "right": None})
    with pytest.raises(InputError, match="swap the names"):
        rig.check_serials({"left": "RIGHT", "right": "LEFT"})
    with pytest.raises(InputError, match="serial RIGHT, but its frames come from 7"):
        rig.check_serials({"right": "7"})


def test_depth_error_follows_the_textbook():
    covariance = position_covariance(RIG, [0.05, 0, 2.0], noise_px=0.2)
    assert np.sqrt(covariance[2, 2]) == pytest.approx(2.0**2 / (800 * 0.1) * 0.2 * np.sqrt(2))


def test_a_doubtful_baseline_makes_depth_doubtful_in_proportion():
    covariance = np.zeros((2 * CAMERA_PARAMETERS, 2 * CAMERA_PARAMETERS))
    covariance[-3, -3] = 0.001**2
    depth_variance = position_covariance(replace(RIG, covariance=covariance), [[0.05, 0, 2.0]])[0, 2, 2]
    assert np.sqrt(depth_variance) == pytest.approx(0.02)
