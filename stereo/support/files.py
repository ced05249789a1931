"""Output that appears whole or not at all, and never replaces a user's work unasked."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stereo.support.errors import InputError

PathLike = str | os.PathLike[str]


def refuse_existing(path: PathLike, *, overwrite: bool = False) -> None:
    """Raise if `path` holds anything. Call this before long work, so that the refusal comes first."""
    path = Path(path)
    if not overwrite and path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(
            f"{path} already exists. Choose another path, or replace it with --overwrite (overwrite=True in Python)."
        )


def _draft_beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{uuid.uuid4().hex[:12]}.partial{path.suffix}")


@contextmanager
def atomic_file(path: PathLike, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a hidden path with the same suffix, which becomes `path` if the block succeeds."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    refuse_existing(path, overwrite=overwrite)
    draft = _draft_beside(path)
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_file(path: PathLike, content: str | bytes, *, overwrite: bool = False) -> None:
    """Write bytes, or text as UTF-8, atomically."""
    with atomic_file(path, overwrite=overwrite) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def atomic_folder(path: PathLike, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a hidden folder whose files move to `path` if the block succeeds.

    With `overwrite`, files of the same names are replaced, and everything else in `path` stays.
    """
    path = Path(path).resolve()
    if path.is_file():
        raise InputError(f"{path} is a file. Give the name of a folder to write into.")
    refuse_existing(path, overwrite=overwrite)
    draft = _draft_beside(path / "draft" if path.exists() else path)
    draft.mkdir()
    try:
        yield draft
        if not path.exists():
            draft.rename(path)
            return
        for written in [entry for entry in draft.rglob("*") if entry.is_file()]:
            target = path / written.relative_to(draft)
            target.parent.mkdir(parents=True, exist_ok=True)
            written.replace(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
