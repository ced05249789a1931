"""Where frame sets come from, and what there gave none."""

import hashlib
import logging
import os
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stereo.formats.media import Kind, kind_of, walk

log = logging.getLogger(__name__)

# What describes a source's images, and so changes its meaning.
_DESCRIPTIONS = {"poses.json", "recording.json", "sets.jsonl", "data.csv", "times.txt", "timestamps.txt"}
_NAMED_FOR_EACH_REASON = 3
_MAX_REASONS = 10


@dataclass(frozen=True)
class Origin:
    """Where frame sets come from.

    Attributes:
        name: A recording's folder or file name. None for cameras and arrays.
        folder: That folder or file, as an absolute path.
        signature: The same for as long as a recording's files are unchanged, and unique for any other source.
        files: Those that the source reads, which no output may replace. A frame set's origin leaves them out.
    """

    name: str | None = None
    folder: Path | None = None
    signature: str = field(default_factory=lambda: uuid.uuid4().hex)
    files: tuple[Path, ...] = field(default=(), repr=False, compare=False)


UNKNOWN_ORIGIN = Origin(signature="")


@dataclass(frozen=True)
class Unread:
    """A file that looks like input, of which some or all is in no whole frame set.

    Attributes:
        reason: The cause and the remedy, as sentences that follow the file's name.
        key: Its set, if that only lacks another camera, so that `with_incomplete` still yields it.
    """

    path: Path
    reason: str
    key: str | None = None

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


class Inventory:
    """Whatever at or below a path looks like a photo, a video or a recording, as it was at one moment."""

    def __init__(self, path: Path) -> None:
        self._root = path
        self._files = list(walk(path)) if path.is_dir() else [path]
        self.kinds = {file: kind for file in self._files if (kind := kind_of(file))}
        inputs = (file for file in self._files if file in self.kinds or file.name in _DESCRIPTIONS)
        depth = len(path.parts)
        states = (
            ("/".join(file.parts[depth:]) or ".", file.stat())
            for file in sorted(inputs, key=lambda file: file.parts)
            if file.exists()
        )
        summary = tuple((name, state.st_size, state.st_mtime_ns) for name, state in states)
        self._signature = hashlib.blake2b(repr(summary).encode(), digest_size=8).hexdigest()

    def origin(self, used: Iterable[Path] = ()) -> Origin:
        folder = Path(os.path.abspath(self._root))  # noqa: PTH100  A link keeps its own name.
        files = (*used, *(self._root / name for name in sorted(_DESCRIPTIONS) if (self._root / name).is_file()))
        return Origin(folder.name, folder, self._signature, files)

    def unread(self, used: Iterable[Path], reason: str) -> list[Unread]:
        """Name all but the `used` files. `reason` is for those that could have been read, and lie beside these."""
        taken = set(used)
        folders = {path.parent for path in taken}
        elsewhere = "Its folder is no camera's. Give that folder by itself, or move it away."
        return left_out(self._files, taken, lambda path: reason if path.parent in folders else elsewhere)


def left_out(files: Iterable[Path], used: Collection[Path], why: Callable[[Path], str]) -> list[Unread]:
    """Name the photos, videos, recordings and closed folders among `files` that are not `used`.

    Args:
        why: Gives the reason for a file that could have been read.
    """
    others = {path: kind_of(path) for path in files if path not in used}
    # A camera may save each photo twice, raw and as JPEG.
    twins = {path.with_suffix("") for path in used} if Kind.UNREADABLE in others.values() else set()
    found = []
    for path, kind in others.items():
        if kind is Kind.UNREADABLE:
            if path.with_suffix("") not in twins:
                found.append(Unread(path, "This format can't be read. Convert it to PNG, TIFF, JPEG or MP4."))
        elif kind is not None:
            found.append(Unread(path, why(path)))
        elif path.is_dir():
            found.append(Unread(path, "This folder can't be listed. Check its permissions."))
    return found


def more_pages(path: Path) -> Unread:
    return Unread(path, "It holds several images, and only the first is read. Save each as a file of its own.")


def warn_of(unread: Sequence[Unread]) -> None:
    """Log a few lines that count the files, and name the first for each reason."""
    if not unread:
        return
    by_reason = defaultdict(list)
    for one in unread:
        by_reason[one.reason].append(str(one.path))
    lines = [f"{len({one.path for one in unread})} file(s) were not read, or not whole:"]
    for reason, paths in list(by_reason.items())[:_MAX_REASONS]:
        more = len(paths) - _NAMED_FOR_EACH_REASON
        lines.append(f"  {', '.join(paths[:_NAMED_FOR_EACH_REASON])}{f' and {more} more' * (more > 0)}: {reason}")
    log.warning("%s", "\n".join(lines + ["  ..."] * (len(by_reason) > _MAX_REASONS)))
