"""Scenes that tempt a matcher to invent a surface."""

import cv2
import numpy as np
import pytest

import stereo

pytestmark = pytest.mark.parametrize("preset", ["fast", "accurate"])

WIDTH, HEIGHT, WALL_PX = 640, 120, 40
Y, X = np.indices((HEIGHT, WIDTH + 200))


@pytest.fixture
def before_a_wall(texture, photograph):
    """The two views of a sheet that covers part of a textured wall."""

    def view(paint, covers, disparity, seed):
        def moved(layer, by):
            shift = np.array([[1, 0, -by * seed], [0, 1, 0]], float)
            return cv2.warpAffine(np.float32(layer), shift, (WIDTH, HEIGHT), flags=cv2.INTER_LINEAR)

        wall, opacity = moved(texture(X.shape, 1) * 0.7 + 70, WALL_PX), moved(covers, disparity)
        return photograph(wall + opacity * (moved(paint + 0 * X, disparity) - wall), seed, 2)

    return lambda *sheet: [view(*sheet, seed) for seed in (0, 1)]


@pytest.mark.parametrize("pitch", [23, 70, 105])
def test_a_row_of_like_breakers_gives_no_ghost_at_any_pitch(before_a_wall, texture, preset, pitch):
    pair = before_a_wall(texture((HEIGHT, pitch), 2)[:, X[0] % pitch], X >= 0, 120.4)
    assert np.mean(np.abs(stereo.match(*pair, 0, 150, preset) - 120.4) > 2) < 0.01


def test_a_survey_leaves_room_for_breakers_that_it_could_not_place(before_a_wall, texture, preset):
    pair = before_a_wall(texture((HEIGHT, 36), 2)[:, X[0] % 36], Y >= 50, 76)
    assert np.mean(np.abs(stereo.match(*pair, preset=preset)[56:] - 76) > 2) < 0.01


def test_two_like_parts_are_still_measured(before_a_wall, texture, preset):
    pair = before_a_wall(texture((HEIGHT, 70), 2)[:, X[0] % 70], (X >= 280) & (X < 420), 55)
    assert np.mean(np.abs(stereo.match(*pair, 0, 150, preset)[:, 285:415] - 55) < 1) > 0.9


@pytest.mark.parametrize("width", [3, 8])
@pytest.mark.parametrize("greatest", [64, 160])
def test_a_cable_in_or_out_of_range_does_not_take_the_walls_depth(before_a_wall, preset, width, greatest):
    cable = np.abs(X - 350.2 - 0.3 * Y) < width / 2
    disparity = stereo.match(*before_a_wall(30, cable, 130), 0, greatest, preset)
    assert np.mean(np.abs(disparity[cable[:, :WIDTH]] - 130) > 2) < 0.1
    assert np.mean(np.abs(disparity[:, 420:] - WALL_PX) < 1) > 0.98


def test_a_wire_along_the_baseline_is_unknown(before_a_wall, preset):
    disparity = stereo.match(*before_a_wall(20, (Y >= 60) & (Y < 64), 100), 0, 128, preset)
    assert np.isnan(disparity[60:64]).mean() > 0.9
    assert np.mean(np.abs(disparity[70:, 60:] - WALL_PX) < 1) > 0.98


def test_a_narrow_rod_far_in_front_survives_the_shortlist(before_a_wall, texture, preset):
    disparity = stereo.match(*before_a_wall(texture(X.shape, 3), (X >= 400) & (X < 410), 150), 0, 190, preset)
    assert np.mean(np.abs(disparity[:, 402:408] - 150) < 1) > 0.85


def test_no_pixel_stands_alone_at_its_depth(before_a_wall, texture, preset):
    blobs = cv2.GaussianBlur(texture(X.shape, 4), (0, 0), 5) > 129
    disparity = stereo.match(*before_a_wall(texture(X.shape, 5) / 4 + 120, blobs, 58.5), 0, 80, preset)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(disparity, 3, constant_values=np.nan), (7, 7))
    alike = np.sum(np.abs(around - disparity[..., None, None]) <= 2, axis=(2, 3))
    assert np.isfinite(disparity).mean() > 0.4 and alike[np.isfinite(disparity)].min() > 1


@pytest.mark.parametrize("searched", [(0, 30), (50, 90)])
def test_a_mottled_wall_out_of_range_leaves_few_stray_patches(texture, photograph, preset, searched):
    wall = 128 + sum(cv2.GaussianBlur(texture((240, 680), blur) - 128, (0, 0), blur) * blur / 3 for blur in (1, 3, 8))
    pair = photograph(wall[:, :WIDTH], 0), photograph(wall[:, WALL_PX:], 1)
    assert np.isfinite(stereo.match(*pair, *searched, preset)).mean() < 0.01
