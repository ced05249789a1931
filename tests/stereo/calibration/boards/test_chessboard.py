import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereo import Chessboard, InputError

BOARD = Chessboard(inner_corners=(9, 6), square_m=0.025)


@given(
    size=st.tuples(st.integers(3, 11), st.integers(3, 8)),
    tilt=st.tuples(st.floats(-0.6, 0.6), st.floats(-0.6, 0.6)),
    roll=st.floats(-3.2, 3.2),
    fill=st.floats(0.25, 0.4),
)
def test_any_board_is_found_at_any_angle(photograph, error_px, size, tilt, roll, fill):
    board = Chessboard(size, 0.02)
    image, truth = photograph(board, tilt=tilt, roll=roll, fill=fill)
    pixels = board.detect(image)
    assert np.isfinite(pixels).all()
    assert error_px(board, pixels, truth) < 0.06


@pytest.mark.parametrize("roll", [0, 1.6, 3.1, -1.5])
def test_colours_fix_the_order_where_they_can(photograph, roll):
    image, truth = photograph(BOARD, roll=roll, fill=0.45)
    np.testing.assert_allclose(BOARD.detect(image), truth, atol=0.08)


def test_corners_lie_twice_as_near_the_truth_as_opencvs(photograph, error_px):
    image, truth = photograph(BOARD, blur_px=1.2, noise=3)
    rough = cv2.findChessboardCorners(image, (9, 6))[1]
    theirs = cv2.cornerSubPix(image, rough, (5, 5), (-1, -1), (cv2.TERM_CRITERIA_COUNT, 40, 0)).reshape(-1, 2)
    assert error_px(BOARD, BOARD.detect(image), truth) < 0.5 * error_px(BOARD, theirs, truth)


@pytest.mark.parametrize(
    ("conditions", "limit_px"),
    [
        ({"gain": 0.08, "noise": 1}, 0.15),
        ({"gain": 2, "blur_px": 2}, 0.1),
        ({"blur_px": 4}, 0.15),
        ({"noise": 20}, 0.25),
        ({"fill": 0.1}, 0.1),
        ({"tilt": (1.1, 0)}, 0.05),
    ],
    ids=["dark", "overexposed", "blurred", "noisy", "tiny", "steep"],
)
def test_poor_photos_still_give_every_corner(photograph, error_px, conditions, limit_px):
    image, truth = photograph(BOARD, **conditions)
    pixels = BOARD.detect(image)
    assert np.isfinite(pixels).all()
    assert error_px(BOARD, pixels, truth) < limit_px


def test_uneven_light_and_gamma_move_nothing(photograph, error_px):
    image, truth = photograph(BOARD, blur_px=1.5, noise=0)
    lit = image * np.linspace(0.25, 1.1, image.shape[1]) / 255
    assert error_px(BOARD, BOARD.detect(np.uint8(255 * lit**0.45 + 0.5)), truth) < 0.03


@pytest.mark.parametrize(("black_level", "limit_px"), [(40, 0.02), (0, 0.1)], ids=["whole halo", "clipped halo"])
def test_sharpening_does_not_pull_corners_to_the_pixel_grid(photograph, error_px, black_level, limit_px):
    image, truth = photograph(BOARD, tilt=(0.05, 0), roll=0.01, blur_px=0.3, noise=1, gain=0.7)
    sharpened = cv2.addWeighted(image, 2.5, cv2.GaussianBlur(image, (0, 0), 0.8), -1.5, black_level)
    pixels = BOARD.detect(sharpened)
    assert np.isfinite(pixels).all()
    assert error_px(BOARD, pixels, truth) < limit_px


def test_outer_squares_may_be_cut_short(error_px):
    image, origin_m = BOARD.pattern(1610)
    cut = np.pad(image[45:-45, 45:-45], 30, constant_values=255)
    truth = (BOARD.points_m[:, :2] - origin_m) * 1610 - 0.5 - 15
    assert error_px(BOARD, BOARD.detect(cv2.GaussianBlur(cut, (0, 0), 1)), truth) < 0.02


def test_a_corner_is_measured_where_it_is_and_not_where_the_grid_wants_it(photograph):
    image, truth = photograph(BOARD, noise=0)
    x, y = truth[22].astype(int)
    moved = image.copy()
    moved[y - 16 : y + 17, x - 16 : x + 17] = image[y - 16 : y + 17, x - 17 : x + 16]
    change = BOARD.detect(moved) - BOARD.detect(image)
    assert change[22] == pytest.approx([1, 0], abs=0.08)
    assert np.abs(np.delete(change, 22, axis=0)).max() < 0.15


def test_a_hidden_corner_is_unknown(photograph):
    image, truth = photograph(BOARD)
    pixels = BOARD.detect(cv2.circle(image, truth[30].astype(int), 17, 150, -1))
    assert np.flatnonzero(np.isnan(pixels[:, 0])).tolist() == [30]
    assert np.nanmax(np.abs(pixels - truth)) < 0.1


def test_a_board_that_lacks_a_column_is_not_found(photograph):
    image, truth = photograph(BOARD, tilt=(0, 0), roll=0)
    assert BOARD.detect(image[:, : int(truth[8, 0]) - 10]) is None


@pytest.mark.parametrize("size", [(8, 6), (10, 7), (4, 3)])
def test_a_board_of_another_size_is_not_found_but_is_recognised(photograph, size):
    image, _ = photograph(BOARD)
    assert Chessboard(size, 0.025).detect(image) is None
    assert Chessboard(size, 0.025).recognise(image) == BOARD


def test_every_kind_of_image_gives_the_same_corners(photograph):
    image, _ = photograph(BOARD)
    frozen = image.copy()
    frozen.flags.writeable = False
    hot = image.astype(np.uint16) * 4
    hot[2, 2] = 65535
    for other in (np.dstack([image] * 3), image.astype(np.uint16) * 16, hot, np.asfortranarray(image), frozen):
        np.testing.assert_allclose(BOARD.detect(other), BOARD.detect(image), atol=0.02)


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (17, 16), (480, 640)])
@pytest.mark.parametrize(("mean", "noise"), [(0, 0), (6, 3), (128, 40)])
def test_nothing_is_found_in_noise(shape, mean, noise):
    image = np.random.default_rng(0).normal(mean, noise, shape).clip(0, 255).astype(np.uint8)
    smallest = Chessboard((3, 3), 0.01)
    assert smallest.detect(image) is None
    assert smallest.recognise(image) is None


@pytest.mark.parametrize("image", [np.zeros((50, 50)), np.zeros((50, 50, 4), np.uint8), np.zeros((0, 0), np.uint8)])
def test_an_array_that_is_no_image_is_refused(image):
    with pytest.raises(InputError, match="grey or RGB"):
        BOARD.detect(image)


def test_edges_sharper_than_a_pixel_do_not_follow_the_pixel_grid(photograph, error_px):
    board = Chessboard((6, 4), 0.025)
    image, truth = photograph(board, tilt=(0.05, 0.05), roll=0.01, blur_px=0.05, noise=0.5)
    assert error_px(board, board.detect(image), truth) < 0.03
