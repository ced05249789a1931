import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereo.measuring import locate
from tests.stereo.measuring.scenes import SIZE, stacked, texture

M_PER_PX = 1 / 800
TURN = np.linspace(0, 1, 200)
CRACKS = {
    "straight": [[(0, 0), (150, 0)]],
    "corner": [[(0, 0), (100, 0), (100, 100)]],
    "arc": [60 * np.c_[np.cos(np.pi * TURN), np.sin(np.pi * TURN)]],
    "ring": [60 * np.c_[np.cos(2 * np.pi * TURN), np.sin(2 * np.pi * TURN)]],
    "wave": [np.c_[150 * TURN, 12 * np.sin(20 * TURN)]],
    "fork": [[(0, 0), (70, 0), (130, 50)], [(70, 0), (120, -50)]],
    "cross": [[(-80, 0), (80, 0)], [(0, -70), (0, 70)]],
    "broken": [[(0, 0), (70, 0)], [(80, 10), (80, 90)]],
}


@pytest.fixture(scope="module")
def wall():
    return stacked((texture(0), None, 1.0))


def drawn(paths, width_px, angle_rad=0.0):
    """A mask whose strokes are an eighth of a pixel narrower than this, and the length of their centre lines."""
    turn = np.array([[np.cos(angle_rad), np.sin(angle_rad)], [-np.sin(angle_rad), np.cos(angle_rad)]])
    fine = np.zeros((8 * SIZE[1], 8 * SIZE[0]), np.uint8)
    cv2.polylines(fine, [np.int32(8 * (path @ turn + (290, 180))) for path in paths], False, 255, 8 * width_px - 2)
    length_px = sum(np.linalg.norm(np.diff(path, axis=0), axis=1).sum() for path in paths)
    return cv2.resize(fine, SIZE, interpolation=cv2.INTER_AREA) > 127, length_px


def measured(depth, outline):
    return locate([(0, 0, 1, 1)], depth, outlines=[outline], box_error=0)[0]


@pytest.mark.parametrize("name", CRACKS)
@given(width_px=st.integers(2, 6), angle_rad=st.sampled_from(np.radians(range(0, 360, 15)).tolist()))
def test_a_crack_is_measured_along_its_centre_line(wall, name, width_px, angle_rad):
    mask, length_px = drawn(CRACKS[name], width_px, angle_rad)
    place = measured(wall, mask)
    tips_px = width_px * (name != "ring")
    assert place.length_m / M_PER_PX == pytest.approx(length_px + tips_px, rel=0.05)
    assert place.width_m / M_PER_PX == pytest.approx(width_px - 1 / 8, abs=1)


def test_the_width_is_the_greatest(wall):
    mask = drawn(CRACKS["corner"], 3)[0] | drawn([[(30, 0), (70, 0)]], 8)[0]
    assert measured(wall, mask).width_m / M_PER_PX == pytest.approx(8, abs=1)


def test_a_polygon_is_measured_as_its_mask_would_be(wall):
    corner = np.array([(0, 0), (100, 0), (100, 100), (96, 100), (96, 4), (0, 4)]) + np.array([250, 120])
    place = measured(wall, corner)
    assert place.length_m / M_PER_PX == pytest.approx(196, rel=0.03)
    assert place.width_m / M_PER_PX == pytest.approx(4, abs=1)
    assert place.area_m2 / M_PER_PX**2 == pytest.approx(196 * 4, rel=0.01)


def test_a_compact_outline_keeps_its_extents(wall):
    blot = cv2.ellipse(np.zeros(SIZE[::-1], np.uint8), (290, 180), (40, 30), 0, 0, 360, 1, -1)
    blot[170:190, 310:] = 0
    place = measured(wall, blot)
    assert np.divide((place.length_m, place.width_m), M_PER_PX) == pytest.approx((79, 61), abs=3)
