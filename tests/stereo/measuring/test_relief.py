import numpy as np
import pytest

from stereo.measuring import locate
from tests.stereo.measuring.scenes import bowl, box_around, moulded, stacked, texture

BOX = box_around((0.05, 0), 0.042, 0.8)
SURFACES = {
    "flat": lambda x, y: 0.8 + 0 * x,
    "tank": lambda x, y: 0.8 + (x - 0.05) ** 2 / (2 * 0.5),
    "dish": lambda x, y: 0.8 - ((x - 0.05) ** 2 + y**2) / (2 * 1.0),
}


@pytest.mark.parametrize("surface", SURFACES)
@pytest.mark.parametrize("relief_m", [-0.02, 0.015])
def test_relief_is_the_extreme_against_the_surface_around(surface, relief_m):
    [place] = locate(BOX, moulded(lambda x, y: SURFACES[surface](x, y) - relief_m * bowl(x, y)))
    assert place.relief_m == pytest.approx(relief_m, rel=0.05)
    assert abs(place.relief_m - relief_m) < place.relief_interval_m < 0.005
    assert place.volume_m3 == pytest.approx(np.pi * 0.04**2 * abs(relief_m) / 2, rel=0.1)
    assert place.area_m2 == pytest.approx(np.pi * 0.04**2, rel=0.25)


def test_relief_is_measured_square_to_a_tilted_surface():
    [place] = locate(BOX, moulded(lambda x, y: 0.8 + 0.6 * y + 0.02 * bowl(x, y)))
    assert place.relief_m == pytest.approx(-0.02 / np.hypot(1, 0.6), rel=0.05)


@pytest.mark.parametrize("slope", [0.0, 0.7])
def test_a_hollow_lies_halfway_below_its_rim_from_any_side(slope):
    [place] = locate(BOX, moulded(lambda x, y: 0.8 + slope * y + 0.02 * bowl(x, y)))
    inward = np.array([0, -slope, 1]) / np.hypot(1, slope)
    assert place.position_in_rig_m == pytest.approx([0.05, 0, 0.8] - inward * place.relief_m / 2, abs=0.002)


def test_a_hole_deeper_than_a_tenth_of_its_distance_is_no_reflection():
    depth = moulded(lambda x, y: 0.8 + 0.1 * np.minimum(2 * bowl(x, y, radius_m=0.09), 1))
    assert locate(box_around((0.05, 0), 0.09, 0.8), depth)[0].relief_m == pytest.approx(-0.1, rel=0.05)


def test_a_sound_curved_surface_has_no_relief_to_speak_of():
    [place] = locate(BOX, moulded(SURFACES["tank"]))
    assert abs(place.relief_m) < place.relief_interval_m < 0.005
    assert place.volume_m3 is None


def test_a_cable_across_the_box_is_not_its_highest_point():
    depth = stacked((texture(0), None, 1.0), (texture(1), (274, 0, 286, 360), 0.9))
    [place] = locate([(245, 150, 315, 210)], depth)
    assert abs(place.relief_m) < place.relief_interval_m < 0.02
