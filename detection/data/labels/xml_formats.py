"""Pascal VOC, with a file an image, and CVAT for images 1.1, with one file for all."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from detection.data.labels.annotation import (
    Annotation,
    Box,
    Shape,
    around_ellipse,
    bounds,
    number,
    read_label_bytes,
    rotation,
    turned,
)
from detection.data.labels.mask_images import read_mask_image, voc_object
from detection.data.labels.tracing import Tracing, ellipse_corners, from_runs, polygon
from detection.data.preprocessing import Size
from detection.patches import Patch
from stereo.support.errors import InputError

_PLACE = "place in file"  # No XML attribute can have this name.


def _parse(path: Path) -> Element:
    """Build the tree with each element's file and line, which ElementTree's own parser drops."""
    builder, parser = TreeBuilder(), expat.ParserCreate()

    def start(tag: str, attributes: dict[str, str]) -> None:
        builder.start(tag, attributes | {_PLACE: f"{path}, line {parser.CurrentLineNumber}"})

    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, builder.end, builder.data
    try:
        parser.Parse(read_label_bytes(path), True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not valid XML ({error}). Export it again, as UTF-8.") from error
    return builder.close()


@contextmanager
def _reading(element: Element) -> Iterator[str]:
    try:
        yield element.attrib[_PLACE]
    except (KeyError, ValueError, OverflowError) as error:
        raise InputError(
            f"{element.attrib[_PLACE]}: this <{element.tag}> lacks a name or a number ({error}). Correct it."
        ) from error


def _size(width: str | None, height: str | None) -> Size | None:
    size = round(number(width or "0")), round(number(height or "0"))
    return size if all(size) else None


def _voc_box(item: Element) -> Box:
    if item.find("bndbox") is None and item.find("robndbox") is not None:  # roLabelImg's, with its angle in radians
        x, y, width, height, angle = (
            number(item.findtext(f"robndbox/{key}")) for key in ("cx", "cy", "w", "h", "angle")
        )
        return turned((x - width / 2, y - height / 2, x + width / 2, y + height / 2), angle)
    x1, y1, x2, y2 = (number(item.findtext(f"bndbox/{key}")) for key in ("xmin", "ymin", "xmax", "ymax"))
    cvat_degrees = number(item.findtext("attributes/attribute[name='rotation']/value") or "0")
    return turned((x1, y1, x2, y2), math.radians(cvat_degrees))


def _read_voc(path: Path, root: Element) -> Annotation:
    # CVAT, which leaves <source> unknown, gives a polygon a mask and no <object>. VOC itself gives it both.
    segmented, by_cvat = root.findtext("segmented", "").strip() == "1", root.findtext("source/annotation") == "Unknown"
    classes, objects = (
        path.parent.with_name(f"Segmentation{kind}") / f"{path.stem}.png" for kind in ("Class", "Object")
    )
    shapes = []
    for index, item in enumerate(root.findall("object"), 1):
        outline = partial(voc_object, objects, index) if segmented and not by_cvat and objects.is_file() else None
        with _reading(item) as where:
            shapes.append(Shape(item.findtext("name", ""), _voc_box(item), where, outline))
    with _reading(root):
        size = _size(root.findtext("size/width"), root.findtext("size/height"))
    # Files get renamed in pairs while <filename> stays, so the label file's own name comes first.
    names = path.name, root.findtext("filename", "").strip()
    parts = [part.attrib[_PLACE] for part in root.findall("object/part")]
    has_masks = segmented and by_cvat
    if has_masks and classes.is_file() and (path.parent.parent / "labelmap.txt").is_file():
        masked = read_mask_image(classes, path.parent.parent, path.name)
        shapes, parts, has_masks = shapes + masked.shapes, parts + masked.skipped, False
    return Annotation(path, "Pascal VOC", names, shapes, size, skipped=parts, has_masks=has_masks)


def _cvat_mask(runs: str, box: Box, size: Size) -> Patch:
    left, top, right, bottom = map(round, box)
    return Patch.cut(from_runs(list(map(int, runs.split(","))), (bottom - top, right - left)), (left, top), size)


def _cvat_shape(shape: Element) -> tuple[Box, Tracing | None] | None:
    def values(*keys: str) -> np.ndarray:
        return np.array([number(shape.attrib[key]) for key in keys])

    angle = math.radians(number(shape.get("rotation", "0")))
    match shape.tag:
        case "box":
            return turned(bounds(values("xtl", "ytl", "xbr", "ybr")), angle), None
        case "ellipse":
            centre, radii = values("cx", "cy"), values("rx", "ry")
            return around_ellipse(centre, radii, angle), polygon(ellipse_corners(centre, rotation(angle) * radii))
        case "mask":
            box = bounds([values("left", "top"), values("left", "top") + values("width", "height")])
            return box, partial(_cvat_mask, shape.get("rle", ""), box)
        case "polygon" | "polyline":
            points = [pair.split(",") for pair in shape.attrib["points"].split(";")]
            return bounds(points), polygon(points) if shape.tag == "polygon" else None
    return None


def _read_cvat(path: Path, root: Element) -> Iterator[Annotation]:
    if root.find("track") is not None:
        raise InputError(f"{path} holds CVAT video tracks. Export the task as 'CVAT for images 1.1'.")
    classes = tuple(name.text or "" for name in root.findall("meta//labels/label/name"))
    for image in root.findall("image"):
        shapes, skipped = [], []
        for shape in image:
            with _reading(shape) as where:
                if found := _cvat_shape(shape):
                    shapes.append(Shape(shape.attrib["label"], found[0], where, found[1]))
                else:
                    skipped.append(where)
        with _reading(image):
            name, size = image.attrib["name"], _size(image.get("width"), image.get("height"))
        yield Annotation(path, "CVAT", (name,), shapes, size, classes, image.get("subset"), skipped)


def read_xml(path: Path) -> list[Annotation]:
    """Read a VOC or CVAT file. Any other XML gives nothing."""
    root = _parse(path)
    if root.tag == "annotation":
        return [_read_voc(path, root)]
    return list(_read_cvat(path, root)) if root.tag == "annotations" else []
