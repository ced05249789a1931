"""Our recording format: plain images, a manifest, and an index with one line for each finished set."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from stereo.capture.frames import FrameInfo
from stereo.geometry import Pose
from stereo.support.errors import InputError, first_fault

MANIFEST = "recording.json"
INDEX = "sets.jsonl"
VERSION = 1

# One part of a path on any system: no separator, and neither hidden nor a way up.
FileName = Annotated[str, Field(pattern=r'^[^\x00-\x1f<>:"/\\|?*.][^\x00-\x1f<>:"/\\|?*]*$', max_length=200)]


def _rigid(matrix: list[tuple[float, ...]]) -> list[tuple[float, ...]]:
    if matrix[3:] != [(0, 0, 0, 1)]:
        raise ValueError("each matrix needs four rows, of which the last is 0, 0, 0, 1")
    Pose.from_matrix(matrix)
    return matrix


PoseMatrix = Annotated[list[tuple[float, float, float, float]], AfterValidator(_rigid)]


class PoseFile(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    version: Literal[1]
    asset_from_rig: dict[str, PoseMatrix]


class Manifest(BaseModel):
    format: Literal["rigsight-recording"] = "rigsight-recording"
    version: int = VERSION
    cameras: Annotated[dict[FileName, dict[str, Any]], Field(min_length=1)]  # their settings, in rig order


class Entry(BaseModel):
    key: FileName
    skew_s: float | None = None
    clock: str | None = None
    pattern: bool = False
    dropped: int = 0  # sets lost since the recording began
    captured: AwareDatetime | None = None
    asset_from_rig: PoseMatrix | None = None
    cameras: dict[str, FrameInfo]


def image_path(folder: Path, camera: str, key: str, *, pattern: bool = False) -> Path:
    return folder / camera / ("pattern" if pattern else "") / f"{key}.png"


def _damaged(where: object, error: ValidationError) -> InputError:
    return InputError(
        f"{where} is damaged ({first_fault(error)}). Restore it, or move {MANIFEST} away to read the plain images."
    )


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        manifest = Manifest.model_validate_json(path.read_text("utf-8-sig", errors="replace"))
    except ValidationError as error:
        raise _damaged(path, error) from error
    if manifest.version != VERSION:
        raise InputError(f"{path} has version {manifest.version}, and this Rigsight reads {VERSION}. Update Rigsight.")
    return manifest


def read_index(folder: Path) -> Iterator[Entry]:
    """Yield the finished sets. A last line that a kill or a full disk cut short is not one."""
    with (folder / INDEX).open(encoding="utf-8-sig", errors="replace") as lines:
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    yield Entry.model_validate_json(line)
            except ValidationError as error:
                if line.endswith("\n"):
                    raise _damaged(f"Line {number} of {folder / INDEX}", error) from error
