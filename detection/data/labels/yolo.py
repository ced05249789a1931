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
from detection.data.labels.annotation import Annotation, Box, Shape, bounds, number, read_label_text
from detection.data.preprocessing import Size
from stereo.support.errors import InputError

_ROW = "class x_centre y_centre width height"


@dataclass(frozen=True)
class Description:
    """A `data.yaml`, or a plain list of class names."""

    file: Path
    names: tuple[str, ...]
    settings: dict[str, Any]


def is_names_file(path: Path) -> bool:
    return path.name.lower() in {"classes.txt", "_classes.txt"} or path.suffix.lower() in {".names", ".labels"}


def read_descriptions(files: Sequence[Path]) -> list[Description]:
    found = []
    for path in files:
        if is_names_file(path):
            names = tuple(line.strip() for line in read_label_text(path).strip().splitlines())
            found.append(Description(path, names, {}))
        elif path.suffix.lower() in {".yaml", ".yml"} and "names" in (text := read_label_text(path)):
            found += _read_yaml(path, text)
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


def class_names_in(folder: Path, descriptions: Sequence[Description]) -> tuple[str, ...]:
    """The names that hold in a folder. Every list between it and the nearest YAML file must agree."""
    found: list[Description] = []
    for parent in (folder, *folder.parents):
        found += [description for description in descriptions if description.file.parent == parent]
        if any(description.settings for description in found):
            break
    if not found and len(descriptions) == 1:
        return descriptions[0].names
    for other in found[1:]:
        shared = min(len(other.names), len(found[0].names))
        if other.names[:shared] != found[0].names[:shared]:
            raise InputError(
                f"{found[0].file} and {other.file} number the classes of {folder} differently. "
                "Remove the one that is wrong."
            )
    if not found:
        raise InputError(f"Nothing names the classes in {folder}. Put a classes.txt there, with a name a line.")
    return max((description.names for description in found), key=len)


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


def _shapes(path: Path, names: tuple[str, ...]) -> Iterator[Shape]:
    for line_number, line in enumerate(read_label_text(path).splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        where = f"{path}, line {line_number}"
        try:
            class_id, *values = map(number, _fields(line))
            box = _box(values)
        except ValueError as error:
            raise InputError(f"{where}: {line.strip()[:60]!r} is not '{_ROW}' or a polygon. Correct it.") from error
        if not (class_id.is_integer() and 0 <= class_id < len(names)):
            raise InputError(
                f"{where}: class {class_id:g} is not one of the {len(names)} named classes, which count from 0. "
                "Correct the row, or add the name."
            )
        if max(values) > 2:
            raise InputError(f"{where}: {max(values):g} looks like pixels. Divide by the image's width and height.")
        yield Shape(names[int(class_id)], box, where)


def read_yolo(path: Path, names: tuple[str, ...]) -> Annotation:
    return Annotation(path, "YOLO", (path.name,), list(_shapes(path, names)), (1, 1), names)


def format_yolo(xyxy: Boxes, class_ids: NDArray[np.int64], size: Size) -> str:
    """The text of one image's label file."""
    corners = xyxy.reshape(-1, 2, 2) / size
    rows = np.hstack([corners.mean(axis=1), corners[:, 1] - corners[:, 0]]).tolist()
    return "".join(
        f"{class_id} {x:.6f} {y:.6f} {width:.6f} {height:.6f}\n"
        for class_id, (x, y, width, height) in zip(class_ids.tolist(), rows, strict=True)
    )
