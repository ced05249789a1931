"""Reading every label file in a folder, and finding the image that each one means."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from detection.data.image_files import ImageIndex, list_files
from detection.data.labels.annotation import Annotation, Repairs
from detection.data.labels.json_formats import read_json
from detection.data.labels.xml_formats import read_xml
from detection.data.labels.yolo import Description, class_names_in, is_names_file, read_yolo
from detection.data.stated_splits import is_image_list
from stereo.support.errors import InputError

_ORPHAN = "label without an image left out"
_MAX_FAULTS_SHOWN = 20


class Faults:
    """Gathers the faults of many files into one error, so that they can be corrected in one go."""

    def __init__(self) -> None:
        self._messages: list[str] = []

    @contextmanager
    def noted(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._messages.append(str(error))

    def raise_any(self) -> None:
        count = len(self._messages)
        if count == 1:
            raise InputError(self._messages[0])
        if count:
            shown = "".join(f"\n  {message}" for message in self._messages[:_MAX_FAULTS_SHOWN])
            raise InputError(f"{count} files have faults{', first these' * (count > _MAX_FAULTS_SHOWN)}:{shown}")


def files_of_export(given: Path) -> list[Path]:
    """The files below a folder. Given a file, those around it, less the other files that could take its place."""
    if given.is_dir():
        return list_files(given)
    rivals = {".yaml", ".yml"} if given.suffix.lower() in {".yaml", ".yml"} else {".json", ".xml", ".txt"}
    return [file for file in list_files(given.parent) if file == given or file.suffix.lower() not in rivals]


def read_annotations(
    files: Sequence[Path], descriptions: Sequence[Description], index: ImageIndex, repairs: Repairs, faults: Faults
) -> list[Annotation]:
    """Read the label files among `files`. A text file is one if an image shares its name."""
    texts = [file for file in files if file.suffix.lower() == ".txt" and not is_names_file(file)]
    paired = {file for file in texts if index.named(file.name) and "ImageSets" not in file.parts}
    names = {folder: class_names_in(folder, descriptions) for folder in sorted({file.parent for file in paired})}
    repairs[_ORPHAN] += [str(f) for f in texts if f.parent in names and f not in paired and not is_image_list(f)]
    readers = {".xml": read_xml, ".json": read_json}
    annotations = []
    for file in files:
        with faults.noted():
            if file in paired:
                annotations.append(read_yolo(file, names[file.parent]))
            elif reader := readers.get(file.suffix.lower()):
                annotations += reader(file)
    return annotations


def pair_with_images(
    annotations: Sequence[Annotation], index: ImageIndex, repairs: Repairs
) -> dict[Path, list[Annotation]]:
    """The labels of each image. Several files may label one image, as long as they share a format."""
    labelled: dict[Path, list[Annotation]] = defaultdict(list)
    for annotation in annotations:
        image = next(filter(None, (index.find(name, annotation.file) for name in annotation.image_names)), None)
        if image is None:
            repairs[_ORPHAN].append(f"{annotation.file}: {annotation.image_names[-1]}")
            continue
        labelled[image].append(annotation)
        if (first := labelled[image][0]).format != annotation.format:
            raise InputError(
                f"{image.name} is labelled twice: as {first.format} in {first.file}, and as {annotation.format} in "
                f"{annotation.file}. Give the folder or file of one export, and its images with --images."
            )
    return dict(labelled)
