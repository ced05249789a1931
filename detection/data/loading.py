"""Reading a data set as it lies on disk, in any of the label formats."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from detection.data.checking import checked_objects, collect_class_names
from detection.data.dataset import Dataset, Sample
from detection.data.image_files import existing, list_files, read_header, swap_folder, unread_among
from detection.data.labels.annotation import Annotation, Repairs
from detection.data.labels.mask_images import read_mask_images
from detection.data.labels.yolo import Description, read_descriptions
from detection.data.manifest import Manifest
from detection.data.pairing import Faults, ImageFinder, files_of_export, pair_with_images, read_annotations
from detection.data.splitting import origin_of, split_samples
from detection.data.stated_splits import (
    DescribedSplits,
    assign_splits,
    described_splits,
    is_image_list,
    split_by_folder,
    split_named,
)
from detection.data.stretching import Stretch, choose_stretch, survey_counts
from stereo.capture.origin import warn_of
from stereo.formats.images import read_image
from stereo.formats.media import is_image_file
from stereo.support.errors import InputError
from stereo.support.files import PathLike
from stereo.support.progress import progress

logger = logging.getLogger(__name__)

VALIDATION_SHARE = 0.2
_LISTING_FORMATS = {"COCO", "CVAT", "Label Studio", "mask image"}
_MASKS_LEFT_OUT = "objects that are only <segmented> left out; export as CVAT for images, or as COCO"


def load_dataset(
    path: PathLike, *, images: PathLike | None = None, seed: int = 0, bit_depth: int | None = None, mirrors: bool = True
) -> Dataset:
    """Read YOLO, COCO, Pascal VOC, LabelMe, CVAT, Supervisely or Label Studio labels, or mask images.

    Args:
        path: A folder with one export or several, a `data.yaml`, or a COCO, CVAT or Label Studio file.
        images: The folder of images, if it is not within `path`.
        seed: Chooses the validation images of a set that states none.
        bit_depth: The bits that the sensor fills in 16-bit files. By default, the least that holds the set.
        mirrors: In choosing them, keep an image with its mirrored and turned copies.
    """
    return with_validation(read_as_stated(path, images, bit_depth), path, seed, mirrors=mirrors)


def with_validation(dataset: Dataset, path: PathLike, seed: int = 0, *, mirrors: bool) -> Dataset:
    if dataset.val:
        return dataset
    if not dataset.train:
        return replace(dataset, val=dataset.test, test=())
    train, val = split_samples(dataset.train, VALIDATION_SHARE, seed, mirrors=mirrors)
    logger.info("%s states no validation split, so %d of its %d images form one.", path, len(val), len(dataset.train))
    return replace(dataset, train=train, val=val)


def read_as_stated(
    path: PathLike, images: PathLike | None, bit_depth: int | None, *, needs_objects: bool = True
) -> Dataset:
    """Images that the set puts in no split go to `train`."""
    given = existing(path)
    root, (files, descriptions) = given if given.is_dir() else given.parent, _files_and_descriptions(given)
    described = described_splits(descriptions)
    image_root = root if images is None else existing(images)
    listed = files if images is None else list_files(image_root)
    image_files = list(filter(is_image_file, listed))
    warn_of(unread_among(listed, image_files))
    finder, repairs = ImageFinder(image_files), Repairs(list)
    repairs["split that is not there left out"] += [where for _, where in described.missing]

    faults = Faults()
    labelled = pair_with_images(read_annotations(files, descriptions, finder, repairs, faults), finder, repairs)
    masks_read = set[Path]()
    if not labelled:
        faults.raise_any()
        masks = [] if images is None else [file for file in files if is_image_file(file)]
        labelled = read_mask_images(list(dict.fromkeys(masks + image_files)), root)
        masks_read = {annotation.file for image, [annotation] in labelled.items() if annotation.file != image}
        image_files = [image for image in image_files if image not in masks_read]
    if not labelled:
        clues = "".join(f"{kind.capitalize()}: {where[0]}. " for kind, where in repairs.items() if where)
        raise InputError(
            f"{given} holds no image with a YOLO, COCO, Pascal VOC, LabelMe, CVAT, Supervisely or Label Studio label, "
            f"or with a mask image. {clues}"
            "If the images are in another folder, give it with --images (images= in Python)."
        )
    class_names = collect_class_names([annotation for group in labelled.values() for annotation in group])
    places = described.places or [
        (split, file) for file in files if is_image_list(file) and (split := split_named(file.stem))
    ]
    stated = assign_splits(places, image_files, finder.index, repairs)
    stated |= _found_by_folder(described, image_files, stated, image_root)
    manifest = Manifest.find(root)

    splits: dict[str, list[Sample]] = {"train": [], "val": [], "test": []}
    deep = []
    for image in progress(
        _usable_images(image_files, labelled, stated, described.lacks("val"), repairs), "Reading labels"
    ):
        annotations = labelled.get(image, [])
        hints = [split_named(a.split) or split_by_folder(a.file, root) for a in annotations]
        split = stated.get(image) or split_by_folder(image, image_root) or next(filter(None, hints), "train")
        with faults.noted():
            header = read_header(image)
            xyxy, class_ids, outlines = checked_objects(annotations, header, class_names, repairs)
            group, stereo_path = manifest.describe(image, root) if manifest else (origin_of(image), None)
            sample = Sample(image, header.upright_size, xyxy, class_ids, group, stereo_path, outlines=outlines)
            splits[split].append(sample)
            deep += [image] if header.deep else []
    faults.raise_any()
    if needs_objects and not any(len(sample.xyxy) for samples in splits.values() for sample in samples):
        raise InputError(f"The labels in {given} hold no object. Draw boxes on the images, and export them again.")
    if masks_read and splits["train"] and not any(len(sample.xyxy) for sample in splits["train"]):
        # As in MVTec AD, whose splits are meant for learning from good photos.
        splits = {"train": [sample for samples in splits.values() for sample in samples], "val": [], "test": []}
    bits, stretch = _scale_of(deep, bit_depth or _declared_bit_depth(descriptions))
    train, val, test = (tuple(replace(sample, bit_depth=bits) for sample in samples) for samples in splits.values())
    dataset = Dataset(class_names, train, val, test, {kind: where for kind, where in repairs.items() if where})
    return dataset.with_stretch(manifest.stretch if manifest else stretch)


def _files_and_descriptions(given: Path) -> tuple[list[Path], list[Description]]:
    """A YAML file that is given by name may lie anywhere, and then only the folders that it names count."""
    if given.suffix.lower() in {".yaml", ".yml"}:
        descriptions = read_descriptions([given])
        described = described_splits(descriptions)
        folders = {place for _, place in described.places}
        if folders and not described.lacks("train") and all(folder.is_dir() for folder in folders):
            folders |= {swap_folder(folder, "images", "labels") for folder in folders}
            return sorted({file for folder in folders for file in list_files(folder)}), descriptions
    files = files_of_export(given)
    return files, read_descriptions(files)


def _found_by_folder(
    described: DescribedSplits, images: Sequence[Path], stated: dict[Path, str], root: Path
) -> dict[Path, str]:
    """The images of the splits that a YAML file misplaces, as far as their folders are named after them."""
    lacking = {split for split, _ in described.missing}
    guesses = {image: split_by_folder(image, root) for image in images if lacking and image not in stated}
    return {image: split for image, split in guesses.items() if split and split in lacking}


def _usable_images(
    images: Sequence[Path],
    labelled: dict[Path, list[Annotation]],
    stated: dict[Path, str],
    lacks_val: bool,
    repairs: Repairs,
) -> list[Path]:
    """Choose the images to use. One with no label is clean only where its neighbours have label files."""
    folders = {image.parent for image, (first, *_) in labelled.items() if first.format not in _LISTING_FORMATS}
    # An image outside the training split may be one of the validation images that weren't found.
    complete = ({"train"} if lacks_val else {"train", "val"}) <= set(stated.values())
    usable = []
    for image in images:
        if image not in labelled and image.parent not in folders:
            repairs["image that nobody labelled left out"].append(str(image))
        elif complete and image not in stated:
            repairs["image in no split left out"].append(str(image))
        elif image not in labelled:
            try:
                read_image(image, grey=True)
            except InputError:
                repairs["damaged image without labels left out"].append(str(image))
            else:
                repairs["image without a label file taken as clean"].append(str(image))
                usable.append(image)
        elif any(annotation.has_masks for annotation in labelled[image]):
            repairs[_MASKS_LEFT_OUT].append(str(labelled[image][0].file))
            usable += [image] if any(annotation.shapes for annotation in labelled[image]) else []
        else:
            usable.append(image)
    return usable


def _declared_bit_depth(descriptions: Sequence[Description]) -> int | None:
    for description in descriptions:
        if text := str(description.settings.get("bit_depth", "")):
            if not text.isdecimal():
                raise InputError(f"{description.file}: bit_depth must be a whole number such as 12, not {text!r}.")
            return int(text)
    return None


def _scale_of(deep_images: Sequence[Path], declared: int | None) -> tuple[int | None, Stretch | None]:
    """One bit depth and one stretch for the whole set, so that a dark image stays dark."""
    if declared is not None and not 8 <= declared <= 16:
        raise InputError(f"A bit depth lies from 8 to 16, not at {declared}.")
    if not deep_images:
        return declared, None
    survey = survey_counts(map(read_image, progress(deep_images, "Finding the range of the images")))
    bits = declared or next(bits for bits in (8, 10, 12, 14, 16) if survey[:, 0].max() < 2**bits)
    return bits, choose_stretch(survey, bits)
