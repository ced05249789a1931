"""The split that a data set states: in its YAML file, in lists of images, or by the names of folders."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

from detection.data.image_files import ImageIndex
from detection.data.labels.annotation import Repairs, read_label_text
from detection.data.labels.yolo import Description
from stereo.support.errors import InputError

_SPLIT = re.compile(r"(?:instances_)?(train|val|test)(?:ing|id|idation)?[-_ ]?(?:\d{4}|set)?", re.I)


def split_named(name: str | None) -> str | None:
    """The split that a name such as `valid`, `Train` or `instances_val2017` stands for."""
    found = _SPLIT.fullmatch(name or "")
    return found[1].lower() if found else None


def split_by_folder(path: Path, root: Path) -> str | None:
    folders = path.relative_to(root).parent.parts if path.is_relative_to(root) else ()
    return next(filter(None, map(split_named, folders)), None)


def is_image_list(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and (split_named(path.stem) is not None or "ImageSets" in path.parts)


def _locate(entry: str, description: Description) -> Path | None:
    """Find a YAML file's entry. Those of moved sets, and Roboflow's `../train`, are right only in their tail."""
    folder, parts = description.file.parent, PureWindowsPath(entry).parts
    below = [part for part in parts if part != ".." and not PureWindowsPath(part).anchor]
    written = entry.replace("\\", "/")
    as_written = folder / str(description.settings.get("path", "")) / written
    options = [folder.joinpath(*below[start:]) for start in range(len(below))]
    options.insert(int(written.startswith("..")), as_written)
    # Unlike Path.exists, this says no to a name that is too long.
    return next((Path(os.path.normpath(option)) for option in filter(os.path.exists, options)), None)


def described_splits(descriptions: Sequence[Description]) -> Iterator[tuple[str, Path]]:
    """The folders and list files that YAML files give for each split."""
    for description in descriptions:
        for key, entries in description.settings.items():
            split = split_named(key)
            for entry in (entries if isinstance(entries, list) else [entries]) if split and entries else []:
                if split and (place := _locate(str(entry), description)):
                    yield split, place
                elif split != "test":
                    raise InputError(f"{description.file}: '{key}' names {entry}, which is not there. Correct it.")


def assign_splits(
    places: Sequence[tuple[str, Path]], images: Sequence[Path], index: ImageIndex, repairs: Repairs
) -> dict[Path, str]:
    """The split of each image that these folders hold or these files list. Training comes first."""
    splits: dict[Path, str] = {}
    for split, place in sorted(set(places), key=lambda item: (["train", "val", "test"].index(item[0]), item[1])):
        if place.is_dir():
            members = [image for image in images if place in image.parents]
        else:
            lines = filter(None, map(str.strip, read_label_text(place).splitlines()))
            listed = {line: index.find(line, place) for line in lines}
            repairs["listed image not found"] += [f"{place}: {line}" for line in listed if listed[line] is None]
            members = [image for image in listed.values() if image]
        for image in members:
            if splits.setdefault(image, split) != split:
                repairs["listed in two splits, and kept in the first"].append(str(image))
    return splits
