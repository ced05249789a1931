"""YOLO labels: a text file an image, with boxes, polygons or turned boxes in shares of the image's size."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from numpy.typing import NDArray

from detection.boxes import Boxes
from detection.data.labels.annotation import Annotation, Box, Shape, bounds, number, read_label_bytes, read_label_text
from detection.data.labels.tracing import polygon
from detection.data.preprocessing import Size
from stereo.support.errors import InputError

_ROW = "class x_centre y_centre width height"
_ROW_OF_NUMBERS = re.compile(rb"(?m)^[ \t]*[\d.]+[ \t,;]+[-.\d]|(?:^|[\s,;])(?:[-+.\d][-+.\deE]*[ \t,;]+){3}[-+.\d]")
_WORDS = re.compile(rb"(?m)^[^#\r\n]*[A-Za-z]")
_NAMES_KEY = re.compile(rb"\bnames[\"']?\s*:")


@dataclass(frozen=True)
class Description:
    """A `data.yaml`, or a plain list of class names."""

    file: Path
    names: tuple[str, ...]
    settings: dict[str, Any]


@dataclass(frozen=True)
class Layout:
    """What the rows of a folder's label files mean."""

    names: tuple[str, ...]
    keypoint_values: int | None = None
    """In a pose set, how many numbers follow each box."""


def _holds(path: Path, pattern: re.Pattern[bytes]) -> bool:
    """Search a file whatever its encoding: without its zero bytes, UTF-16 reads as ASCII."""
    return pattern.search(read_label_bytes(path).replace(b"\0", b"")) is not None


def may_hold_rows(path: Path) -> bool:
    """Tell a label file, even a faulty one, from a caption or a note."""
    return _holds(path, _ROW_OF_NUMBERS) or not _holds(path, _WORDS)


def is_names_file(path: Path) -> bool:
    return path.name.lower() in {"classes.txt", "_classes.txt"} or path.suffix.lower() in {".names", ".labels"}


def read_descriptions(files: Sequence[Path]) -> list[Description]:
    found = []
    for path in files:
        if is_names_file(path):
            names = tuple(line.strip() for line in read_label_text(path).strip().splitlines())
            found.append(Description(path, names, {}))
        elif path.suffix.lower() in {".yaml", ".yml"} and _holds(path, _NAMES_KEY):
            found += _read_yaml(path, read_label_text(path))
    for description in found:
        if "" in description.names or len(set(description.names)) < len(description.names):
            raise InputError(f"{description.file} has an empty or repeated class name. Give each class its own name.")
    return found


def _read_yaml(path: Path, text: str) -> list[Description]:
    try:
        # The base loader keeps classes such as "on", "no" and "007" as they are written.
        settings = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML. Correct it: {error}") from error
    if not isinstance(settings, dict) or "names" not in settings:
        return []
    names = settings["names"]
    if isinstance(names, dict):
        names = [names.get(str(index)) for index in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{path}: 'names' must list the classes, or number them from 0 with no gap.")
    if settings.get("nc", str(len(names))) != str(len(names)):
        raise InputError(f"{path} says nc: {settings['nc']} but names {len(names)} classes. Correct one of them.")
    return [Description(path, tuple(name.strip() for name in names), settings)]


def _keypoint_values(description: Description) -> int | None:
    match description.settings.get("kpt_shape"):
        case None | "":
            return None
        case [str(points), "2" | "3" as each] if points.isdecimal():
            return int(points) * int(each)
    raise InputError(f"{description.file}: 'kpt_shape' must be [keypoints, 2] or [keypoints, 3]. Correct it.")


def layout_in(folder: Path, descriptions: Sequence[Description]) -> Layout:
    """What holds in a folder. Every list of names between it and the nearest YAML file must agree."""
    found: list[Description] = []
    for parent in (folder, *folder.parents):
        found += [description for description in descriptions if description.file.parent == parent]
        if any(description.settings for description in found):
            break
    if not found and len(descriptions) == 1:
        found = list(descriptions)
    for other in found[1:]:
        shared = min(len(other.names), len(found[0].names))
        if other.names[:shared] != found[0].names[:shared]:
            raise InputError(
                f"{found[0].file} and {other.file} number the classes of {folder} differently. "
                "Remove the one that is wrong."
            )
    if not found:
        raise InputError(f"Nothing names the classes in {folder}. Put a classes.txt there, with a name a line.")
    names = max((description.names for description in found), key=len)
    return Layout(names, next(filter(None, map(_keypoint_values, found)), None))


def _fields(line: str) -> list[str]:
    # A comma between digits is a decimal mark if something else separates the fields.
    spaced = re.sub(r",\s|;", " ", line).split()
    return spaced if len(spaced) > 1 else line.strip().split(",")


def _box(values: Sequence[float]) -> Box:
    if len(values) == 4:
        x, y, width, height = values
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
    if len(values) < 6 or len(values) % 2:
        raise ValueError
    return bounds(values)


def _without_keypoints(values: list[float], keypoint_values: int | None, where: str) -> list[float]:
    if keypoint_values is None:
        # A keypoint's third number is 0, 1 or 2. Only a 2 rules out a polygon.
        flags = set(values[6::3])
        if len(values) % 3 == 1 and 2 in flags and flags <= {0, 1, 2}:
            raise InputError(f"{where} holds keypoints. Give their 'kpt_shape' in a data.yaml, with the 'names'.")
        return values
    if len(values) not in (4, 4 + keypoint_values):
        raise InputError(
            f"{where} has {len(values) + 1} numbers, but 'kpt_shape' makes a row {5 + keypoint_values}. "
            "Correct one of them."
        )
    return values[:4]


def _shapes(path: Path, layout: Layout) -> Iterator[Shape]:
    names = layout.names
    for line_number, line in enumerate(read_label_text(path).splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        where = f"{path}, line {line_number}"
        try:
            class_id, *values = map(number, _fields(line))
            values = _without_keypoints(values, layout.keypoint_values, where)
            box = _box(values)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{where}: {line.strip()[:60]!r} is not '{_ROW}' or a polygon. Correct it.") from error
        if not (class_id.is_integer() and 0 <= class_id < len(names)):
            raise InputError(
                f"{where}: class {class_id:g} is not one of the {len(names)} named classes, which count from 0. "
                "Correct the row, or add the name."
            )
        if max(values) > 2:
            raise InputError(f"{where}: {max(values):g} looks like pixels. Divide by the image's width and height.")
        yield Shape(names[int(class_id)], box, where, polygon(values, in_shares=True) if len(values) > 4 else None)


def read_yolo(path: Path, layout: Layout) -> Annotation:
    return Annotation(path, "YOLO", (path.name,), list(_shapes(path, layout)), (1, 1), layout.names)


def format_yolo(
    xyxy: Boxes, class_ids: NDArray[np.int64], size: Size, polygons: Sequence[NDArray[np.floating] | None] = ()
) -> str:
    """The text of one image's label file. An object's polygon takes the place of its box."""
    corners = xyxy.reshape(-1, 2, 2) / size
    rows = np.hstack([corners.mean(axis=1), corners[:, 1] - corners[:, 0]]).tolist()
    for index, points in enumerate(polygons):
        if points is not None and len(points) >= 3:
            rows[index] = (points / size).clip(0, 1).ravel().tolist()
    return "".join(
        f"{class_id} {' '.join(f'{value:.6f}' for value in row)}\n"
        for class_id, row in zip(class_ids.tolist(), rows, strict=True)
    )
