"""Label Studio's JSON and JSON-MIN, with one file for all tasks, or a file for each as its storage writes them."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote

import numpy as np
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from detection.data.labels.annotation import Annotation, Box, Shape, around_ellipse, bounds, rotation
from detection.data.labels.tracing import Tracing, ellipse_corners, polygon
from detection.data.preprocessing import Size
from detection.patches import Patch
from stereo.formats.media import IMAGE_SUFFIXES
from stereo.support.errors import InputError, first_fault

_PERCENT = 100
_RGBA = 4


class _Result(BaseModel):
    """What one control says of one region. A region that has several controls repeats its shape in each."""

    id: str | int | None = None
    type: str
    from_name: str = ""
    to_name: str = ""
    original_width: float | None = None
    original_height: float | None = None
    item_index: int | None = None
    value: dict[str, Any] = {}

    @property
    def size(self) -> Size:
        """Shapes are in percent, so an image of unknown size is 1 wide and 1 high."""
        width, height = self.original_width, self.original_height
        return (round(width), round(height)) if width and height else (1, 1)

    @property
    def labels(self) -> list[str]:
        return [str(label) for key, labels in self.value.items() if key.endswith("labels") for label in labels]


class _Work(BaseModel):
    """One person's labels for a task."""

    result: list[_Result] = []
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: str | None = None


class _Task(BaseModel):
    data: dict[str, Any]
    annotations: list[_Work] = Field([], validation_alias=AliasChoices("annotations", "completions"))


def _shape_key(region: dict[str, Any]) -> str:
    """JSON-MIN drops the ids, so only its shape shows that two controls speak of one region."""
    return repr([region.get(key) for key in ("x", "y", "width", "height", "radiusX", "points", "rle")])


def _as_task(entry: Any) -> dict[str, Any] | None:
    """Give an entry of any of the three layouts the form of a task."""
    match entry:
        case {"data": dict(), "annotations": list()} | {"data": dict(), "completions": list()}:
            return dict(entry)
        case {"task": {"data": data}, "result": list()}:
            return {"data": data, "annotations": [entry]}
        case {"annotation_id": _, "annotator": _}:
            results = [
                region | {"id": _shape_key(region), "type": "region", "from_name": control, "value": region}
                for control, regions in entry.items()
                if isinstance(regions, list)
                for region in regions
                if isinstance(region, dict)
            ]
            work = {"result": results, "updated_at": entry.get("updated_at")}
            return {"data": entry, "annotations": [work] if entry["annotation_id"] else []}
    return None


def _file_name(address: str) -> str:
    """The path in a URL. That of local storage is in the query."""
    path, _, query = address.partition("?")
    return parse_qs(query).get("d", [unquote(path)])[0]


def _image_of(task: _Task, where: str) -> str | None:
    names = {key: _file_name(value) for key, value in task.data.items() if isinstance(value, str)}
    images = {key: name for key, name in names.items() if Path(name).suffix.lower() in IMAGE_SUFFIXES}
    results = [result for work in task.annotations for result in work.result]
    if any(result.item_index is not None for result in results):
        raise InputError(f"{where} has several images ('item_index'). Import each image as a task of its own.")
    if len({Path(name).name for name in images.values()}) > 1:
        targets = {result.to_name for result in results if result.to_name} or {"image"}
        if len(targets) > 1 or not targets <= images.keys():
            raise InputError(f"{where} has the images {', '.join(images)} in 'data'. Import one image for each task.")
        return images[targets.pop()]
    return next(iter(images.values()), None)


def _painted_runs(packed: bytes) -> Iterator[tuple[int, int]]:
    """The spans of nonzero values in a brush's run-length code."""
    bits, at = f"{int.from_bytes(packed):0{8 * len(packed)}b}", 0

    def take(count: int) -> int:
        nonlocal at
        at += count
        return int(bits[at - count : at], 2)

    total, value_bits, length_bits, start = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)], 0
    while start < total:
        repeats, length = take(1), take(length_bits[take(2)]) + 1
        for span in [length] if repeats else [1] * length:
            if take(value_bits):
                yield start, start + span
            start += span


def _brush_box(packed: bytes, width: int) -> Box:
    """The code holds the RGBA pixels of the whole image. A pixel is painted if it has alpha."""
    pixels = np.array(list(_painted_runs(packed)), int).reshape(-1, 2) // _RGBA
    first, last = (pixels[pixels[:, 1] > pixels[:, 0]] - (0, 1)).T
    if not len(first):
        return 0, 0, 0, 0
    wraps = (first // width < last // width).any()
    left, right = (0, width) if wraps else (int((first % width).min()), int((last % width).max()) + 1)
    return left, int(first[0]) // width, right, int(last[-1]) // width + 1


def _brush(packed: bytes, size: Size) -> Patch:
    mask = np.zeros(size[::-1], bool)
    for start, end in _painted_runs(packed):
        mask.flat[start // _RGBA : end // _RGBA] = True
    return Patch.cut(mask)


def _shape(result: _Result, size: Size) -> tuple[Box, Tracing | None] | None:
    """The box in pixels and the outline, or None for a point or a choice. `image_rotation` turns only the view."""
    value, per_percent = result.value, np.divide(size, _PERCENT)
    angle = math.radians(float(value.get("rotation") or 0))
    if size == (1, 1) and (angle or "rle" in value):
        raise ValueError("it needs 'original_width' and 'original_height'")

    def pixels(*keys: str) -> np.ndarray:
        return np.array([float(value[key]) for key in keys]) * per_percent

    if "radiusX" in value:
        centre, radii = pixels("x", "y"), pixels("radiusX", "radiusY")
        corners = ellipse_corners(centre, rotation(angle) * radii)
        return around_ellipse(centre, radii, angle), polygon(corners / size, in_shares=True)
    if "height" in value:  # A rectangle turns about its first corner.
        corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * pixels("width", "height")
        return bounds(pixels("x", "y") + corners @ rotation(angle).T), None
    if "points" in value:
        corners = np.array(value["points"], float) * per_percent
        return bounds(corners), polygon(corners / size, in_shares=True)
    if "rle" in value:
        packed = bytes(list(value["rle"]))
        return _brush_box(packed, size[0]), partial(_brush, packed)
    if "x" in value or not result.labels:
        return None
    raise ValueError(f"its 'type' is {result.type!r}")


def _labels(results: list[_Result]) -> list[str]:
    """A control that has no labels draws one kind of thing, and its name says which. An empty name is refused later."""
    offered = any(key.endswith("labels") for result in results for key in result.value)
    return [label for result in results for label in result.labels] or ["" if offered else results[0].from_name]


def _annotation(path: Path, image: str, work: _Work, where: str) -> Annotation:
    regions: dict[object, list[_Result]] = {}
    for index, result in enumerate(work.result):
        regions.setdefault((index,) if result.id is None else result.id, []).append(result)
    size = next((result.size for result in work.result if result.size != (1, 1)), (1, 1))
    annotation = Annotation(path, "Label Studio", (image,), [], size)
    for number, results in enumerate(regions.values(), 1):
        place = f"{where}, region {number}"
        try:
            found = _shape(max(results, key=lambda result: len(result.value)), size)
            labels = _labels(results)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{place} gives no box ({error}). Draw it again as a rectangle or a polygon.") from error
        if found is None:
            annotation.skipped.append(place)
        else:
            annotation.shapes.extend(Shape(label, found[0], place, found[1]) for label in labels)
    return annotation


def read_label_studio(path: Path, document: Any) -> list[Annotation]:
    """Read the tasks that somebody has finished. Predictions and drafts are no labels."""
    works: dict[str, list[tuple[_Work, str]]] = {}
    for index, entry in enumerate(document if isinstance(document, list) else [document]):
        if found := _as_task(entry):
            where = f"{path}, task {entry.get('id', index + 1)}"
            try:
                task = _Task.model_validate(found)
            except ValidationError as error:
                raise InputError(f"{where}, {first_fault(error)}. Correct it, or export the file again.") from error
            if image := _image_of(task, where):
                works.setdefault(image, []).extend((work, where) for work in task.annotations if not work.was_cancelled)
    annotations = []
    for image, rivals in works.items():
        if rivals:
            *others, chosen = sorted(rivals, key=lambda rival: (rival[0].ground_truth, rival[0].updated_at or ""))
            annotations.append(_annotation(path, image, *chosen))
            annotations[-1].superseded.extend(where for _, where in others)
    return annotations
