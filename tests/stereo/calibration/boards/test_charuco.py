import logging
from dataclasses import replace

import cv2
import numpy as np
import pytest

from stereo import CalibrationError, find_corners
from stereo.calibration import Charuco

BOARD = Charuco((8, 6), 0.04, 0.03, "4x4_50")


def opencv_print(*, legacy):
    layout = cv2.aruco.CharucoBoard((8, 6), 0.04, 0.03, BOARD.markers)
    layout.setLegacyPattern(legacy)
    return cv2.GaussianBlur(layout.generateImage((900, 700), marginSize=50), (0, 0), 1)


def test_corners_have_no_half_pixel_offset():
    np.testing.assert_allclose(
        BOARD.detect(opencv_print(legacy=False)), 149.5 + BOARD.points_m[:, :2] * 2500, atol=0.05
    )


def test_the_legacy_layout_is_recognised_and_reported(caplog):
    with caplog.at_level(logging.INFO, "stereo"):
        observations = find_corners([{"camera": opencv_print(legacy=True)}], BOARD)
    assert observations.pixels["camera"].shape == (1, 35, 2)
    np.testing.assert_allclose(observations.pixels["camera"][0], 149.5 + BOARD.points_m[:, :2] * 2500, atol=0.05)
    assert observations.board.legacy
    assert "printed as charuco:8x6:40mm:30mm:4x4_50:legacy" in caplog.text


@pytest.mark.parametrize("squares", [(8, 6), (7, 6), (6, 5)])
@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("inverted", [False, True])
def test_every_print_is_read_without_being_declared(photograph, squares, legacy, inverted):
    stated = replace(BOARD, squares=squares)
    image, truth = photograph(replace(stated, legacy=legacy, inverted=inverted), roll=2.5, fill=0.45)
    np.testing.assert_allclose(stated.detect(image), truth, atol=0.1)


def test_part_of_the_board_is_enough(photograph):
    image, truth = photograph(BOARD, fill=0.9, shift=(0.45, 0.2))
    pixels = BOARD.detect(image)
    well_inside = ((truth > 10) & (truth < np.subtract(image.shape[::-1], 10))).all(axis=1)
    assert np.isfinite(pixels[well_inside]).all()
    assert np.isnan(pixels[~photograph.camera.sees(truth)]).all()
    assert 8 < well_inside.sum() < 25
    assert np.nanmax(np.abs(pixels - truth)) < 0.1


def test_a_view_that_cannot_tell_the_layout_takes_it_from_those_that_can(photograph):
    stated = Charuco((11, 6), 0.04, 0.03, "4x4_50")
    printed = replace(stated, legacy=True)
    middle, truth = photograph(printed, tilt=(0, 0), roll=0, fill=1.6)
    whole, _ = photograph(printed, fill=0.7)
    assert stated.sight(middle).alternatives
    pixels = find_corners([{"camera": middle}, {"camera": middle}, {"camera": whole}], stated).pixels["camera"]
    assert np.nanmax(np.abs(pixels[:2] - truth)) < 0.1


def test_a_smaller_copy_of_the_board_is_left_out(photograph):
    image, truth = photograph(BOARD, fill=0.7)
    preview, _ = photograph(BOARD, fill=0.45)
    np.testing.assert_allclose(BOARD.detect(np.hstack([image, preview])), truth, atol=0.1)


@pytest.mark.parametrize("mistake", [{"squares": (6, 8)}, {"squares": (7, 5)}, {"dictionary": "5x5_50"}])
def test_a_wrong_size_or_dictionary_is_named(photograph, mistake):
    image, _ = photograph(BOARD)
    with pytest.raises(CalibrationError, match=r"--board charuco:8x6:40mm:30mm:4x4_\d+ "):
        find_corners([{"camera": image}], replace(BOARD, **mistake))


def test_nothing_is_found_in_noise():
    assert BOARD.detect(np.random.default_rng(0).integers(0, 30, (240, 320), np.uint8)) is None
