"""The split that a data set states: in its YAML file, in lists of images, or by the names of folders."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from detection.data.image_files import ImageIndex
from detection.data.labels.annotation import Repairs, read_label_text
from detection.data.labels.yolo import Description

_SPLIT = re.compile(r"(?:instances_)?(train|val|test)(?:ing|id|idation)?[-_ ]?(?:\d{4}|set)?", re.I)
_VALIDATION = re.compile(r"\bval(id|idation)?\b")


def split_named(name: str | None) -> str | None:
    """The split that a name such as `valid`, `Train` or `instances_val2017` stands for."""
    found = _SPLIT.fullmatch(name or "")
    return found[1].lower() if found else None


def split_by_folder(path: Path, root: Path) -> str | None:
    folders = path.relative_to(root).parent.parts if path.is_relative_to(root) else ()
    return next(filter(None, map(split_named, folders)), None)


def is_image_list(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and (split_named(path.stem) is not None or "ImageSets" in path.parts)


def _tails(written: str) -> list[Path]:
    """A path without its drive, and then without more and more of its first folders."""
    parts = [part for part in PureWindowsPath(written).parts if part != ".." and not PureWindowsPath(part).anchor]
    return [Path(*parts[start:]) for start in range(len(parts))]


def _options(entry: str, description: Description) -> list[Path]:
    """Where an entry may be. Those of moved sets, and Roboflow's `../train`, are right only in their tail."""
    folder, root = description.file.parent, str(description.settings.get("path", ""))
    options = [folder / tail for tail in _tails(entry)]
    options.insert(int(entry.startswith("..")), folder / root.replace("\\", "/") / entry.replace("\\", "/"))
    # The set's own folder may have moved along, and lie beside the file or beside the file's folder.
    homes = [base / tail for base in (folder, folder.parent) for tail in _tails(root)]
    return options + [home / tail for home in homes for tail in _tails(entry)[:1]]


def _locate(entry: str, description: Description) -> Path | None:
    spellings = dict.fromkeys([entry, *(_VALIDATION.sub(name, entry) for name in ("val", "valid", "validation"))])
    options = (option for spelling in spellings for option in _options(spelling, description))
    # Unlike Path.exists, this says no to a name that is too long.
    return next((Path(os.path.normpath(option)) for option in filter(os.path.exists, options)), None)


@dataclass(frozen=True)
class DescribedSplits:
    """What YAML files give for each split."""

    places: list[tuple[str, Path]]
    """The folders and list files that are there."""
    missing: list[tuple[str, str]]
    """The entries that are not."""

    def lacks(self, split: str) -> bool:
        return any(name == split for name, _ in self.missing)


def described_splits(descriptions: Sequence[Description]) -> DescribedSplits:
    found = DescribedSplits([], [])
    for description in descriptions:
        for key, entries in description.settings.items():
            if not (entries and (split := split_named(key))):
                continue
            for entry in entries if isinstance(entries, list) else [entries]:
                if place := _locate(str(entry), description):
                    found.places.append((split, place))
                elif split != "test":  # Roboflow names one whether or not it has any.
                    found.missing.append((split, f"{description.file}, {key}: {entry}"))
    return found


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
