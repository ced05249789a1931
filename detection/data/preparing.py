"""From recordings, a rig and labels to a data set with stereo input."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress, islice
from pathlib import Path, PureWindowsPath

import numpy as np
from numpy.typing import NDArray

from detection.boxes import Boxes, areas
from detection.data.channels import encode_stereo_channels, stereo_channels
from detection.data.checking import checked_objects, collect_class_names
from detection.data.image_files import Header, existing, read_header
from detection.data.labels.annotation import Annotation, Repairs
from detection.data.labels.yolo import format_yolo, read_descriptions
from detection.data.manifest import MANIFEST_NAME, Manifest, channels_path
from detection.data.pairing import UNRELATED, Faults, ImageFinder, files_of_export, pair_with_images, read_annotations
from detection.data.preprocessing import Size
from detection.data.stretching import Stretch, choose_stretch, survey_counts
from detection.patches import Patch
from stereo.capture import FrameSet, Recording
from stereo.depth import DepthEstimator, Rectification, check_drift
from stereo.formats.images import write_image
from stereo.formats.media import is_image_file
from stereo.geometry.arrays import Floats, centres_to_edges, edges_to_centres
from stereo.support.errors import InputError, UnfitRigError
from stereo.support.files import PathLike, atomic_folder, refuse_existing, refuse_inputs, write_file
from stereo.support.progress import progress

logger = logging.getLogger(__name__)

_MIN_SHARE_IN_VIEW = 0.25

_Objects = tuple[Boxes, NDArray[np.int64], list[Floats | None]]
"""Boxes, class numbers and polygons."""


@dataclass(frozen=True)
class Prepared:
    folder: Path
    images: int
    objects: dict[str, int]
    """By class. Empty if there were no labels."""
    repairs: dict[str, list[str]]
    """What was repaired or left out, with the places."""


def _recording_names(recordings: Sequence[Recording]) -> list[str]:
    """Prefixes that keep the frames of different recordings apart."""
    if len(recordings) == 1:
        return [""]
    names = [recording.folder.resolve().name for recording in recordings]
    distinct = len({name.casefold() for name in names}) == len(names)
    return [f"{name}_" if distinct else f"{index}_{name}_" for index, name in enumerate(names, 1)]


def _image_aliases(recordings: Sequence[Recording], reference: str) -> dict[Path, str]:
    """The names that labels may give each reference image, as paths, with the stem that it gets here."""
    aliases: dict[Path, str] = {}
    for recording, prefix in zip(recordings, _recording_names(recordings), strict=True):
        if reference not in recording.names:
            raise InputError(
                f"{recording.folder} has the cameras {', '.join(recording.names)}, but not the rig's {reference!r}. "
                "Name them with --camera NAME=GLOB."
            )
        for frames in recording:
            file = frames.info[reference].path
            stems = {frames.key, prefix + frames.key, *([file.stem] if file and is_image_file(file) else [])}
            aliases |= {recording.folder.resolve() / f"{stem}.png": prefix + frames.key for stem in stems}
    return aliases


def _read_labels(
    places: Sequence[Path], aliases: dict[Path, str], other_cameras: set[str], repairs: Repairs
) -> dict[str, list[Annotation]]:
    """The labels of the reference camera's images, by stem."""
    finder, faults, annotations = ImageFinder(aliases), Faults(), []
    for place in places:
        files = files_of_export(place)
        for annotation in read_annotations(files, read_descriptions(files), finder, repairs, faults):
            below = annotation.file.parts[len(place.parts) :]
            if other_cameras.isdisjoint([*below, *PureWindowsPath(annotation.image_names[-1]).parts[-2:]]):
                annotations.append(annotation)
            else:
                repairs["label of another camera left out"].append(str(annotation.file))
    faults.raise_any()
    labelled: dict[str, list[Annotation]] = {}
    for alias, group in pair_with_images(annotations, finder, repairs).items():
        labelled.setdefault(aliases[alias], []).extend(group)
    return labelled


def _stretch_of(recordings: Sequence[Recording], reference: str, bit_depth: int | None) -> Stretch | None:
    firsts = {recording: frames for recording in recordings for frames in islice(recording, 1)}
    deep = {recording: frames for recording, frames in firsts.items() if frames[reference].dtype == np.uint16}
    survey = survey_counts(frames[reference] for recording in deep for frames in recording)
    return choose_stretch(survey, bit_depth or max((frames.bit_depth for frames in deep.values()), default=8))


def _from_raw(
    annotations: Sequence[Annotation],
    frames: FrameSet,
    rectification: Rectification,
    class_names: Sequence[str],
    repairs: Repairs,
) -> _Objects:
    """Move boxes and outlines from the reference camera's file into its rectified view."""
    reference = rectification.names[0]
    size, file = rectification.raw[reference].image_size, frames.info[reference].path
    header = read_header(file) if file and is_image_file(file) else Header(size)
    xyxy, class_ids, outlines = checked_objects(annotations, header, class_names, repairs)
    xyxy = header.turn_back(xyxy)
    # A file that holds both views has the reference in its top left.
    own = ((xyxy[:, :2] + xyxy[:, 2:]) / 2 < size).all(axis=1)
    moved = rectification.boxes_to_rectified(reference, xyxy)
    magnification = (rectification.focal_px / rectification.raw[reference].matrix[0, 0]) ** 2
    kept = own & (areas(moved) >= _MIN_SHARE_IN_VIEW * magnification * areas(xyxy))
    repairs["box outside the rectified view left out"] += [str(annotations[0].file)] * int((~kept).sum())

    def rectified(polygon: Floats) -> Floats | None:
        stored = header.turn_back(np.tile(polygon, 2))[:, :2]
        points = centres_to_edges(rectification.to_rectified(reference, edges_to_centres(stored)))
        return points if np.isfinite(points).all() else None

    polygons = compress(_polygons(outlines), kept)
    return moved[kept], class_ids[kept], [None if polygon is None else rectified(polygon) for polygon in polygons]


def _as_drawn(annotations: Sequence[Annotation], size: Size, class_names: Sequence[str], repairs: Repairs) -> _Objects:
    xyxy, class_ids, outlines = checked_objects(annotations, Header(size), class_names, repairs)
    return xyxy, class_ids, _polygons(outlines)


def _polygons(outlines: Sequence[Callable[[], Patch] | None]) -> list[Floats | None]:
    return [draw().polygon().astype(float) if draw else None for draw in outlines]


def prepare(
    recordings: Sequence[Recording],
    estimator: DepthEstimator,
    output: PathLike,
    *,
    labels: PathLike | None = None,
    rectified: bool = False,
    bit_depth: int | None = None,
    check: bool = True,
    overwrite: bool = False,
) -> Prepared:
    """Write the labelled frame sets of recordings as a data set with stereo input, in the rectified reference view.

    Without any labels it writes every frame set, for a labelling tool to open `output/images`.

    Args:
        labels: A folder or file in any format of `load_dataset`, for the first camera's images. By default, the labels
            within the recordings' folders.
        rectified: Whether the labels were drawn on rectified images, not on raw ones.
        bit_depth: The bits that the sensor fills in 16-bit frames, if the recording doesn't say.
        check: Refuse frame sets that the rig doesn't fit, whose depth would be wrong.
    """
    refuse_inputs(output, [labels, *(path for each in recordings for path in (each.folder, *each.origin.files))])
    refuse_existing(output, overwrite=overwrite)
    reference, repairs = estimator.rectification.names[0], Repairs(list)
    places = [existing(labels)] if labels else [recording.folder.resolve() for recording in recordings]
    others = {name for recording in recordings for name in recording.names} - {reference}
    labelled = _read_labels(places, _image_aliases(recordings, reference), others, repairs)
    if not labelled and (labels or any(where for kind, where in repairs.items() if kind != UNRELATED)):
        raise InputError(
            f"No label in {places[0]} names an image of the camera {reference!r}. Label that camera's images, "
            "and keep their names."
        )
    class_names = collect_class_names([annotation for group in labelled.values() for annotation in group])
    objects, origins = Counter(dict.fromkeys(class_names, 0)), {}
    stretch = _stretch_of(recordings, reference, bit_depth)
    with atomic_folder(output, overwrite=overwrite) as folder:
        for recording, prefix in zip(recordings, _recording_names(recordings), strict=True):
            for frames in progress(recording, f"Preparing {recording.folder.name}", len(recording)):
                stem = prefix + frames.key
                if labelled and stem not in labelled:
                    repairs["frame set without a label file left out"].append(f"{recording.folder}: {frames.key}")
                    continue
                views = estimator.rectify(frames)
                if check and (drift := check_drift(views)).unfit:
                    raise UnfitRigError(f"The rig doesn't fit set {frames.key} of {recording.folder}. {drift.reason}")
                channels = stereo_channels(estimator(views), bit_depth or frames.stated_bit_depth, stretch)
                size = channels.shape[1], channels.shape[0]
                write_image(folder / "images" / f"{stem}.png", channels[..., :3])
                write_file(channels_path(folder, stem), encode_stereo_channels(channels))
                origins[stem] = prefix[:-1] or recording.folder.resolve().name
                if labelled:
                    xyxy, class_ids, polygons = (
                        _as_drawn(labelled[stem], size, class_names, repairs)
                        if rectified
                        else _from_raw(labelled[stem], frames, views.pair.rectification, class_names, repairs)
                    )
                    write_file(folder / "labels" / f"{stem}.txt", format_yolo(xyxy, class_ids, size, polygons))
                    objects.update(class_names[class_id] for class_id in class_ids)
        if labelled:
            write_file(folder / "labels" / "classes.txt", "".join(f"{name}\n" for name in class_names))
        write_file(folder / MANIFEST_NAME, Manifest(recordings=origins, stretch=stretch).model_dump_json(indent=1))
    found = {kind: where for kind, where in repairs.items() if where}
    for kind, where in found.items():
        logger.warning("%s (%d), first at %s.", kind.capitalize(), len(where), where[0])
    return Prepared(Path(output), len(origins), dict(objects), found)
