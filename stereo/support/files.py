"""Output that appears whole or not at all, has one writer, and never replaces an input or, unasked, a user's work."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from stereo.support.claims import Claim, FileId, claimed, clear_abandoned
from stereo.support.errors import InputError

PathLike = str | os.PathLike[str]
Inputs = Iterable[PathLike | None]
"""The files and folders that a job reads. None stands for one that wasn't given."""


def is_taken(path: PathLike) -> bool:
    """Whether `path` is a file, or a folder that shows anything. No output has a hidden name, so those are safe."""
    path = Path(path)
    return any(not entry.name.startswith(".") for entry in path.iterdir()) if path.is_dir() else path.exists()


def refuse_existing(path: PathLike, *, overwrite: bool = False) -> None:
    """Raise if `path` holds anything, unless it may be replaced."""
    if not overwrite and is_taken(path):
        raise InputError(
            f"{path} already exists. Choose another path, or replace it with --overwrite (overwrite=True in Python)."
        )


def refuse_inputs(output: PathLike, inputs: Inputs) -> None:
    """Raise if `output` is one of `inputs`, or a folder around one, by whatever name or link."""
    _refuse_among(Path(output), _identify(inputs))


@contextmanager
def claim_folder(path: PathLike, *, overwrite: bool = False, inputs: Inputs = ()) -> Iterator[None]:
    """Keep other commands from writing the folder `path` during the block. Enter it before long work.

    It refuses a folder that another command is writing, one that is or holds any of `inputs`, and without `overwrite`
    one that is taken. It clears what a killed command left there. One thread's claims may nest.
    """
    with _claim(Path(path), overwrite, inputs, is_folder=True):
        clear_abandoned(Path(path))
        yield


@contextmanager
def claim_file(path: PathLike, *, overwrite: bool = False, inputs: Inputs = ()) -> Iterator[None]:
    """As `claim_folder`, for one file."""
    with _claim(Path(path), overwrite, inputs, is_folder=False):
        clear_abandoned(Path(path).parent)
        yield


@contextmanager
def atomic_file(path: PathLike, *, overwrite: bool = False, inputs: Inputs = ()) -> Iterator[Path]:
    """Claim `path`, and yield a hidden path with the same suffix, which becomes `path` if the block succeeds."""
    path = Path(path)
    with _claim(path, overwrite, inputs, is_folder=False) as claim:
        draft = claim.draft(path.suffix)
        try:
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_file(path: PathLike, content: str | bytes, *, overwrite: bool = False) -> None:
    """Write bytes, or text as UTF-8, atomically."""
    with atomic_file(path, overwrite=overwrite) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def atomic_folder(path: PathLike, *, overwrite: bool = False, inputs: Inputs = ()) -> Iterator[Path]:
    """Claim `path`, and yield a hidden folder whose files move to `path` if the block succeeds.

    With `overwrite`, files of the same names are replaced, and everything else in `path` stays.
    """
    path = Path(path)
    with _claim(path, overwrite, inputs, is_folder=True) as claim:
        draft = claim.draft()
        draft.mkdir()
        try:
            yield draft
            for written in draft.rglob("*") if claim.inputs and overwrite else ():
                if written.is_file():  # A link within `path` may lead to the input.
                    _refuse_among(path / written.relative_to(draft), claim.inputs)
            claim.publish(draft, path.resolve())
        finally:
            shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def _claim(path: Path, overwrite: bool, inputs: Inputs, *, is_folder: bool) -> Iterator[Claim]:
    if is_folder and path.is_file():
        raise InputError(f"{path} is a file. Give the name of a folder to write into.")
    if not is_folder and path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    read = _identify(inputs) if path.exists() else {}
    _refuse_among(path, read)
    # A link to a file is replaced, not followed.
    with claimed(path.resolve() if is_folder else path.parent.resolve() / path.name, is_folder=is_folder) as claim:
        claim.inputs |= read
        if not is_folder:
            _refuse_among(path, claim.inputs)
        refuse_existing(path, overwrite=overwrite)
        yield claim


def _identify(inputs: Inputs) -> dict[FileId, Path]:
    """Each input, and each folder around it or around a link to it, by the numbers that all of its names share."""
    found: dict[FileId, Path] = {}
    for given in map(Path, filter(None, inputs)):
        if (own := _file_id(given)) is None:
            continue
        found[own] = given
        for folder in [given.parent, given.resolve().parent] if given.is_symlink() else [given.resolve().parent]:
            if _file_id(folder) not in found:
                around = map(_file_id, [folder, *folder.resolve().parents])
                found |= {each: given for each in around if each and each not in found}
    return found


def _file_id(path: Path) -> FileId | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _refuse_among(output: Path, inputs: Mapping[FileId, Path]) -> None:
    if inputs and (own := _file_id(output)) and own in inputs:
        relation = "is" if _file_id(inputs[own]) == own else "holds"
        raise InputError(
            f"The output {output} {relation} the input {inputs[own]}, which is never replaced. Choose another path."
        )
