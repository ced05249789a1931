"""One writer for each output, and no remains of a writer that was killed.

A claim is a hidden work folder that holds a lock and the output's drafts. The system frees the lock when its process
ends, however it ends, so whoever takes it next knows that the drafts are abandoned.
"""

import itertools
import shutil
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from stereo.support.errors import InputError

WORK_SUFFIX = ".rigsight-partial"
# Of a file's name. At four bytes each, its work folder's name still fits the usual 255.
_NAMING_CHARACTERS = 56
_LOCK, _FINISHED = "lock", "finished"

FileId = tuple[int, int]


@dataclass(eq=False)
class Claim:
    """This process's sole right to write a file, or anything within a folder."""

    output: Path
    work: Path
    thread: int = field(default_factory=threading.get_ident)
    inputs: dict[FileId, Path] = field(default_factory=dict)
    """What may not be replaced, with the input that it is or holds."""
    _publishing: threading.Lock = field(default_factory=threading.Lock)

    def draft(self, suffix: str = "") -> Path:
        return self.work / f"{uuid.uuid4().hex[:12]}{suffix}"

    def publish(self, draft: Path, folder: Path) -> None:
        """Move a draft folder's files into `folder`. If this process dies meanwhile, the next claim moves the rest."""
        finished = self.work / _FINISHED / folder.relative_to(self.output)
        with self._publishing:
            finished.parent.mkdir(parents=True, exist_ok=True)
            draft.rename(finished)
            _move_finished(self.work)


_held: dict[Path, Claim] = {}


@contextmanager
def claimed(output: Path, *, is_folder: bool) -> Iterator[Claim]:
    """Claim a resolved path, unless this thread has claimed it or this process a folder around it."""
    own = _held.get(output)
    if own is not None and own.thread == threading.get_ident():
        yield own
        return
    if around := next((claim for folder in output.parents if (claim := _held.get(folder))), None):
        yield around
        return

    work = output / WORK_SUFFIX if is_folder else output.with_name(f".{output.name[-_NAMING_CHARACTERS:]}{WORK_SUFFIX}")
    new_folders = list(itertools.takewhile(lambda folder: not folder.exists(), work.parents))
    try:
        with _locked(work) as is_free:
            if not is_free:
                raise InputError(f"Another command is writing {output}. Wait until it ends, or choose another path.")
            _held[output] = Claim(output, work)
            try:
                yield _held[output]
            finally:
                del _held[output]
    finally:
        with suppress(OSError):  # It holds the output.
            for folder in new_folders:
                folder.rmdir()


def clear_abandoned(folder: Path) -> None:
    """Remove what killed commands left of the files that they were writing into `folder`."""
    for work in folder.glob(f".?*{WORK_SUFFIX}"):
        with suppress(OSError), _locked(work):  # It may be another user's.
            pass


@contextmanager
def _locked(work: Path) -> Iterator[bool]:
    """Yield whether the lock was free. If so, the work folder is empty at the start and gone at the end."""
    import filelock  # Here, so that a program that writes nothing doesn't wait for it.

    work.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(work / _LOCK, blocking=False, thread_local=False)
    with suppress(filelock.Timeout):
        lock.acquire()
    if not lock.is_locked:
        yield False
        return
    try:
        _empty(work)
        try:
            yield True
        finally:
            _empty(work)
    finally:
        # Unlinked while held, so that nobody locks a file that is about to go. Windows refuses, and unlinks on release.
        with suppress(OSError):
            (work / _LOCK).unlink()
        lock.release()
        with suppress(OSError):  # The next writer is already in it.
            work.rmdir()


def _empty(work: Path) -> None:
    if (work / _FINISHED).exists():
        _move_finished(work)
    for entry in list(work.iterdir()):
        if entry.is_dir():
            shutil.rmtree(entry, ignore_errors=True)
        elif entry.name != _LOCK:
            entry.unlink()


def _move_finished(work: Path) -> None:
    try:
        _merge(work / _FINISHED, work.parent)
    except OSError:
        shutil.rmtree(work / _FINISHED, ignore_errors=True)
        raise


def _merge(source: Path, target: Path) -> None:
    for entry in list(source.iterdir()):
        if entry.is_dir() and (target / entry.name).is_dir():
            _merge(entry, target / entry.name)
        else:
            entry.replace(target / entry.name)
    source.rmdir()
