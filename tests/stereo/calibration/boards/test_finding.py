from dataclasses import replace

import numpy as np
import pytest

import stereo
from stereo import CalibrationError, Chessboard, FrameSet, InputError, Observations, find_corners
from stereo.calibration import parse_board
from stereo.calibration.finding import remeasure
from stereo.capture import FrameInfo

BOARD = Chessboard(inner_corners=(9, 6), square_m=0.025)
BLANK = np.full((360, 480), 90, np.uint8)


@pytest.fixture(scope="module")
def photo(photograph):
    return photograph(BOARD, tilt=(0.1, 0), roll=0)


def test_each_frame_set_is_a_view_even_if_a_camera_misses_it(photo, tmp_path):
    image, truth = photo
    for name, content in {"left1": image, "right1": BLANK, "left2": image, "left10": BLANK, "right10": image}.items():
        stereo.write_image(tmp_path / f"{name}.png", content)
    observations = find_corners(stereo.Recording(tmp_path), BOARD)
    assert observations.keys == ("1", "2", "10")
    assert observations.image_sizes == {"left": (480, 360), "right": (480, 360)}
    unseen = np.full_like(truth, np.nan)
    np.testing.assert_allclose(observations.pixels["left"], [truth, truth, unseen], atol=0.08)
    np.testing.assert_allclose(observations.pixels["right"], [unseen, unseen, truth], atol=0.08)


def test_mixed_image_sizes_are_refused_by_name(photo, tmp_path):
    stereo.write_image(tmp_path / "shot1.png", photo[0])
    stereo.write_image(tmp_path / "shot2.png", np.rot90(photo[0]).copy())
    with pytest.raises(InputError, match=r"shot1.png is 480x360, but .*shot2.png is 360x480"):
        find_corners(stereo.Recording(tmp_path), BOARD)


def test_stray_photos_of_another_size_are_named_and_left_out(photo, caplog):
    images = [BLANK[:100], np.rot90(photo[0]).copy(), photo[0], photo[0], photo[0]]
    observations = find_corners([{"left": image} for image in images], BOARD)
    assert observations.image_sizes == {"left": (480, 360)}
    assert np.isfinite(observations.pixels["left"]).any(axis=(1, 2)).tolist() == [False, False, True, True, True]
    assert "view 1 is left out: it is 360x480" in caplog.text
    assert [photo.photo for photo in observations.left_out] == ["view 0", "view 1"]


def test_serials_are_kept_and_must_not_change(photo):
    first, second = (FrameSet({"left": photo[0]}, info={"left": FrameInfo(serial=serial)}) for serial in ("A1", "B2"))
    assert find_corners([first, first], BOARD).serials == {"left": "A1"}
    with pytest.raises(InputError, match=r"from A1 .* to B2"):
        find_corners([first, second], BOARD)


def test_counting_squares_is_answered_with_the_size_in_the_photos(photo):
    with pytest.raises(CalibrationError, match=r"--board chessboard:9x6:25mm .*inner_corners=\(9, 6\)"):
        find_corners([{"left": BLANK}] * 12 + [{"left": photo[0]}] * 6, Chessboard((10, 7), 0.025))


def test_a_size_that_fits_only_where_the_board_is_cut_off_is_refused(photo):
    image, truth = photo
    cut = image.copy()
    cut[:, int(truth[8, 0]) - 14 :] = 90
    smaller = Chessboard((8, 6), 0.025)
    assert smaller.detect(cut) is not None
    with pytest.raises(CalibrationError, match="--board chessboard:9x6:25mm"):
        find_corners([{"left": cut}] * 2 + [{"left": image}] * 4, smaller)
    assert np.isfinite(find_corners([{"left": cut}] * 4 + [{"left": image}], BOARD).pixels["left"][4]).all()


def test_photos_without_a_board_and_no_photos_are_refused():
    with pytest.raises(CalibrationError, match="None of the 3 images shows chessboard:9x6:25mm"):
        find_corners([{"left": BLANK}] * 3, BOARD)
    with pytest.raises(InputError, match="no images"):
        find_corners([], BOARD)


@pytest.mark.parametrize(
    ("text", "limit_px"),
    [("chessboard:7x5:25mm", 0.025), ("charuco:7x5:30mm:22mm:4x4_50", 0.05), ("circles:6x5:25mm:14mm", 0.025)],
)
def test_a_known_lens_removes_the_bias_of_a_fisheye(fisheye_photograph, error_px, text, limit_px):
    board = parse_board(text)
    image, truth = fisheye_photograph(board, fill=0.7, noise=0.5)
    first = find_corners([{"wide": image}], board)
    second = remeasure(first, stereo.Rig({"wide": fisheye_photograph.camera}))
    before, after = (error_px(board, observations.pixels["wide"][0], truth) for observations in (first, second))
    assert after < limit_px
    assert after < 0.7 * before


def test_the_second_pass_leaves_a_users_changes_alone(photo, photograph):
    found = find_corners([{"left": photo[0]}], BOARD)
    edited = found.pixels["left"].copy()
    edited[0, 3], edited[0, 4] = np.nan, (10, 20)
    again = remeasure(replace(found, pixels={"left": edited}), stereo.Rig({"left": photograph.camera})).pixels["left"]
    np.testing.assert_array_equal(again[0, 3:5], edited[0, 3:5])
    assert (again[0, 5:] != edited[0, 5:]).all()


@pytest.mark.parametrize(
    ("pixels", "sizes", "cause"),
    [
        ({}, {}, "no camera"),
        ({"a": np.zeros((2, 50, 2))}, {"a": (64, 48)}, r"\(views, 54, 2\)"),
        ({"a": np.zeros((2, 54, 2))}, {}, "image size"),
        ({"a": np.zeros((2, 54, 2)), "b": np.zeros((3, 54, 2))}, {"a": (64, 48), "b": (64, 48)}, "numbers of views"),
    ],
)
def test_observations_that_do_not_add_up_are_refused(pixels, sizes, cause):
    with pytest.raises(InputError, match=cause):
        Observations(BOARD, pixels=pixels, image_sizes=sizes)
