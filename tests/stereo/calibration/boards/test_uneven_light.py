import numpy as np
import pytest

from stereo.calibration import parse_board

BOARDS = ["chessboard:9x6:25mm", "charuco:7x5:30mm:22mm:4x4_50", "aprilgrid:4x3:88mm:0.3", "circles:6x5:25mm:14mm"]


def spot(shape, sigma_px):
    y, x = np.ogrid[: shape[0], : shape[1]]
    return np.exp(-((x - 225) ** 2 + (y - 190) ** 2) / (2 * sigma_px**2))


@pytest.mark.parametrize("text", BOARDS)
def test_a_board_heated_by_a_lamp_is_found(photograph, error_px, text):
    """In centikelvin: the lamp adds 30 K at its middle, of which the print makes up 3%."""
    board = parse_board(text)
    image, truth = photograph(board, noise=0)
    heat = 29300 + 3000 * spot(image.shape, 90) * (1 - 0.03 * image / 255)
    pixels = board.detect(np.random.default_rng(0).normal(heat, 1).astype(np.uint16))
    assert np.isfinite(pixels).mean() > 0.9
    assert error_px(board, pixels, truth) < 0.3


@pytest.mark.parametrize("text", BOARDS)
def test_a_board_in_a_torchs_beam_is_found(photograph, error_px, text):
    board = parse_board(text)
    image, truth = photograph(board, noise=0)
    lit = image * (0.03 + spot(image.shape, 45))
    pixels = board.detect(np.random.default_rng(0).normal(lit + 3, 0.5).astype(np.uint8))
    assert np.isfinite(pixels).mean() > 0.9
    assert error_px(board, pixels, truth) < 0.3


def test_levels_that_start_far_from_zero_lose_nothing(photograph):
    board = parse_board(BOARDS[0])
    image, truth = photograph(board)
    np.testing.assert_allclose(board.detect(image + np.uint16(29300)), truth, atol=0.08)
