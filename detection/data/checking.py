"""From labels as written to boxes that can be trained on: small faults are repaired and counted, others refused."""

import unicodedata
import zlib
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from detection.boxes import Boxes, as_boxes, clip_boxes
from detection.data.image_files import Header
from detection.data.labels.annotation import Annotation, Repairs, Shape
from detection.data.labels.tracing import Tracing
from detection.patches import Patch
from stereo.support.errors import InputError

MAX_OVERSHOOT = 0.1
"""How far a box may pass the image's edge and be clipped, as a share of the image's side."""
MAX_CLASSES = MAX_OBJECTS_AN_IMAGE = 5000
_ROUNDING_PX = 0.01


def _plain(name: str) -> str:
    """A name without the differences that can't be seen: kinds and runs of spaces, and how accents are stored."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def collect_class_names(annotations: Sequence[Annotation]) -> tuple[str, ...]:
    """Join the classes of all files by name: declared ones in their order, then the others alphabetically."""
    places: dict[str, str] = {}
    for annotation in {annotation.classes: annotation for annotation in annotations}.values():
        for name in annotation.classes:
            places.setdefault(_plain(name), f"the classes of {annotation.file}")
    used = {_plain(shape.label): shape.where for annotation in annotations for shape in annotation.shapes}
    places |= {name: used[name] for name in sorted(used) if name not in places}
    if len(places) > MAX_CLASSES:
        raise InputError(
            f"There are {len(places):,} classes, and {MAX_CLASSES:,} is the limit. "
            f"Check {list(places.values())[-1]}: perhaps each object has a name of its own."
        )
    spellings: dict[str, str] = {}
    for name, where in places.items():
        if not name:
            raise InputError(f"{where}: an object has no class name. Give it one.")
        if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
            raise InputError(f"{where}: the class name {name!r} holds a control character. Remove it.")
        other = spellings.setdefault(" ".join(name.casefold().replace("_", " ").split()), name)
        if other != name:
            raise InputError(
                f"The classes {other!r} ({places[other]}) and {name!r} ({where}) differ only in spelling. "
                "Spell them alike, or give them distinct names."
            )
    return tuple(places)


def _upright_boxes(annotation: Annotation, header: Header, repairs: Repairs) -> Boxes:
    xyxy = np.array([shape.xyxy for shape in annotation.shapes]).reshape(-1, 4)
    if annotation.size == (1, 1):
        return xyxy * np.tile(header.upright_size, 2)
    if annotation.size in (None, header.upright_size) or not len(xyxy):
        return xyxy
    if annotation.size == header.stored_size:
        repairs["drawn without the EXIF rotation, and turned upright"].append(str(annotation.file))
        return header.turn_upright(xyxy)
    raise InputError(
        f"{annotation.file} was drawn on an image of {annotation.size} pixels, but {annotation.image_names[0]}'s "
        f"image has {header.upright_size}. Use the image that was labelled, or correct the size in the file."
    )


def _checked_box(shape: Shape, box: Boxes, header: Header, repairs: Repairs) -> Boxes:
    if not np.isfinite(box).all() or (box[2:] < box[:2]).any():
        raise InputError(f"{shape.where}: the box has a negative or undefined width or height. Correct it.")
    clipped = clip_boxes(box, header.upright_size)
    overshoot_px = np.abs(box - clipped)
    if (overshoot_px > MAX_OVERSHOOT * np.tile(header.upright_size, 2)).any():
        width, height = header.upright_size
        raise InputError(
            f"{shape.where}: the box reaches {overshoot_px.max():.0f} px outside its {width}x{height} image. "
            "Correct it, or check that the label belongs to this image."
        )
    if overshoot_px.max() > _ROUNDING_PX:
        repairs["box clipped to the image"].append(shape.where)
    return clipped


def _draw_upright(outline: Tracing, header: Header, where: str) -> Patch:
    try:
        return header.turn_patch_upright(outline(header.stored_size))
    except InputError:
        raise
    except (KeyError, OSError, OverflowError, TypeError, ValueError, zlib.error) as error:
        raise InputError(f"{where}: the mask can't be read ({error}). Export it again.") from error


def checked_objects(
    annotations: Sequence[Annotation], header: Header, class_names: Sequence[str], repairs: Repairs
) -> tuple[NDArray[np.float32], NDArray[np.int64], tuple[Callable[[], Patch] | None, ...]]:
    """Merge all labels of one image into upright boxes, class numbers and outlines, as `Sample` holds them."""
    if (count := sum(len(annotation.shapes) for annotation in annotations)) > MAX_OBJECTS_AN_IMAGE:
        raise InputError(
            f"{annotations[0].file} gives one image {count:,} objects, and {MAX_OBJECTS_AN_IMAGE:,} is the limit. "
            "Cut the image into parts."
        )
    kept: dict[tuple[float, ...], tuple[Boxes, Callable[[], Patch] | None]] = {}
    for annotation in annotations:
        skipped = "speck in a mask" if annotation.format == "mask image" else "point, tag or crowd"
        repairs[f"{skipped} left out"] += annotation.skipped
        repairs["labelled more than once, and the ground truth or else the newest taken"] += annotation.superseded
        drawn_on = (
            header if header.upright_size != annotation.size == header.stored_size else Header(header.upright_size)
        )
        for shape, written in zip(annotation.shapes, _upright_boxes(annotation, header, repairs), strict=True):
            box = _checked_box(shape, written, header, repairs)
            key = (class_names.index(_plain(shape.label)), *box.round(1).tolist())
            if (box[2:] - box[:2]).min() < _ROUNDING_PX:
                repairs["box without area left out"].append(shape.where)
            elif key in kept:
                repairs["repeated box left out"].append(shape.where)
            else:
                kept[key] = box, shape.outline and partial(_draw_upright, shape.outline, drawn_on, shape.where)
    boxes, outlines = [box for box, _ in kept.values()], tuple(draw for _, draw in kept.values())
    return as_boxes(boxes), np.array([key[0] for key in kept], np.int64), outlines if any(outlines) else ()
