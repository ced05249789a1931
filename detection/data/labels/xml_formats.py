"""Pascal VOC, with a file an image, and CVAT for images 1.1, with one file for all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from detection.data.labels.annotation import Annotation, Box, Shape, bounds, number, read_label_bytes
from detection.data.preprocessing import Size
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


def _read_voc(path: Path, root: Element) -> Annotation:
    shapes = []
    for item in root.findall("object"):
        with _reading(item) as where:
            x1, y1, x2, y2 = (number(item.findtext(f"bndbox/{key}")) for key in ("xmin", "ymin", "xmax", "ymax"))
            shapes.append(Shape(item.findtext("name", ""), (x1, y1, x2, y2), where))
    with _reading(root):
        size = _size(root.findtext("size/width"), root.findtext("size/height"))
    # Files get renamed in pairs while <filename> stays, so the label file's own name comes first.
    return Annotation(path, "Pascal VOC", (path.name, root.findtext("filename", "").strip()), shapes, size)


def _cvat_box(shape: Element) -> Box | None:
    def values(*keys: str) -> np.ndarray:
        return np.array([number(shape.attrib[key]) for key in keys])

    angle = np.radians(number(shape.get("rotation", "0")))
    turn = np.abs([[np.cos(angle), np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    match shape.tag:
        case "box":
            low, high = values("xtl", "ytl"), values("xbr", "ybr")
            centre, half = (low + high) / 2, turn @ (high - low) / 2
        case "ellipse":
            centre, half = values("cx", "cy"), np.linalg.norm(turn * values("rx", "ry"), axis=1)
        case "mask":
            half = values("width", "height") / 2
            centre = values("left", "top") + half
        case "polygon" | "polyline":
            return bounds([pair.split(",") for pair in shape.attrib["points"].split(";")])
        case _:
            return None
    return bounds([centre - half, centre + half])


def _read_cvat(path: Path, root: Element) -> Iterator[Annotation]:
    if root.find("track") is not None:
        raise InputError(f"{path} holds CVAT video tracks. Export the task as 'CVAT for images 1.1'.")
    classes = tuple(name.text or "" for name in root.findall("meta//labels/label/name"))
    for image in root.findall("image"):
        shapes, skipped = [], []
        for shape in image:
            with _reading(shape) as where:
                if box := _cvat_box(shape):
                    shapes.append(Shape(shape.attrib["label"], box, where))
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
