"""Limits on input, above what users bring, so that a mistake is refused before it fills the memory."""

from pathlib import Path

from stereo.support.errors import InputError
from stereo.support.files import PathLike

MAX_CAMERAS = 64


def check_camera_count(count: int, holder: str = "A rig") -> None:
    if not 1 <= count <= MAX_CAMERAS:
        raise InputError(f"{holder} must have 1 to {MAX_CAMERAS} cameras, not {count}.")


def check_file_size(path: PathLike, max_mb: int, kind: str) -> None:
    """Refuse a file that is too large to be `kind`, such as "a rules file"."""
    if Path(path).stat().st_size > max_mb * 2**20:
        raise InputError(f"{path} is larger than {max_mb} MB, the limit for {kind}. Check that it is the right file.")
