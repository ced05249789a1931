from dataclasses import replace

import cv2
import numpy as np
import pytest

from stereo.calibration import Chessboard, CircleGrid

GRID = CircleGrid((7, 5), 0.025, 0.015)
STAGGERED = CircleGrid((4, 9), 0.04, 0.016, asymmetric=True)


@pytest.mark.parametrize("board", [GRID, STAGGERED], ids=["plain", "asymmetric"])
@pytest.mark.parametrize("roll", [0.1, 0.8, 1.7, 3.0])
def test_grids_are_found_at_any_angle(photograph, error_px, board, roll):
    image, truth = photograph(board, roll=roll, fill=0.42)
    assert error_px(board, board.detect(image), truth) < 0.03


def test_light_dots_on_a_dark_ground_are_found(photograph, error_px):
    image, truth = photograph(GRID)
    assert error_px(GRID, GRID.detect(255 - image), truth) < 0.03


def test_perspective_bias_is_removed(photograph, error_px):
    board = CircleGrid((4, 3), 0.05, 0.035)
    image, truth = photograph(board, tilt=(0.6, 0.4), fill=0.5)
    sighting = board.sight(image)
    biased_px = error_px(board, sighting.raw_pixels, truth)
    assert biased_px > 0.5
    assert error_px(board, sighting.first_pixels, truth) < biased_px / 5
    assert error_px(board, sighting.pixels_through(photograph.camera), truth) < 0.03


def test_an_asymmetric_grid_is_numbered_as_in_opencv():
    image, _ = STAGGERED.pattern(1500)
    theirs = cv2.findCirclesGrid(image, (4, 9), flags=cv2.CALIB_CB_ASYMMETRIC_GRID)[1]
    np.testing.assert_allclose(STAGGERED.detect(image), theirs.reshape(-1, 2), atol=0.1)


@pytest.mark.parametrize("board", [GRID, STAGGERED], ids=["plain", "asymmetric"])
def test_a_grid_of_another_size_is_not_found_but_is_recognised(photograph, board):
    image, _ = photograph(board, fill=0.45)
    stated = replace(board, circles=(6, 5), asymmetric=False)
    assert stated.detect(image) is None
    assert stated.recognise(image) == board


def test_squares_and_noise_are_no_dots(photograph):
    noise = np.random.default_rng(0).integers(0, 60, (240, 320), np.uint8)
    for image in (noise, photograph(Chessboard((7, 5), 0.025))[0]):
        assert GRID.detect(image) is None
