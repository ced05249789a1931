"""Supervisely, with a file an image in `ann`, and the project's classes in `meta.json`."""

import base64
import functools
import struct
import zlib
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pydantic import BaseModel, Field, ValidationError

from detection.data.labels.annotation import Annotation, Box, Shape, bounds, read_label_bytes, turned
from detection.data.labels.tracing import Tracing, png_mask
from detection.data.preprocessing import Size
from detection.patches import Patch
from stereo.support.errors import InputError, first_fault

_WITHOUT_AREA = {"point", "graph"}
_PNG_START = struct.Struct(">4s12xII")  # The signature, the width and the height.


class _Bitmap(BaseModel):
    origin: tuple[float, float]
    data: str

    def box(self) -> Box:
        """The mask is a PNG, usually compressed once more, that is cut to its object."""
        png = base64.b64decode(self.data)
        if not png.startswith(b"\x89PNG"):
            png = zlib.decompressobj().decompress(png, _PNG_START.size)
        signature, width, height = _PNG_START.unpack_from(png)
        if signature != b"\x89PNG":
            raise ValueError("its bitmap is no PNG")
        return bounds(np.add(self.origin, [(0, 0), (width, height)]))


class _Points(BaseModel):
    exterior: list[tuple[float, float]]
    interior: list[list[tuple[float, float]]] = []

    def draw(self, size: Size) -> Patch:
        """Points number pixels, and those on the polygon belong to the object."""
        rings = [np.rint(ring).astype(np.int32) for ring in (self.exterior, *self.interior) if ring]
        return Patch.cut(cv2.fillPoly(np.zeros(size[::-1], np.uint8), rings, 1))


class _Object(BaseModel):
    label: str = Field(alias="classTitle")
    kind: str | None = Field(None, alias="geometryType")
    points: _Points | list[tuple[float, float]] = []
    angle: float | None = None
    bitmap: _Bitmap | None = None

    def outline(self) -> Tracing | None:
        if self.bitmap:
            return functools.partial(png_mask, self.bitmap.data, self.bitmap.origin)
        points = self.points if isinstance(self.points, _Points) else _Points(exterior=self.points)
        return points.draw if self.kind in {None, "polygon"} and len(points.exterior) > 2 else None

    def box(self) -> Box:
        if self.bitmap:
            return self.bitmap.box()
        if self.kind not in {None, "rectangle", "oriented_bbox", "polygon", "line"}:
            raise ValueError(f"its geometryType is {self.kind!r}")
        x1, y1, x2, y2 = bounds(self.points.exterior if isinstance(self.points, _Points) else self.points)
        # Points number pixels, and the last pixel belongs to the object.
        return turned((x1, y1, x2 + 1, y2 + 1), self.angle or 0)


class _Size(BaseModel):
    width: int
    height: int


class _Tag(BaseModel):
    name: str


class _Labels(BaseModel):
    size: _Size
    objects: list[_Object]
    tags: list[_Tag | str] = []


class _Class(BaseModel):
    title: str
    shape: str


class _Meta(BaseModel):
    classes: list[_Class]


@functools.lru_cache(maxsize=16)
def _classes(meta: Path, _modified_ns: int) -> tuple[str, ...]:
    try:
        classes = _Meta.model_validate_json(read_label_bytes(meta).removeprefix(b"\xef\xbb\xbf")).classes
    except ValidationError as error:
        raise InputError(f"{meta}, {first_fault(error)}. Export the project again.") from error
    return tuple(each.title for each in classes if each.shape not in _WITHOUT_AREA)


def read_supervisely(path: Path, document: dict[str, Any]) -> Annotation:
    if "figures" in document:
        raise InputError(f"{path} holds the 'figures' of a Supervisely video. Convert the project to images.")
    labels, meta = _Labels.model_validate(document), path.parent.parent.parent / "meta.json"
    classes = _classes(meta, meta.stat().st_mtime_ns) if path.parent.name == "ann" and meta.is_file() else ()
    tags = [tag if isinstance(tag, str) else tag.name for tag in labels.tags]
    split = next((name for name in ("train", "val", "test") if name in tags), None)
    size = labels.size.width, labels.size.height
    annotation = Annotation(path, "Supervisely", (path.name,), [], size, classes, split)
    for index, item in enumerate(labels.objects):
        where = f"{path}, objects[{index}]"
        if item.kind in _WITHOUT_AREA:
            annotation.skipped.append(where)
            continue
        try:
            annotation.shapes.append(Shape(item.label, item.box(), where, item.outline()))
        except (ValueError, struct.error, zlib.error) as error:
            raise InputError(f"{where} gives no box ({error}). Draw it as a rectangle or a polygon.") from error
    return annotation
