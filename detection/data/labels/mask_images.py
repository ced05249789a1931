"""Labels as mask images: black and white, numbered by class, or coloured as in Pascal VOC and CVAT."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from detection.data.image_files import read_header
from detection.data.labels.annotation import Annotation, Shape, read_label_text
from detection.data.masks import MarkedPhoto, pair_with_masks
from detection.data.preprocessing import Size
from detection.data.stated_splits import split_named
from detection.patches import Patch
from stereo.formats.images import read_image, to_rgb8
from stereo.support.errors import InputError

DEFECT = "defect"
LEAST_AREA_PX = 10
"""A smaller region is a slip of the brush."""
_BACKGROUND = {"background", "_background_", "__background__"}
_PLAIN_FOLDERS = {"image", "images", "img", "imgs", "jpegimages"}
_RGB_CODE = np.array([1 << 16, 1 << 8, 1], np.int32)
_WHITE = 255
"""In a numbered mask, it marks the pixels that nobody decided on."""
_MOST_CLASSES = 32


def _unpacked(bits: NDArray[np.uint8], width: int, corner: tuple[int, int], size: Size) -> Patch:
    return Patch(np.unpackbits(bits, axis=1, count=width).view(bool), corner, size)


def _numbers(mask: Path) -> NDArray[np.integer]:
    """Each pixel's number: its place in a palette, its grey level, or its colour."""
    if read_header(mask).orientation == 1:
        try:
            with PIL.Image.open(mask) as image:
                if image.mode == "P":
                    return np.asarray(image)
        except OSError:
            pass  # `read_image` says what is wrong.
    pixels = read_image(mask, upright=True)
    if pixels.ndim == 2:
        return pixels
    return pixels[..., 0] if (pixels == pixels[..., :1]).all() else pixels @ _RGB_CODE


def _colour_names(labelmap: Path) -> dict[int, str]:
    names = {}
    for number, line in enumerate(read_label_text(labelmap).splitlines(), 1):
        if line.strip() and not line.startswith("#"):
            try:
                name, colour, *_ = line.split(":")
                names[int(np.array(colour.split(","), int) @ _RGB_CODE)] = name
            except ValueError as error:
                raise InputError(f"{labelmap}, line {number} is not 'name:red,green,blue'. Correct it.") from error
    return names


def _legend(mask: Path, root: Path) -> Path | None:
    folders = (folder for folder in mask.parents if folder.is_relative_to(root))
    files = (folder / name for folder in folders for name in ("labelmap.txt", "classes.txt"))
    return next(filter(Path.is_file, files), None)


def _has_soft_edges(grey: NDArray[np.integer]) -> bool:
    """Whether the greys are those between black and white. Classes would be few, and would fill whole patches."""
    level = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) == 0
    is_patchy = (level & (grey > 0) & (grey < _WHITE)).any() and len(np.unique(grey)) <= _MOST_CLASSES
    return bool(grey.max() > _WHITE // 2 and not is_patchy)


def _class_masks(mask: Path, legend: Path | None, unnamed: str) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    numbers: NDArray[np.integer]
    if legend and legend.name == "labelmap.txt":
        numbers, names = to_rgb8(read_image(mask, upright=True)) @ _RGB_CODE, _colour_names(legend)
    else:
        numbers, listed = _numbers(mask), read_label_text(legend).strip().splitlines() if legend else [unnamed]
        names = dict(enumerate([name.strip() for name in listed if name.strip().casefold() not in _BACKGROUND], 1))
        if len(names) == 1 and len(np.unique(numbers)) <= 2:
            numbers = (numbers > 0).view(np.uint8)
        elif len(names) == 1 and _has_soft_edges(grey := read_image(mask, upright=True, grey=True)):
            numbers = (grey > _WHITE // 2).view(np.uint8)
    for number in np.unique(numbers).tolist():
        if number in names and names[number].casefold() not in _BACKGROUND:
            yield names[number], numbers == number
        elif number not in (0, _WHITE, *names):
            raise InputError(
                f"{mask} has pixels of the value {number}, which {legend} names no class for. "
                "Name the values from 1 on in a classes.txt, or the colours in a labelmap.txt."
                if legend
                else f"{mask} holds several classes, and nothing names them. Put a classes.txt beside the masks "
                "that names the values from 1 on, or a labelmap.txt with 'name:red,green,blue' on each line."
            )


def read_mask_image(mask: Path, root: Path, image_name: str, unnamed: str = DEFECT) -> Annotation:
    """Each region of a class is an object, unless a `SegmentationObject` folder tells them apart.

    Args:
        root: Names are sought from the mask's folder up to this one.
        unnamed: The class of a black and white mask, if no file names it.
    """
    size, objects = read_header(mask).upright_size, mask.parent.with_name("SegmentationObject") / mask.name
    annotation = Annotation(mask, "mask image", (image_name,), [], size)
    instances = _numbers(objects) if objects.is_file() else None
    if instances is not None and instances.shape != size[::-1]:
        raise InputError(f"{objects} and {mask} differ in size. Export them again.")
    for name, pixels in _class_masks(mask, _legend(mask, root), unnamed):
        if instances is None:
            patches = Patch.cut(pixels).regions()
        else:
            patches = [Patch.cut(pixels & (instances == number)) for number in np.unique(instances[pixels])]
        for patch in patches:
            where = f"{mask}, at {patch.corner}"
            if patch.area < LEAST_AREA_PX:
                annotation.skipped.append(where)
            else:
                draw = partial(_unpacked, np.packbits(patch.pixels, axis=1), patch.pixels.shape[1], patch.corner)
                annotation.shapes.append(Shape(name, patch.box, where, draw))
    return annotation


def voc_object(mask: Path, number: int, size: Size) -> Patch:
    """VOC numbers an image's objects from 1, in the order of its XML file."""
    return Patch.cut(_numbers(mask) == number, (0, 0), size)


def _kind(photo: MarkedPhoto, root: Path) -> str:
    """The name of the nearest folder that could be a kind of defect."""
    names = reversed(photo.path.relative_to(root).parts[:-1] if photo.path.is_relative_to(root) else ())
    return next((name for name in names if name.casefold() not in _PLAIN_FOLDERS and not split_named(name)), DEFECT)


def read_mask_images(images: Sequence[Path], root: Path) -> dict[Path, list[Annotation]]:
    """The labels of the photos that have a mask image or lie in a folder of sound ones. Nothing if none has a mask."""
    photos = pair_with_masks(images, root)
    masked = [photo for photo in photos if photo.mask]
    kinds = {_kind(photo, root) for photo in masked}
    labelled = {}
    for photo in photos if masked else ():
        if photo.mask:
            # Folders that each hold one object's photos, as in KolektorSDD, differ only by a number.
            name = _kind(photo, root) if len({kind.rstrip("0123456789") for kind in kinds}) > 1 else DEFECT
            labelled[photo.path] = [read_mask_image(photo.mask, root, photo.path.name, name)]
        elif photo.in_sound_folder:
            labelled[photo.path] = [Annotation(photo.path, "mask image", (photo.path.name,), [])]
    return labelled
