from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detection import Finding
from detection.site.growth import growth_between
from detection.site.records import Sighting


def sighting(length_mm, width_mm, relief_mm=0.0, is_shape=False):
    """Lengths are good to 10%, areas to 15% and relief to 2 mm."""
    size = np.array([length_mm, width_mm]) / 1000
    measures = {"size_m": size, "length_m": size[0], "width_m": size[1]}
    measures |= {name.replace("_m", "_interval_m"): value / 10 for name, value in measures.items()}
    measures |= {
        "area_m2": size.prod(),
        "area_interval_m2": 0.15 * size.prod(),
        "volume_m3": 1e-6 if is_shape else None,
    }
    measures |= {"relief_m": relief_mm / 1000, "relief_interval_m": 0.002}
    names = {"id": "a", "label": "change", "asset": "door", "frame": "0", "severity": "major"}
    finding = Finding(method="surface", score=1, xyxy=np.zeros(4), **names, **measures)
    return Sighting(finding=finding, visit="", centre_m=np.zeros(3), reach_m=size[0] / 2, differs=True, pictures=None)


def growth(before, after):
    return growth_between(sighting(*before), sighting(*after), datetime(2026, 1, 1, tzinfo=UTC))


@pytest.mark.parametrize(
    ("before", "after", "dimension"),
    [
        ((19, 2), (59, 2), "length"),
        ((40, 10), (40, 20), "width"),
        ((50, 30), (40, 38), None),
        ((30, 30, -5, True), (30, 30, -12, True), "relief"),
        ((30, 30, 5, True), (30, 30, -12, True), None),
        ((30, 30, -2), (30, 30, -12), None),
    ],
)
def test_growth_is_in_length_or_in_width_with_area_or_in_a_real_shapes_relief(before, after, dimension):
    found = growth(before, after)
    assert (found and found.dimension) == dimension


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(st.floats(5, 500), st.floats(0.05, 1), st.floats(0.3, 1.1), st.floats(1.2, 4))
def test_nothing_grows_within_its_intervals_and_all_does_beyond_them(length_mm, slimness, within, beyond):
    size = np.array([length_mm, slimness * length_mm])
    assert growth(size, within * size) is None
    assert growth(size, beyond * size).by_m == pytest.approx((beyond - 1) * length_mm / 1000)
