import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereo import InputError
from stereo.support.units import parse_length_m


@pytest.mark.parametrize("text", ["25.4mm", " 2,54 CM ", ".0254m", "0,0254m", "1in"])
def test_spellings_of_one_inch(text):
    assert parse_length_m(text) == pytest.approx(0.0254)


@pytest.mark.parametrize("text", ["25", "mm", "-3mm", "25ft", "nanm"])
def test_a_length_needs_a_number_and_a_unit(text):
    with pytest.raises(InputError, match="mm, cm, m or in"):
        parse_length_m(text)


def test_a_comma_that_may_group_thousands_is_refused():
    with pytest.raises(InputError, match=r"1\.200mm or 1200mm"):
        parse_length_m("1,200mm")


@given(st.integers(0, 10**7))
def test_millimetres_round_trip(micrometres):
    assert parse_length_m(f"{micrometres / 1000:.3f}mm") == pytest.approx(micrometres / 1e6)
