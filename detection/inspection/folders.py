"""Recordings on disk: finding them in an archive, naming them, and noticing when they change."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from detection.findings import stable_id, storable
from detection.reporting.page import PICTURES_FOLDER
from stereo.capture.layouts import find_layout, layout_from_patterns, list_entries
from stereo.capture.origin import Inventory
from stereo.formats.media import Kind, kind_of
from stereo.support.claims import WORK_SUFFIX
from stereo.support.errors import InputError
from stereo.support.files import PathLike

PROGRESS_FOLDER = "progress"
MAX_NESTING = 32
"""A folder this far down is listed as one recording, which accounts for whatever lies below it."""


def find_recordings(
    folder: PathLike,
    names: Collection[str] | None,
    *,
    split: str | None = None,
    cameras: Mapping[str, str] | None = None,
) -> list[Path]:
    """List the recordings in an archive, or give the folder alone if it isn't one.

    A folder, photo or video that lies beside recordings but can't be read as one is listed too, so that it is reported.

    Args:
        names: The rig's cameras, or None for one camera.
    """
    one_device = names is None or bool(split)

    def files_read(path: Path) -> list[Path]:
        """Those that the folder gives as a recording of these cameras."""
        try:
            layout = layout_from_patterns(path, cameras) if cameras else find_layout(path, one_camera=one_device)
        except (InputError, OSError):
            return []
        return layout.files if one_device or len(set(names or ()) & set(layout.names)) > 1 else []

    def search(path: Path, above: frozenset[Path]) -> list[Path]:
        entries = _entries(path)
        if path / "recording.json" in entries or len(above) >= MAX_NESTING:
            return [path]
        above |= {path.resolve()}
        folders = [entry for entry in entries if _is_folder(entry) and Path(os.path.realpath(entry)) not in above]
        inner = {folder: search(folder, above) for folder in folders if not _holds_only_output(folder)}
        loose = {entry: kind for entry in entries if not _is_folder(entry) and (kind := kind_of(entry))}
        below = [file for file, kind in loose.items() if kind is Kind.BAG]
        below += [recording for found in inner.values() for recording in found]

        read = files_read(path) if loose or inner else []
        if not below:
            return [path] if read else []
        if read and not one_device and inner and all(folder.name.isdecimal() for folder in inner):
            return [path]  # 01/left.png, 02/left.png... are the views of one recording.
        if read and set(below).isdisjoint(parent for file in read for parent in (file, *file.parents)):
            return [path, *below]
        return [*loose, *(recording for folder, found in inner.items() for recording in found or [folder])]

    return search(Path(folder), frozenset()) or [Path(folder)]


def _entries(folder: Path) -> list[Path]:
    try:
        return list_entries(folder)
    except OSError:
        return []


def _is_folder(entry: Path) -> bool:
    """A link that leads nowhere may be to a share that is down."""
    return os.path.isdir(entry) or not os.path.exists(entry)  # noqa: PTH110, PTH112  These never raise.


def _holds_only_output(folder: Path) -> bool:
    """Whether a folder is a report or a part of one, with none of the user's photos in it."""
    has_report = any(os.path.lexists(folder / name) for name in ("findings.json", PROGRESS_FOLDER, WORK_SUFFIX))
    beside_report = folder.name in ("clouds", PICTURES_FOLDER) and os.path.lexists(folder.parent / "findings.json")
    may_be_ours = has_report or beside_report or folder.name == PROGRESS_FOLDER
    return may_be_ours and all(map(is_report_picture, Inventory(folder).kinds))


def is_report_picture(file: Path) -> bool:
    """Whether a file is one of those that a large report keeps beside its page, named after their content."""
    return file.match(f"{PICTURES_FOLDER}/{'[0-9a-f]' * 24}.jpg") and (file.parents[1] / "findings.json").exists()


def name_recordings(recordings: Sequence[PathLike]) -> dict[str, Path]:
    """Name each recording by its folder, or by as much of its path as tells it from the others."""
    folders = list(dict.fromkeys(Path(os.path.abspath(folder)) for folder in recordings))  # noqa: PTH100
    for depth in range(1, max(len(folder.parts) for folder in folders) + 1):
        named = {storable(Path(*folder.parts[-depth:]).as_posix()): folder for folder in folders}
        if len(named) == len(folders):
            return named
    # Names that differ only in bytes that aren't text.
    return {os.fsencode(folder).decode(errors="backslashreplace"): folder for folder in folders}


@dataclass(frozen=True)
class Snapshot:
    """A recording's files at one moment.

    Attributes:
        signature: Changes when any of them does.
        files: For each photo and video, a name that holds while it is unchanged.
    """

    folder: str
    signature: str
    files: frozenset[str]

    @classmethod
    def of(cls, folder: Path) -> "Snapshot":
        inventory = Inventory(folder)
        states = {file.relative_to(folder).as_posix(): file.stat() for file in inventory.kinds if file.exists()}
        files = frozenset(stable_id(name, state.st_size, state.st_mtime_ns) for name, state in states.items())
        return cls(storable(folder.resolve()), inventory.origin().signature, files)
