"""Reading every label file in a folder, and finding the image that each one means."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from detection.data.image_files import ImageIndex, list_files
from detection.data.labels.annotation import Annotation, Repairs, read_label_bytes
from detection.data.labels.json_formats import read_json
from detection.data.labels.xml_formats import read_xml
from detection.data.labels.yolo import Description, Layout, is_names_file, layout_in, may_hold_rows, read_yolo
from detection.data.stated_splits import is_image_list
from stereo.support.errors import InputError

UNRELATED = "file in no known label format left out"
_ORPHAN = "label without an image left out"
_MAX_FAULTS_SHOWN = 20
_READERS = {".xml": read_xml, ".json": read_json}
_LABEL_WORDS = re.compile(
    rb'"(annotations|categories|file_name|imagePath|classTitle|annotation_id|from_name)"|<annotation'
)
_UPLOAD_HASH = re.compile(r"^(?!(19|20)\d\d[01]\d[0-3]\d)[0-9a-f]{8}(-|__)")  # A date is no hash.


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


class ImageFinder:
    """Finds a label's image by its name or, failing that, by the name that it had before Label Studio took it in."""

    def __init__(self, images: Iterable[Path]) -> None:
        images = list(images)
        self.index = ImageIndex(images)
        self._by_upload_name = {_upload_name(image.stem): image.name for image in images}

    def original_name(self, name: str) -> str | None:
        """The name of an image there is, if `name` is that one with URL escapes, a hash before it or other spaces."""
        written = PureWindowsPath(unquote(name))
        options = [written.name]
        if found := _UPLOAD_HASH.match(written.name):
            uploaded = written.name[found.end() :]
            options += [uploaded, self._by_upload_name.get(_upload_name(PureWindowsPath(uploaded).stem), "")]
        return next((str(written.parent / option) for option in options if self.index.named(option)), None)

    def knows(self, name: str) -> bool:
        return bool(self.index.named(name) or self.original_name(name))


def _upload_name(stem: str) -> str:
    """An upload's spaces become underscores, and it loses its other signs."""
    return re.sub(r"[^-\w.]", "", stem.strip().replace(" ", "_")).casefold()


def _read_document(file: Path, finder: ImageFinder, repairs: Repairs) -> list[Annotation]:
    """Read a JSON or XML file. A fault stops the set only if the file's name or words show it to hold labels."""
    try:
        found = _READERS[file.suffix.lower()](file)
    except InputError:
        if finder.knows(file.name) or _LABEL_WORDS.search(read_label_bytes(file).replace(b"\0", b"")):
            raise
        repairs[UNRELATED].append(str(file))
        return []
    if not found and finder.knows(file.name):
        repairs[UNRELATED].append(str(file))
    return found


def read_annotations(
    files: Sequence[Path], descriptions: Sequence[Description], finder: ImageFinder, repairs: Repairs, faults: Faults
) -> list[Annotation]:
    """Read the label files among `files`. A text file is one if an image shares its name, and its folder has rows."""
    texts = [file for file in files if file.suffix.lower() == ".txt" and not is_names_file(file)]
    paired: dict[Path, list[Path]] = defaultdict(list)
    for file in texts:
        if "ImageSets" not in file.parts and finder.knows(file.name):
            paired[file.parent].append(file)
    layouts: dict[Path, Layout] = {}
    for folder, group in sorted(paired.items()):
        if any(map(may_hold_rows, group)):
            layouts |= dict.fromkeys(group, layout_in(folder, descriptions))
        else:
            repairs[UNRELATED] += map(str, group)
    folders = {file.parent for file in layouts}
    repairs[_ORPHAN] += [str(f) for f in texts if f.parent in folders and f not in layouts and not is_image_list(f)]
    annotations = []
    for file in files:
        with faults.noted():
            if file in layouts:
                annotations.append(read_yolo(file, layouts[file]))
            elif file.suffix.lower() in _READERS:
                annotations += _read_document(file, finder, repairs)
    return annotations


def _find_image(annotation: Annotation, finder: ImageFinder) -> tuple[Path | None, str | None]:
    """A label's image, and the name in the label if that had to be changed to find it."""
    for name in annotation.image_names:
        if image := finder.index.find(name, annotation.file):
            return image, None
    for name in annotation.image_names:
        if original := finder.original_name(name):
            return finder.index.find(original, annotation.file), name
    return None, None


def pair_with_images(
    annotations: Sequence[Annotation], finder: ImageFinder, repairs: Repairs
) -> dict[Path, list[Annotation]]:
    """The labels of each image. Several files may label one image, as long as they share a format."""
    labelled: dict[Path, list[Annotation]] = defaultdict(list)
    changed_names: dict[Path, str | None] = {}
    for annotation in annotations:
        image, changed = _find_image(annotation, finder)
        if image is None:
            repairs[_ORPHAN].append(f"{annotation.file}: {annotation.image_names[-1]}")
            continue
        labelled[image].append(annotation)
        if (first := labelled[image][0]).format != annotation.format:
            raise InputError(
                f"{image.name} is labelled twice: as {first.format} in {first.file}, and as {annotation.format} in "
                f"{annotation.file}. Give the folder or file of one export, and its images with --images."
            )
        # Two uploads of one name may be two photos.
        if (other := changed_names.setdefault(image, changed)) != changed:
            raise InputError(
                f"{image} could be {other or image.name} of {first.file}, or {changed or image.name} of "
                f"{annotation.file}. Give each image the name that its label has, or remove one label."
            )
    return dict(labelled)
