from dataclasses import replace

import numpy as np
import pytest

from stereo import Camera, FrameSet, InputError, Rig
from stereo.capture import FrameInfo, fit_rig
from stereo.geometry import Readout

SENSOR = (1920, 1200)
MATRIX = np.array([[1500, 0, 970.3], [0, 1510, 588.9], [0, 0, 1]])
FULL = Camera(SENSOR, MATRIX, distortion=[-0.1, 0.02, 0.001, -0.002], readout=Readout(SENSOR))
POINT = np.array([0.11, -0.07, 1.0])

READOUTS = {
    "whole": (SENSOR, Readout(SENSOR)),
    "binned": ((960, 600), Readout(SENSOR, binning=(2, 2))),
    "region": ((1600, 1000), Readout(SENSOR, origin=(64, 32))),
    "moved region": ((1600, 1000), Readout(SENSOR, origin=(0, 100))),
    "mirrored": (SENSOR, Readout(SENSOR, mirrored=(True, False))),
    "all at once": ((800, 500), Readout(SENSOR, (128, 64), (2, 2), (True, False))),
    "upside down": ((800, 1000), Readout(SENSOR, (128, 64), (2, 1), (True, True))),
}


def photograph(size, readout):
    """A smooth spot where POINT lands, cropped, binned and mirrored as a camera does it."""
    x, y = FULL.project(POINT)
    sensor = np.outer(np.exp(-(((np.arange(1200) - y) / 6) ** 2)), np.exp(-(((np.arange(1920) - x) / 6) ** 2)))
    (left, top), (across, down) = readout.origin, readout.binning
    image = sensor[top:, left:][: size[1] * down, : size[0] * across].reshape(size[1], down, size[0], across)
    image = image.mean(axis=(1, 3))[:: -1 if readout.mirrored[1] else 1, :: -1 if readout.mirrored[0] else 1]
    return FrameSet({"left": (60_000 * image).astype(np.uint16)}, info={"left": FrameInfo(readout=readout)})


def spot(image):
    return [np.average(np.arange(image.shape[1 - axis]), weights=image.sum(axis=axis)) for axis in (0, 1)]


@pytest.mark.parametrize("now", READOUTS)
@pytest.mark.parametrize("calibrated", ["whole", "binned", "region"])
def test_a_point_projects_where_the_frame_shows_it(calibrated, now):
    rig, _ = fit_rig(Rig({"left": FULL}), photograph(*READOUTS[calibrated]))
    fitted, frames = fit_rig(rig, photograph(*READOUTS[now]))
    assert fitted["left"].project(POINT) == pytest.approx(spot(frames["left"]), abs=0.01)
    assert list(map(id, fit_rig(fitted, frames))) == [id(fitted), id(frames)]
    assert (fitted is rig) == (now == calibrated or (calibrated, now) == ("whole", "mirrored"))


def test_a_rig_calibrated_upside_down_takes_an_upright_region():
    turned = np.array([[1500, 0, 1919 - 970.3], [0, 1510, 1199 - 588.9], [0, 0, 1]])
    camera = Camera(
        SENSOR, turned, "brown", [-0.1, 0.02, -0.001, 0.002], readout=Readout(SENSOR, mirrored=(True, True))
    )
    fitted, frames = fit_rig(Rig({"left": camera}), photograph(*READOUTS["region"]))
    assert fitted["left"].project(POINT * [-1, -1, 1]) == pytest.approx(spot(frames["left"]), abs=0.01)


@pytest.mark.parametrize("now", ["binned", "all at once", "mirrored"])
def test_an_imported_calibration_of_the_whole_sensor_adapts_too(now):
    fitted, frames = fit_rig(Rig({"left": replace(FULL, readout=None)}), photograph(*READOUTS[now]))
    assert fitted["left"].project(POINT) == pytest.approx(spot(frames["left"]), abs=0.01)


def test_binning_is_not_applied_again_to_an_imported_binned_calibration():
    frames = photograph(*READOUTS["binned"])
    rig = Rig({"left": replace(fit_rig(Rig({"left": FULL}), frames)[0]["left"], readout=None)})
    assert fit_rig(rig, frames)[0] is rig


def test_the_uncertainty_shrinks_with_the_pixels():
    fitted, _ = fit_rig(Rig({"left": FULL}, np.eye(20)), photograph(*READOUTS["binned"]))
    assert fitted.covariance.diagonal().tolist() == [0.25] * 4 + [1] * 16


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ({"left": np.zeros((600, 960), np.uint8)}, "is 960x600, but 'left' was calibrated at 1920x1200"),
        ({"camera": np.zeros((1200, 1920), np.uint8)}, "rig's cameras are left, but the frames come from camera"),
    ],
)
def test_frames_that_nothing_explains_are_refused(frames, message):
    with pytest.raises(InputError, match=message):
        fit_rig(Rig({"left": FULL}), frames)
