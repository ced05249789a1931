from functools import partial

import cv2
import numpy as np
import pytest

import stereo
from stereo.depth import fill_holes, match_with_confidence

both_presets = pytest.mark.parametrize("preset", ["fast", "accurate"])


def share_within(disparity, truth, tolerance=0.3):
    return np.mean(np.abs(disparity - truth) < tolerance)


@both_presets
@pytest.mark.parametrize(
    ("shift", "searched"), [(8, (0, 32)), (0, (0, 16)), (16, (0, 16)), (-20, (-40, 10)), (5, (5, 5))]
)
def test_a_shifted_wall_has_that_disparity(shifted_pair, preset, shift, searched):
    disparity = stereo.match(*shifted_pair(shift), *searched, preset)
    assert disparity.dtype == np.float32
    assert share_within(disparity[:, 24:-24], shift) > 0.99
    assert np.isnan(disparity[:, : max(shift - 2, 0)]).all()


@both_presets
def test_a_range_may_start_far_from_zero_and_span_1024_levels(shifted_pair, preset):
    disparity = stereo.match(*shifted_pair(1160, (1700, 40)), 140, 1163, preset)
    assert share_within(disparity[:, 1170:], 1160) > 0.98
    assert np.isnan(disparity[:, :1150]).mean() > 0.99


def test_the_range_is_found_if_none_is_given(shifted_pair):
    found = match_with_confidence(*shifted_pair(300, (900, 200)))
    assert 150 < found.searched[0] < 300 < found.searched[1] < 450
    assert share_within(found.disparity_px[:, 310:], 300) > 0.99


@both_presets
def test_fractions_are_precise_and_favour_no_whole_pixel(texture, photograph, preset):
    x, y = np.meshgrid(np.arange(400, dtype=np.float32), np.arange(120, dtype=np.float32))
    right, truth = texture(x.shape), 10 + 0.011 * x + 0.017 * y
    left = cv2.remap(right, x - truth, y, cv2.INTER_LANCZOS4)
    error = (stereo.match(photograph(left, 1, 2), photograph(right, 2, 2), 0, 32, preset) - truth)[8:-8, 24:-8]
    assert np.sqrt(np.mean(error**2)) < 0.05
    tenths = (truth[8:-8, 24:-8] % 1 * 10).astype(int)
    assert max(abs(error[tenths == tenth].mean()) for tenth in range(10)) < 0.03


def test_the_accurate_preset_bears_rows_that_are_a_pixel_off(texture, photograph):
    wall = texture((130, 330))
    disparity = stereo.match(photograph(wall[1:, :300], 1), photograph(wall[:-1, 30:], 2), 0, 64, "accurate")
    assert share_within(disparity[4:-4, 40:], 30, 0.1) > 0.97


@both_presets
def test_what_the_right_camera_cannot_see_is_unknown(texture, photograph, preset):
    wall, box = texture((120, 310), 1), texture((120, 80), 2)
    left, right = wall[:, :300].copy(), wall[:, 10:].copy()
    left[:, 150:230], right[:, 110:190] = box, box
    disparity = stereo.match(photograph(left, 1), photograph(right, 2), 0, 64, preset)
    assert np.isnan(disparity[:, 124:146]).mean() > 0.97
    assert share_within(disparity[:, 156:224], 40) > 0.99
    assert share_within(disparity[:, 20:114], 10) > 0.99


@both_presets
@pytest.mark.parametrize("noise", [0, 2, 6])
def test_a_blank_half_is_unknown(texture, photograph, preset, noise):
    wall = texture((200, 412))
    # With no noise, shading would leave bands that really do match.
    wall[:, 200:] = np.linspace(140, 150 if noise else 140, 212)
    found = match_with_confidence(
        photograph(wall[:, :400], 1, noise), photograph(wall[:, 12:], 2, noise), 0, 64, preset
    )
    assert np.isnan(found.disparity_px[:, 200:]).mean() > 0.9
    assert share_within(found.disparity_px[:, 20:195], 12) > 0.99
    assert (found.confidence[np.isnan(found.disparity_px)] == 0).all()
    assert 0.5 < np.median(found.confidence[:, 20:195]) <= found.confidence.max() <= 1


@both_presets
def test_glare_is_unknown(shifted_pair, preset):
    left, right = shifted_pair(10)
    left[40:52, 100:112], right[40:52, 90:102] = 255, 255
    assert np.isnan(stereo.match(left, right, 0, 32, preset)[40:52, 100:112]).all()


@both_presets
def test_a_wall_out_of_range_is_unknown(shifted_pair, preset):
    assert np.isnan(stereo.match(*shifted_pair(60), 0, 40, preset)).mean() > 0.98
    assert np.isnan(stereo.match(*shifted_pair(19), 20, 60, preset)).mean() > 0.99


@both_presets
def test_a_grille_is_unknown_until_the_range_leaves_one_answer(photograph, preset):
    x, y = np.meshgrid(np.arange(300), np.arange(100))
    # One period less than the true disparity is a whole number of pixels, and so matches better.
    views = [np.sin((x + shift) * 2 * np.pi / 17.3) * np.sin(y * 2 * np.pi / 17.3) for shift in (0, 40.3)]
    pair = [photograph(128 + 70 * np.tanh(3 * view), seed, 2) for seed, view in enumerate(views)]
    assert np.isnan(stereo.match(*pair, 0, 80, preset)).mean() > 0.99
    assert share_within(stereo.match(*pair, 35, 46, preset)[:, 50:], 40.3) > 0.95


@both_presets
@pytest.mark.parametrize("bits", [10, 12, 16])
def test_deep_images_match_where_eight_bits_hold_no_texture(texture, preset, bits):
    wall = 2**bits * 0.5 + (texture((100, 250)) - 128) * 2 ** (bits - 8) / 60
    wall[:4], wall[4:8] = 2**bits - 1, 0
    left, right = (np.rint(wall[:, start : start + 240]).astype(np.uint16) for start in (0, 10))
    assert share_within(stereo.match(left, right, 0, 32, preset)[20:, 20:], 10) > 0.98


def test_colour_layout_and_exposure_do_not_matter(shifted_pair):
    left, right = shifted_pair(9)
    expected = stereo.match(left, right, 0, 32)
    np.testing.assert_array_equal(stereo.match(np.dstack([left] * 3), np.asfortranarray(right), 0, 32), expected)
    np.testing.assert_array_equal(
        stereo.match(np.repeat(left, 2, axis=1)[:, ::2], right[::-1].copy()[::-1], 0, 32), expected
    )
    assert share_within(stereo.match(left, right // 2 + 30, 0, 32)[:, 20:], 9) > 0.98


@both_presets
def test_bands_leave_no_seam_and_threads_change_nothing(shifted_pair, preset):
    match = partial(stereo.match, *shifted_pair(7, (120, 900)), 0, 16, preset)
    alone = match(threads=1)
    np.testing.assert_array_equal(match(threads=3), alone)
    assert (np.abs(alone[:, 16:] - 7) < 0.3).mean(axis=1).min() > 0.9


@both_presets
def test_boxes_limit_what_is_matched(shifted_pair, preset):
    boxes = [[300.5, 100, 360, 150], [340, 140, 400, 190], [650, 380, 900, 900], [5, 5, 5, 50], [np.nan] * 4]
    disparity = match_with_confidence(*shifted_pair(70, (700, 420)), 50, 110, preset, boxes=boxes).disparity_px
    inside = np.zeros(disparity.shape, bool)
    inside[100:150, 300:360] = inside[140:190, 340:400] = inside[380:, 650:] = True
    assert share_within(disparity[inside], 70) > 0.99
    assert np.isnan(disparity[~inside]).all()
    assert np.isnan(match_with_confidence(*shifted_pair(7), 0, 16, boxes=[]).disparity_px).all()


def test_filling_is_a_separate_step_that_takes_the_background():
    holed = np.array([[np.nan, 5, np.nan, np.nan, 20, np.nan], [np.nan] * 6], np.float32)
    np.testing.assert_array_equal(fill_holes(holed), [[5, 5, 5, 5, 20, 20], [np.nan] * 6])


GREY = np.zeros((20, 3000), np.uint8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"left": GREY.astype(float)}, "uint8 or uint16"),
        ({"left": None}, "NumPy array"),
        ({"right": np.zeros((20, 3000, 4), np.uint8)}, "must be grey or RGB"),
        ({"right": GREY[:0]}, "must be grey or RGB"),
        ({"right": GREY[1:]}, "of one size"),
        ({"min_disparity": 20}, "must not exceed"),
        ({"max_disparity": 7.5}, "whole pixels"),
        ({"max_disparity": 2500}, "Narrow the range"),
        ({"preset": "best"}, "'fast' or 'accurate'"),
        ({"threads": 0}, "1 or more"),
        ({"valid": (GREY, GREY.T)}, "two masks"),
        ({"boxes": [[1, 2, 3]]}, "boxes must have shape"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(stereo.InputError, match=message):
        match_with_confidence(**{"left": GREY, "right": GREY, "max_disparity": 16} | change)
