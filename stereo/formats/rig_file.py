"""Rigsight's own rig file: versioned JSON."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from stereo.geometry import Camera, Pose, Readout, Rig, ScaleCheck
from stereo.support.errors import InputError, first_fault
from stereo.support.files import PathLike, write_file
from stereo.support.limits import check_file_size

FORMAT = "rigsight-rig"
VERSION = 1
MAX_FILE_MB = 32

_Vector = tuple[float, float, float]
_Matrix = tuple[_Vector, _Vector, _Vector]


class _Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _StoredPose(_Stored):
    rotation: _Matrix
    translation_m: _Vector


class _StoredCamera(_Stored):
    name: str
    serial: str | None = None
    readout: Readout | None = None
    image_size: tuple[int, int]
    matrix: _Matrix
    lens: str
    distortion: list[float]
    camera_from_rig: _StoredPose


class _StoredRig(_Stored):
    format: Literal["rigsight-rig"]
    version: Literal[1]
    cameras: list[_StoredCamera] = Field(min_length=1)
    scale_check: ScaleCheck | None = None
    covariance: list[list[float]] | None = None


def read_text(path: Path) -> str:
    """Read a calibration file, and refuse quickly what is too large to be one."""
    check_file_size(path, MAX_FILE_MB, "a calibration")
    with blaming(path, "Save it as UTF-8."):
        return path.read_text(encoding="utf-8-sig")


@contextmanager
def blaming(path: PathLike, remedy: str = "") -> Iterator[None]:
    """Turn whatever is wrong with a file's content into one error that names the file."""
    try:
        yield
    except ValidationError as error:
        raise InputError(f"Can't use {path}: {first_fault(error)}. {remedy}".strip()) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"Can't use {path}: {str(error).rstrip('.')}. {remedy}".strip()) from error


def read_rig(path: PathLike) -> Rig:
    remedy = "Give a rig file that `stereo calibrate` wrote; `stereo convert` makes one from another tool's files."
    text = read_text(Path(path))
    with blaming(path, remedy):
        content = json.loads(text)
        version = content.get("version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise InputError(
            f"{path} is a version {version} rig file, and this Rigsight reads {VERSION}. Upgrade Rigsight."
        )
    with blaming(path, remedy):
        stored = _StoredRig.model_validate(content)
        cameras = {camera.name: _restore(camera) for camera in stored.cameras}
        if len(cameras) < len(stored.cameras):
            raise InputError("two cameras have the same name")
        return Rig(cameras, None if stored.covariance is None else np.array(stored.covariance), stored.scale_check)


def write_rig(rig: Rig, path: PathLike, *, overwrite: bool = False) -> None:
    content = {
        "format": FORMAT,
        "version": VERSION,
        "cameras": [_describe(name, camera) for name, camera in rig.items()],
        "scale_check": rig.scale_check,
        "covariance": None if rig.covariance is None else rig.covariance.tolist(),
    }
    text = _StoredRig.model_validate(content).model_dump_json(indent=2)
    one_line_rows = re.sub(r"\[\n[-+.,e\d\s]+\]", lambda row: json.dumps(json.loads(row[0])), text)
    write_file(path, one_line_rows + "\n", overwrite=overwrite)


def _restore(stored: _StoredCamera) -> Camera:
    pose = Pose(np.array(stored.camera_from_rig.rotation), np.array(stored.camera_from_rig.translation_m))
    matrix, distortion = np.array(stored.matrix), np.array(stored.distortion)
    return Camera(stored.image_size, matrix, stored.lens, distortion, pose, stored.serial, stored.readout)


def _describe(name: str, camera: Camera) -> dict[str, Any]:
    pose = camera.camera_from_rig
    return {
        "name": name,
        "serial": camera.serial,
        "readout": camera.readout,
        "image_size": camera.image_size,
        "matrix": camera.matrix.tolist(),
        "lens": camera.lens,
        "distortion": camera.distortion.tolist(),
        "camera_from_rig": {"rotation": pose.rotation.tolist(), "translation_m": pose.translation.tolist()},
    }
