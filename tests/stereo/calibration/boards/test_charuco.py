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


def opencv_print_from(first_id):
    markers = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_100)
    layout = cv2.aruco.CharucoBoard((8, 6), 0.04, 0.03, markers, np.arange(24) + first_id)
    return cv2.GaussianBlur(layout.generateImage((900, 700), marginSize=50), (0, 0), 1)


@pytest.mark.parametrize("first_id", [1, 8, 30])
def test_ids_that_do_not_start_at_0_are_read_in_close_ups_too(first_id):
    whole, stated = opencv_print_from(first_id), replace(BOARD, dictionary="4x4_100")
    close_up = whole.copy()
    close_up[:, 500:] = 128
    observations = find_corners([{"camera": close_up}, {"camera": whole}, {"camera": whole}], stated)
    assert str(observations.board) == f"charuco:8x6:40mm:30mm:4x4_100:first={first_id}"
    misses = observations.pixels["camera"] - (149.5 + BOARD.points_m[:, :2] * 2500)
    assert np.isfinite(misses[..., 0]).sum(axis=1).tolist() == [20, 35, 35]
    assert np.nanmax(np.abs(misses)) < 0.05


def test_photos_that_cannot_be_read_twice_are_answered_with_the_first_id():
    with pytest.raises(CalibrationError, match="--board charuco:8x6:40mm:30mm:4x4_1000:first=30 "):
        find_corners(iter([{"camera": opencv_print_from(30)}]), BOARD)


def test_the_first_id_picks_one_of_two_boards():
    both = np.hstack([opencv_print_from(0), opencv_print_from(24)])
    for first_id, left in ((0, 149.5), (24, 1049.5)):
        assert replace(BOARD, first_id=first_id).detect(both)[0] == pytest.approx([left, 149.5], abs=0.05)


@pytest.mark.parametrize("marker_m", [0.022, 0.034])
def test_the_markers_size_need_not_be_exact(photograph, marker_m):
    image, truth = photograph(BOARD)
    np.testing.assert_allclose(replace(BOARD, marker_m=marker_m).detect(image), truth, atol=0.3)


def test_small_squares_with_thin_margins_are_found(photograph):
    board = Charuco((5, 4), 0.04, 0.034, "5x5_50")
    image, truth = photograph(board, fill=0.22, blur_px=0.6)
    np.testing.assert_allclose(board.detect(image), truth, atol=0.2)
