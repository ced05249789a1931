"""What the readers share: the values in a parsed file, and what the user says where the file doesn't."""

import base64
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from stereo.geometry import Camera
from stereo.geometry.arrays import Floats
from stereo.geometry.lens_models import SKEW
from stereo.support.errors import InputError

Document = Mapping[str, Any]
Documents = Mapping[Path, Document]

MOST_NUMBERS = 16
# From an endoscope's to a survey's. Beyond, a unit was mistaken for one a thousand times as large or small.
_POSSIBLE_BASELINE_M = (0.001, 20.0)
# Of the image's side. Few lenses sit a third as far from the middle of their sensor.
_FAR_OFF_CENTRE = 0.12

# OpenCV's base64 begins with the type of its numbers, padded with spaces.
_BASE64 = re.compile(r"(?:\$base64\$)?([\w+/]{8}(?:ICAg){6}[\w+/=]*)")
_BASE64_HEADER_BYTES = 24
_BASE64_TYPES = {"d": "<f8", "f": "<f4", "i": "<i4"}


class Given(NamedTuple):
    unit_m: float | None
    image_size: tuple[int, int] | None
    fisheye: bool | None

    def needed_size(self) -> tuple[int, int]:
        if self.image_size is None:
            raise InputError("it has no image size. Give it, as in --image-size 1280x720 (image_size= in Python)")
        return self.image_size

    def in_metres(self, translation: Floats, tool: str) -> Floats:
        length = np.linalg.norm(translation)
        remedy = "as in --unit 1mm, or the square's size if the board was counted in squares (unit_m= in Python)"
        if self.unit_m is None:
            raise InputError(
                f"{tool} doesn't record the unit of T, whose length here is {length:.4g}. Give it, {remedy}"
            )
        if not _POSSIBLE_BASELINE_M[0] <= length * self.unit_m <= _POSSIBLE_BASELINE_M[1]:
            raise InputError(
                f"that unit makes the baseline {length * self.unit_m:.4g} m, which is implausible. "
                f"Give the unit of T, whose length here is {length:.4g}, {remedy}"
            )
        return translation * self.unit_m


def only(documents: Documents) -> Document:
    if len(documents) > 1:
        raise InputError("they hold more than one calibration. Name the files of one")
    return next(iter(documents.values()))


def merged(documents: Documents) -> Document:
    return {key: value for document in documents.values() for key, value in document.items()}


def section(document: Document, key: str, default: Document | None = None) -> Document:
    if not isinstance(value := document.get(key, default), dict):
        raise InputError(f"it has no section {key!r}")
    return value


def numbers(document: Document, key: str, count: int | None = None) -> Floats:
    """Read a flat array from a number, a list, a list of rows, or a matrix with its `data`."""
    if key not in document:
        raise InputError(f"it has no {key!r}")
    value = document[key]
    value = value.get("data") if isinstance(value, dict) else value
    rows = _cells_of(value) if isinstance(value, str) else _as_list(value)
    cells = [cell for row in rows[: MOST_NUMBERS + 1] for cell in _as_list(row)]
    if len(cells) > MOST_NUMBERS or not all(isinstance(cell, str | int | float) for cell in cells):
        raise InputError(f"{key!r} is not a small array of numbers")
    if count is not None and len(cells) != count:
        raise InputError(f"{key!r} holds {len(cells)} numbers, where {count} are needed")
    try:
        return np.array(cells, np.float64)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{key!r} holds something other than numbers ({error})") from error


def _cells_of(text: str) -> list[Any]:
    if not (packed := _BASE64.fullmatch("".join(text.split()))):
        return text.split()
    content = base64.b64decode(packed[1])
    kind = content[:_BASE64_HEADER_BYTES].decode().strip(" 0123456789")
    if kind not in _BASE64_TYPES:
        raise InputError(f"it holds base64 of the type {kind!r}, which no calibration has")
    return np.frombuffer(content[_BASE64_HEADER_BYTES:], _BASE64_TYPES[kind]).tolist()


def number(document: Document, key: str, default: float | None = None) -> float:
    return default if default is not None and key not in document else float(numbers(document, key, 1)[0])


def size(document: Document, key: str) -> tuple[int, int]:
    width, height = numbers(document, key, 2).tolist()
    return width, height


def width_and_height(document: Document, prefix: str = "image_") -> tuple[int, int]:
    width, height = (numbers(document, f"{prefix}{side}", 1).tolist()[0] for side in ("width", "height"))
    return width, height


def word(document: Document, key: str, default: str = "") -> str:
    value = document.get(key, default)
    if isinstance(value, list | dict):
        raise InputError(f"{key!r} is not a single word")
    return str(value)


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def pinhole_matrix(fx: float, fy: float, cx: float, cy: float) -> Floats:
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def off_centre(matrix: Floats, image_size: tuple[int, int]) -> bool:
    return bool((np.abs(matrix[:2, 2] - np.divide(image_size, 2)) > _FAR_OFF_CENTRE * np.array(image_size)).any())


def as_yaml(content: Document) -> str:
    return yaml.safe_dump(content, default_flow_style=None, sort_keys=False, allow_unicode=True, width=200)


def refuse_skew(name: str, camera: Camera, tool: str) -> None:
    if camera.intrinsics[SKEW]:
        raise InputError(f"Camera {name!r} has skew, which {tool} would ignore. Calibrate it without skew.")
