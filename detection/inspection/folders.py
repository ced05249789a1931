"""Recordings on disk: finding them in an archive, naming them, and noticing when they change."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from detection.findings import stable_id, storable
from stereo.capture.layouts import VIDEO_SUFFIXES, find_layout, layout_from_patterns
from stereo.capture.naming import natural_order
from stereo.formats.images import is_image_file
from stereo.support.errors import InputError
from stereo.support.files import PathLike

POSES_FILE = "poses.json"
PROGRESS_FOLDER = "progress"
MAX_NESTING = 4


def find_recordings(
    folder: PathLike, names: Collection[str], *, split: str | None = None, cameras: Mapping[str, str] | None = None
) -> list[Path]:
    """List the recordings of the named cameras in an archive, or give the folder alone if it isn't one.

    A folder that lies beside recordings but can't be read as one is listed too, so that it is reported.
    """

    def is_recording(path: Path) -> bool:
        try:
            layout = layout_from_patterns(path, cameras) if cameras else find_layout(path, one_camera=bool(split))
        except (InputError, OSError):
            return False
        return bool(split) or len(set(names) & set(layout.names)) > 1

    def search(path: Path, nesting: int) -> list[Path]:
        if (path / "recording.json").is_file():
            return [path]
        if not (nesting and path.is_dir() and os.access(path, os.R_OK)):
            return []
        entries = sorted(filter(_is_shown, path.iterdir()), key=lambda entry: natural_order(entry.name))
        inner = {entry: search(entry, nesting - 1) for entry in entries if entry.is_dir()}
        if not any(inner.values()):
            return [path] if is_recording(path) else []
        # 01/left.png, 02/left.png... are the views of one recording.
        if all(entry.name.isdecimal() for entry in inner) and not split and is_recording(path):
            return [path]
        if any(entry.name in names or _is_input(entry) for entry in entries) and is_recording(path):
            return [path, *(recording for found in inner.values() for recording in found)]
        return [recording for entry, found in inner.items() for recording in found or [entry]]

    found = search(Path(folder), MAX_NESTING)
    return found or [Path(folder)]


def _is_shown(entry: Path) -> bool:
    is_output = any(os.path.exists(entry / name) for name in ("findings.json", PROGRESS_FOLDER))  # noqa: PTH110
    return not (entry.name.startswith((".", "__", "@", "$")) or is_output)


def _is_input(file: Path) -> bool:
    return is_image_file(file) or file.suffix.lower() in VIDEO_SUFFIXES or file.name == POSES_FILE


def name_recordings(recordings: Sequence[PathLike]) -> dict[str, Path]:
    """Name each recording by its folder, or by as much of its path as tells it from the others."""
    folders = list(dict.fromkeys(Path(os.path.abspath(folder)) for folder in recordings))  # noqa: PTH100
    for depth in range(1, max(len(folder.parts) for folder in folders) + 1):
        named = {storable(Path(*folder.parts[-depth:]).as_posix()): folder for folder in folders}
        if len(named) == len(folders):
            return named
    raise InputError("Two recordings have names that differ only in unreadable characters. Rename one.")


def files_signature(path: Path) -> str:
    """Changes when any image, video or pose file at or below a path does."""
    linked = [entry for entry in path.glob("*") if entry.is_symlink()]
    files = {file for top in (path, *linked) for file in (top, *top.rglob("*")) if _is_input(file) and file.is_file()}
    states = ((file.relative_to(path).as_posix(), file.stat()) for file in sorted(files))
    return stable_id(*((name, state.st_size, state.st_mtime_ns) for name, state in states))
