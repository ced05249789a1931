"""Lengths as people type them."""

import re

from stereo.support.errors import InputError

METRES_PER_UNIT = {"mm": 0.001, "cm": 0.01, "m": 1.0, "in": 0.0254}
_LENGTH = re.compile(r"(\d+[.,]?\d*|[.,]\d+)\s*(mm|cm|m|in)")
_THOUSANDS_OR_DECIMAL = re.compile(r"[1-9]\d{0,2},\d{3}")


def parse_length_m(text: str) -> float:
    """Read a length such as `25mm`, `2,5 cm` or `1in`, in metres."""
    found = _LENGTH.fullmatch(text.strip().lower())
    if found is None:
        raise InputError(f"{text!r} is not a length. Give a number and a unit (mm, cm, m or in), as in 25mm.")
    number, unit = found.groups()
    if _THOUSANDS_OR_DECIMAL.fullmatch(number):
        raise InputError(
            f"The comma in {text!r} is ambiguous. "
            f"Write {number.replace(',', '.')}{unit} or {number.replace(',', '')}{unit}."
        )
    return float(number.replace(",", ".")) * METRES_PER_UNIT[unit]
