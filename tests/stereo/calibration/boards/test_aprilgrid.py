from dataclasses import replace

import cv2
import numpy as np
import pytest

import stereo
from stereo import CalibrationError, InputError, find_corners
from stereo.calibration import AprilGrid, parse_board

BOARD = AprilGrid((4, 3), 0.088, 0.3)


def test_the_print_is_kalibrs():
    image, _ = BOARD.pattern(10 / BOARD.tag_m)  # One pixel a cell.
    assert image.shape == (6 + 36 + 6, 6 + 49 + 6)
    # The first codes of the 36h11 family read from the top left, and ids start at the bottom left.
    for (left, top), code in {(6, 32): 0xD5D628584, (19, 32): 0xD97F18B49, (6, 19): 0xEBCBCA822}.items():
        bits = np.reshape([int(bit) for bit in f"{code:036b}"], (6, 6))
        np.testing.assert_array_equal(image[top : top + 10, left : left + 10], 255 * np.pad(bits, 2))
    assert (image[3:6, 3:6] == 0).all()
    assert (image[3:6, 6:16] == 255).all()
    np.testing.assert_allclose(BOARD.points_m[:4, 0], [0, 0.088, 0.1144, 0.2024])


@pytest.mark.parametrize("seed", range(8))
def test_corners_are_found_at_any_turn_and_gap(photograph, seed):
    random = np.random.default_rng(seed)
    board = replace(BOARD, gap=[0.15, 0.2, 0.3, 0.5][seed % 4], first_id=int(random.integers(500)))
    image, truth = photograph(board, tilt=random.uniform(-0.5, 0.5, 2), roll=random.uniform(0, 6.3), fill=0.5)
    np.testing.assert_allclose(board.detect(image), truth, atol=0.15)


def test_a_part_behind_an_arm_is_enough(photograph):
    image, truth = photograph(BOARD, fill=0.8, roll=0, tilt=(0.1, 0.1))
    image[:, 225:255] = 120
    pixels = BOARD.detect(image)
    assert np.isfinite(pixels[np.abs(truth[:, 0] - 240) > 40]).all()
    assert np.nanmax(np.abs(pixels - truth)) < 0.2


@pytest.mark.parametrize("mistake", [{"tags": (3, 4)}, {"tags": (4, 2)}, {"gap": 0.25}, {"gap": 0.6}])
def test_a_wrong_size_or_gap_is_named(photograph, mistake):
    with pytest.raises(CalibrationError, match=r"--board aprilgrid:4x3:88mm:0\.3 "):
        find_corners([{"camera": photograph(BOARD)[0]}], replace(BOARD, **mistake))


def test_a_mirrored_grid_is_not_taken_for_the_board(photograph):
    assert BOARD.detect(cv2.flip(photograph(BOARD)[0], 1)) is None


def test_photos_calibrate_a_fisheye(fisheye_photograph):
    random = np.random.default_rng(0)
    views = [{"tilt": random.uniform(-0.6, 0.6, 2), "shift": random.uniform(-0.3, 0.3, 2)} for _ in range(8)]
    photos = [{"wide": fisheye_photograph(BOARD, **view)[0]} for view in views]
    camera = stereo.calibrate(find_corners(photos, BOARD)).rig["wide"]
    np.testing.assert_allclose(camera.matrix, fisheye_photograph.camera.matrix, atol=0.3)


@pytest.mark.parametrize("text", ["aprilgrid:6x6:88mm:0.3", "aprilgrid:6x7:20mm:0.25:first=42"])
def test_its_text_is_read_and_written(text):
    assert str(parse_board(text)) == text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("aprilgrid:6x6:88mm:26mm", "gap over size"),
        ("aprilgrid:6x6:88mm:30", "such as 0.3"),
        ("aprilgrid:30x30:88mm:0.3", "holds 587"),
        ("chessboard:9x6:25mm:first=3", "not a board"),
    ],
)
def test_a_text_that_cannot_be_meant_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_board(text)
