"""ROS's camera_info files, one a camera. A pair's geometry lies in its rectification and projection matrices."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from stereo.formats.foreign.documents import (
    Document,
    Documents,
    Given,
    as_yaml,
    number,
    numbers,
    refuse_skew,
    section,
    width_and_height,
    word,
)
from stereo.geometry import Camera, Pose, Rig
from stereo.geometry.arrays import Floats
from stereo.geometry.rotations import nearest_rotation
from stereo.support.errors import InputError
from stereo.support.files import atomic_folder

_MODELS = {"brown": "plumb_bob", "rational": "rational_polynomial", "fisheye": "equidistant"}
_FILE_KEYS = {
    "width": "image_width",
    "height": "image_height",
    "k": "camera_matrix",
    "d": "distortion_coefficients",
    "r": "rectification_matrix",
    "p": "projection_matrix",
}


def recognises(document: Document) -> bool:
    return {"projection_matrix", "camera_matrix"} <= _as_file(document).keys()


def _as_file(document: Document) -> Document:
    """Rename the fields of a message, as a topic prints it, to those of a file."""
    if "distortion_model" not in document or "camera_matrix" in document:
        return document
    return {_FILE_KEYS.get(key.lower(), key): value for key, value in document.items()}


def read(documents: Documents, given: Given) -> Rig:
    cameras = {path: _camera(_as_file(document)) for path, document in documents.items()}
    order = sorted(cameras, key=lambda path: bool(cameras[path].camera_from_rig.translation.any()))
    if len(order) > 2 or (len(order) == 2 and Rig({str(path): cameras[path] for path in order}).baseline_m() < 1e-6):
        raise InputError("they are not one stereo calibration, which is two files with a baseline in the second")
    names = [word(documents[path], "camera_name") or path.stem for path in order]
    if len(order) == 2 and (names != [path.stem for path in order] or names[0] == names[1]):
        names = ["left", "right"]
    return Rig({name: cameras[path] for name, path in zip(names, order, strict=True)})


def _camera(document: Document) -> Camera:
    model = word(document, "distortion_model", "plumb_bob")
    lens = next((lens for lens in _MODELS if _MODELS[lens] == model), None)
    if lens is None:
        raise InputError(f"the {model!r} lens model is not supported, only {', '.join(_MODELS.values())}")
    region = section(document, "roi", {})
    if (number(region, "width", 0), number(region, "height", 0)) not in ((0, 0), width_and_height(document)):
        raise InputError("its 'roi' is only a part of the calibrated image. Calibrate at the size of the images")
    if binned := [key for key in ("binning_x", "binning_y") if number(document, key, 0) > 1]:
        raise InputError(f"its {binned[0]!r} shrinks the calibrated image. Calibrate at the size of the images")
    projection = numbers(document, "projection_matrix", 12).reshape(3, 4)
    shifted_from_shared = Pose(np.eye(3), np.linalg.inv(projection[:, :3]) @ projection[:, 3])
    shifted_from_camera = Pose(numbers(document, "rectification_matrix", 9).reshape(3, 3), np.zeros(3))
    return Camera(
        width_and_height(document),
        numbers(document, "camera_matrix", 9).reshape(3, 3),
        lens,
        numbers(document, "distortion_coefficients"),
        shifted_from_camera.inverse() @ shifted_from_shared,
    )


def write(rig: Rig, folder: Path, *, overwrite: bool) -> None:
    if len(rig) > 2:
        raise InputError(f"ROS's files describe one camera or a pair, not {len(rig)}. Write Kalibr's or OpenCV's.")
    shared_from_rig = _shared_orientation(rig)
    matrix = _shared_matrix(rig, shared_from_rig)
    with atomic_folder(folder, overwrite=overwrite) as draft:
        for name, camera in rig.items():
            refuse_skew(name, camera, "ROS")
            if not re.fullmatch(r"\w+", name, re.ASCII):
                raise InputError(f"ROS names a camera with letters, digits and _ only. Rename {name!r} with --name.")
            # Rounding leaves an exact zero off the baseline, which is how ROS tells the pair's direction.
            shift = np.round(-shared_from_rig @ camera.position_in_rig_m, 15) + 0.0
            content = {
                "image_width": camera.image_size[0],
                "image_height": camera.image_size[1],
                "camera_name": name,
                "camera_matrix": _matrix(camera.matrix),
                "distortion_model": _MODELS[camera.lens],
                "distortion_coefficients": _matrix(camera.distortion[None]),
                "rectification_matrix": _matrix(shared_from_rig @ camera.camera_from_rig.rotation.T),
                "projection_matrix": _matrix(matrix @ np.column_stack([np.eye(3), shift])),
            }
            (draft / f"{name}.yaml").write_text(as_yaml(content), encoding="utf-8")


def _shared_orientation(rig: Rig) -> Floats:
    """Turn the first camera as little as puts the baseline along its x or y axis, facing where both cameras face."""
    baseline = rig[rig.names[-1]].position_in_rig_m
    if not baseline.any():
        return np.eye(3)
    along = int(abs(baseline[1]) > abs(baseline[0]))
    axes = np.zeros((3, 3))
    axes[along] = baseline / np.copysign(np.linalg.norm(baseline), baseline[along])
    forward = sum(camera.camera_from_rig.rotation[2] for camera in rig.values())
    axes[2] = forward - axes[along] * (axes[along] @ forward)
    return nearest_rotation(axes)


def _shared_matrix(rig: Rig, shared_from_rig: Floats) -> Floats:
    """Keep the first camera's scale, and centre the image between the cameras' axes."""
    first = rig[rig.names[0]]
    if len(rig) == 1:
        return first.matrix
    focal = first.matrix[1, 1]
    cx, cy = (np.array(first.image_size) - 1) / 2
    forward = shared_from_rig @ sum(camera.camera_from_rig.rotation[2] for camera in rig.values())
    x, y = focal * forward[:2] / forward[2]
    return np.array([[focal, 0, cx - x], [0, focal, cy - y], [0, 0, 1]])


def _matrix(values: Floats) -> dict[str, Any]:
    return {"rows": values.shape[0], "cols": values.shape[1], "data": values.ravel().tolist()}
