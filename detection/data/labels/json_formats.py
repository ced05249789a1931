"""COCO, with one file for all images, and LabelMe, with a file an image; and telling the JSON formats apart."""

import json
import math
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import AliasPath, BaseModel, Field, ValidationError

from detection.boxes import Boxes
from detection.data.labels.annotation import Annotation, Box, Shape, bounds, read_label_bytes, turned
from detection.data.labels.label_studio import read_label_studio
from detection.data.labels.supervisely import read_supervisely
from detection.data.labels.tracing import Tracing, ellipse_corners, from_runs, joined, png_mask, polygon
from detection.data.preprocessing import Size
from detection.patches import Patch
from stereo.support.errors import InputError, first_fault

_LABELME_NO_OBJECT = {"__ignore__", "_background_"}
# The last three list their four corners.
_LabelMeKind = Literal[
    "polygon", "rectangle", "circle", "line", "linestrip", "mask", "point", "points",
    "oriented_rectangle", "rotation", "quadrilateral",
]  # fmt: skip


def _unpacked_runs(text: str) -> list[int]:
    """COCO's text form: signed numbers in groups of five bits, from the fourth on as steps from the last but one."""
    runs, value, shift = list[int](), 0, 0
    for code in (ord(letter) - ord("0") for letter in text):
        value, shift = value | (code & 0b11111) << shift, shift + 5
        if not code & 0b100000:
            runs.append(value - (code >> 4 & 1) * (1 << shift) + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs


def _coco_runs(segmentation: Any, size: Size) -> Patch:
    if list(segmentation["size"]) != [size[1], size[0]]:
        raise ValueError(f"its size is {segmentation['size']}, and the image's {[size[1], size[0]]}")
    counts = segmentation["counts"]
    return Patch.cut(from_runs(_unpacked_runs(counts) if isinstance(counts, str) else counts, size).T)


class _CocoImage(BaseModel):
    id: int | str
    file_name: str
    width: int | None = None
    height: int | None = None


class _CocoCategory(BaseModel):
    id: int | str
    name: str
    supercategory: str | None = None


class _CocoObject(BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: list[float] | None = None
    segmentation: Any = None
    iscrowd: bool | None = None
    ignore: bool | None = None
    attributes: Any = None
    rotation: float = Field(0, validation_alias=AliasPath("attributes", "rotation"))
    """CVAT's, in degrees about the centre of the bbox."""
    bbox_mode: Literal[0, 1] = 1
    """Detectron2's code: 0 if the bbox holds two corners."""

    def box(self) -> Box:
        if not self.bbox or (self.segmentation and not any(self.bbox)):
            return bounds([value for polygon in self.segmentation for value in polygon])
        x, y, width, height = self.bbox
        box = (x, y, x + width, y + height) if self.bbox_mode else (x, y, width, height)
        # The bbox of an outline is already that of the turned shape.
        return box if self.segmentation else turned(box, math.radians(self.rotation))

    def outline(self) -> Tracing | None:
        if isinstance(self.segmentation, dict):
            return partial(_coco_runs, self.segmentation) if self.segmentation.get("counts") else None
        try:
            flat = np.isscalar(self.segmentation[0])
            return joined([polygon(part) for part in ([self.segmentation] if flat else self.segmentation) if part])
        except (IndexError, TypeError, ValueError):
            return None  # Exporters of boxes fill this field with all sorts.


class _Coco(BaseModel):
    images: list[_CocoImage]
    categories: list[_CocoCategory]
    annotations: list[_CocoObject]


class _LabelMeShape(BaseModel):
    label: str
    points: list[tuple[float, float]] = Field(min_length=1)
    shape_type: _LabelMeKind | None = None
    group_id: int | str | None = None
    mask: str | None = None

    def outline(self) -> Tracing | None:
        match self.shape_type:
            case "mask" if self.mask:
                return partial(png_mask, self.mask, self.points[0])
            case "circle":
                return polygon(ellipse_corners(self.points[0], np.eye(2) * math.dist(self.points[0], self.points[-1])))
            case "polygon" | "quadrilateral" | None:
                return polygon(self.points)
        return None

    def box(self) -> Box:
        if self.shape_type == "mask":  # Its points are the first and the last pixel.
            return bounds([self.points, np.add(self.points, 1).tolist()])
        if self.shape_type != "circle":
            return bounds(self.points)
        (x, y), radius = self.points[0], math.dist(self.points[0], self.points[-1])
        return x - radius, y - radius, x + radius, y + radius


class _LabelMe(BaseModel):
    shapes: list[_LabelMeShape]
    image_path: str = Field("", alias="imagePath")
    width: int | None = Field(None, alias="imageWidth")
    height: int | None = Field(None, alias="imageHeight")


def _read_coco(path: Path, coco: _Coco) -> list[Annotation]:
    names = {str(category.id): category.name for category in coco.categories}
    if len(names) < len(coco.categories) or len({str(image.id) for image in coco.images}) < len(coco.images):
        raise InputError(f"{path} gives one id to two categories or two images. Export it again.")
    # Roboflow lists the group of all classes as a class of its own.
    groups = {category.supercategory for category in coco.categories if category.supercategory != category.name}
    used = {str(item.category_id) for item in coco.annotations}
    classes = tuple(name for key, name in names.items() if key in used or name not in groups)
    annotations = {}
    for image in coco.images:
        size = (image.width, image.height) if image.width and image.height else None
        annotations[str(image.id)] = Annotation(path, "COCO", (image.file_name,), [], size, classes, path.stem)
    for index, item in enumerate(coco.annotations):
        where = f"{path}, annotations[{index}]"
        try:
            annotation = annotations[str(item.image_id)]
            shape = Shape(names[str(item.category_id)], item.box(), where, item.outline())
        except KeyError as error:
            raise InputError(f"{where}: no image or category has the id {error}. Export the file again.") from error
        except (TypeError, ValueError) as error:
            raise InputError(f"{where} has neither a bbox of four numbers nor a polygon. Correct it.") from error
        # CVAT, which adds attributes, calls every mask a crowd.
        if item.ignore or (item.iscrowd and item.attributes is None):
            annotation.skipped.append(where)
        else:
            annotation.shapes.append(shape)
    return list(annotations.values())


def _read_labelme(path: Path, labels: _LabelMe) -> Annotation:
    size = (labels.width, labels.height) if labels.width and labels.height else None
    annotation = Annotation(path, "LabelMe", (path.name, labels.image_path), [], size)
    objects: dict[object, list[Shape]] = {}
    for index, shape in enumerate(labels.shapes):
        where = f"{path}, shapes[{index}]"
        if shape.shape_type in {"point", "points"} or shape.label in _LABELME_NO_OBJECT:
            annotation.skipped.append(where)
        else:  # The shapes of one label and group are the parts of one object.
            key = index if shape.group_id is None else (shape.label, shape.group_id)
            objects.setdefault(key, []).append(Shape(shape.label, shape.box(), where, shape.outline()))
    for parts in objects.values():
        box, outline = bounds([part.xyxy for part in parts]), joined([part.outline for part in parts])
        annotation.shapes.append(Shape(parts[0].label, box, parts[0].where, outline))
    return annotation


def read_json(path: Path) -> list[Annotation]:
    """Read a COCO, LabelMe, Supervisely or Label Studio file. Any other JSON gives nothing."""
    content = read_label_bytes(path)
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). Export it again, as UTF-8.") from error
    keys = document.keys() if isinstance(document, dict) else set()
    try:
        if {"annotations", "categories"} <= keys:
            return _read_coco(path, _Coco.model_validate(document))
        if "shapes" in keys:
            return [_read_labelme(path, _LabelMe.model_validate(document))]
        if {"objects", "size"} <= keys:
            return [read_supervisely(path, document)]
        return read_label_studio(path, document)
    except ValidationError as error:
        raise InputError(f"{path}, {first_fault(error)}. Correct it, or export the file again.") from error


def coco_annotations(
    image_id: int, xyxy: Boxes, class_ids: NDArray[np.int64], scores: NDArray[np.float32] | None = None
) -> list[dict[str, Any]]:
    """One image's boxes as COCO writes them, with categories counted from 1."""
    rows = [
        {
            "image_id": image_id,
            "category_id": class_id + 1,
            "bbox": [x1, y1, x2 - x1, y2 - y1],
            "area": (x2 - x1) * (y2 - y1),
            "iscrowd": 0,
        }
        for (x1, y1, x2, y2), class_id in zip(xyxy.tolist(), class_ids.tolist(), strict=True)
    ]
    return rows if scores is None else [row | {"score": s} for row, s in zip(rows, scores.tolist(), strict=True)]
