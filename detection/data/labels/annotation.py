"""What every label reader gives: boxes as one file states them, before they are checked against an image."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from detection.data.labels.tracing import Tracing
from detection.data.preprocessing import Size
from stereo.support.errors import InputError
from stereo.support.limits import check_file_size

MAX_LABEL_FILE_MB = 1024

Box = tuple[float, float, float, float]
Repairs = defaultdict[str, list[str]]


@dataclass(frozen=True)
class Shape:
    label: str
    xyxy: Box
    where: str
    """The file, and the line or entry in it."""
    outline: Tracing | None = None


@dataclass(frozen=True)
class Annotation:
    """One file's labels for one image."""

    file: Path
    format: str
    image_names: tuple[str, ...]
    """What the image may be called, with its suffix and perhaps folders; the likeliest first."""
    shapes: list[Shape]
    size: Size | None = None
    """The size that the labelling tool saw. YOLO's is (1, 1)."""
    classes: tuple[str, ...] = ()
    """The classes that the export declares, in its order."""
    split: str | None = None
    skipped: list[str] = field(default_factory=list)
    """Where there are shapes that mark no single object, such as points and crowds."""
    superseded: list[str] = field(default_factory=list)
    """Where there are other people's labels of the same image, which these replace."""
    has_masks: bool = False
    """Whether objects of the image are in mask images, and missing here."""


def bounds(points: ArrayLike) -> Box:
    """The box around points given as pairs, or flat as x, y, x, y."""
    pairs = np.asarray(points, float).reshape(-1, 2)
    (x1, y1), (x2, y2) = pairs.min(axis=0).tolist(), pairs.max(axis=0).tolist()
    return x1, y1, x2, y2


def rotation(angle_rad: float) -> NDArray[np.float64]:
    """The matrix that turns points clockwise, as an image is shown."""
    cos, sin = math.cos(angle_rad), math.sin(angle_rad)
    return np.array([[cos, -sin], [sin, cos]])


def turned(box: Box, angle_rad: float) -> Box:
    """The box around a box that is turned about its centre."""
    if not angle_rad:
        return box
    low, high = np.reshape(box, (2, 2))
    centre, half = (low + high) / 2, np.abs(rotation(angle_rad)) @ (high - low) / 2
    return bounds([centre - half, centre + half])


def around_ellipse(centre: NDArray[np.float64], radii: NDArray[np.float64], angle_rad: float) -> Box:
    half = np.linalg.norm(rotation(angle_rad) * radii, axis=1)
    return bounds([centre - half, centre + half])


def number(text: str | None) -> float:
    """Read a number whose decimal mark is a point or a comma."""
    return float((text or "").replace(",", "."))


def read_label_bytes(path: Path) -> bytes:
    check_file_size(path, MAX_LABEL_FILE_MB, "a label file")
    return path.read_bytes()


def read_label_text(path: Path) -> str:
    try:
        return read_label_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
