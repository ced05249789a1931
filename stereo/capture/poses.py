"""Where the rig was for each frame set, as a user or `stereo scan` supplies it."""

import logging
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from stereo.capture.frames import FrameSet
from stereo.geometry import Pose
from stereo.support.errors import InputError, first_fault
from stereo.support.files import PathLike
from stereo.support.limits import check_file_size

log = logging.getLogger(__name__)

POSES_FILE = "poses.json"
MAX_POSES_MB = 256
_FORM = '{"version": 1, "asset_from_rig": {"KEY": 4x4 matrix}}'


def load_poses(path: PathLike) -> dict[str, Pose]:
    """Read `{"version": 1, "asset_from_rig": {FRAME_KEY: 4x4 matrix, in metres}}`."""
    # Here, so that plain folders don't wait for pydantic to load.
    from pydantic import ValidationError

    from stereo.capture.manifest import PoseFile

    try:
        matrices = PoseFile.model_validate_json(_text_of(Path(path))).asset_from_rig
        return {key: Pose.from_matrix(matrix) for key, matrix in matrices.items()}
    except ValidationError as error:
        raise InputError(f"{path} is not a pose file: {first_fault(error)}. Write {_FORM}.") from error


def _text_of(path: Path) -> str:
    check_file_size(path, MAX_POSES_MB, "a file of poses")
    content = path.read_bytes()
    return content.decode("utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig", "replace")


def stored_poses(folder: Path) -> dict[str, Pose]:
    """The poses that lie in a recording's folder, if any."""
    path = folder / POSES_FILE
    if not path.is_file():
        return {}
    if "asset_from_rig" not in _text_of(path):
        log.warning("%s is another program's, and gives no poses. To use them, write %s.", path, _FORM)
        return {}
    return load_poses(path)


def check_keys(poses: Mapping[str, Pose], keys: Collection[str], source: str) -> None:
    """Refuse poses that belong to none of a source's frame sets."""
    if poses and keys and poses.keys().isdisjoint(keys):
        raise InputError(
            f"No pose is given for any frame of {source}. Poses go by keys such as {next(iter(keys))!r}, "
            f"not {next(iter(poses))!r}."
        )


def posed(sets: Iterator[FrameSet], poses: Mapping[str, Pose], source: str) -> Iterator[FrameSet]:
    """Give each set its pose. If none had one, raise at the end."""
    telling: list[str] = []
    for frames in sets:
        if not telling or frames.key in poses:
            telling = [frames.key]
        yield frames.replace(asset_from_rig=poses.get(frames.key))
    check_keys(poses, telling, source)
