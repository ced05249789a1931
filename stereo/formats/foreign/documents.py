"""YAML, JSON and XML as plain mappings, and the numbers in them."""

import json
import re
from collections.abc import Mapping
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from stereo.geometry import Camera
from stereo.geometry.arrays import Floats
from stereo.geometry.lens_models import SKEW
from stereo.support.errors import InputError

Document = Mapping[str, Any]

_MOST_NUMBERS = 16
# OpenCV's version line is not YAML.
_VERSION_LINE = re.compile(r"^%YAML.*", re.MULTILINE)


def parse_document(text: str) -> Document:
    if not (text := text.strip()):
        raise InputError("it is empty")
    try:
        if text.startswith("<"):
            content = _from_xml(ElementTree.fromstring(text))
        elif text.startswith("{"):
            content = json.loads(text)
        else:
            # This loader builds only strings, lists and mappings, whatever the tags say.
            content = yaml.load(_VERSION_LINE.sub("", text), yaml.BaseLoader)
    except (yaml.YAMLError, ElementTree.ParseError) as error:
        raise InputError(f"it is not valid YAML or XML ({' '.join(str(error).split())})") from error
    return content if isinstance(content, dict) else {}


def _from_xml(element: ElementTree.Element) -> Any:
    return {child.tag: _from_xml(child) for child in element} if len(element) else (element.text or "").strip(' \r\n"')


def numbers(document: Document, key: str, count: int | None = None) -> Floats:
    """Read a flat array from a number, a list, a list of rows, or a matrix with its `data`."""
    if key not in document:
        raise InputError(f"it has no {key!r}")
    value = document[key]
    value = value.get("data") if isinstance(value, dict) else value
    rows = value.split() if isinstance(value, str) else _as_list(value)
    cells = [cell for row in rows[: _MOST_NUMBERS + 1] for cell in _as_list(row)]
    if len(cells) > _MOST_NUMBERS or not all(isinstance(cell, str | int | float) for cell in cells):
        raise InputError(f"{key!r} is not a small array of numbers")
    if count is not None and len(cells) != count:
        raise InputError(f"{key!r} holds {len(cells)} numbers, where {count} are needed")
    try:
        return np.array(cells, np.float64)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{key!r} holds something other than numbers ({error})") from error


def width_and_height(document: Document) -> tuple[int, int]:
    width, height = (numbers(document, key, 1).tolist()[0] for key in ("image_width", "image_height"))
    return width, height


def word(document: Document, key: str, default: str = "") -> str:
    value = document.get(key, default)
    if isinstance(value, list | dict):
        raise InputError(f"{key!r} is not a single word")
    return str(value)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def as_yaml(content: Document) -> str:
    return yaml.safe_dump(content, default_flow_style=None, sort_keys=False, allow_unicode=True, width=200)


def refuse_skew(name: str, camera: Camera, tool: str) -> None:
    if camera.intrinsics[SKEW]:
        raise InputError(f"Camera {name!r} has skew, which {tool} would ignore. Calibrate it without skew.")
