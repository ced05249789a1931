"""Kalibr's camera chains, and the EuRoC data set's sensor files, which describe a camera in the same terms."""

from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from stereo.formats.foreign.documents import (
    Document,
    Documents,
    Given,
    as_yaml,
    numbers,
    only,
    pinhole_matrix,
    refuse_skew,
    size,
    word,
)
from stereo.geometry import Camera, Pose, Rig
from stereo.support.errors import InputError
from stereo.support.files import write_file

_LENSES = {"radtan": "brown", "radial-tangential": "brown", "none": "brown", "equidistant": "fisheye"}


def recognises_chain(document: Document) -> bool:
    return isinstance(document.get("cam0"), dict)


def recognises_sensor(document: Document) -> bool:
    return "T_BS" in document and "intrinsics" in document


def read_chain(documents: Documents, given: Given) -> Rig:
    document = only(documents)
    keys = list(takewhile(lambda key: isinstance(document.get(key), dict), (f"cam{index}" for index in count())))
    entries = [document[key] for key in keys]
    if len(entries) > 1 and all("T_cn_cnm1" not in entry for entry in entries):
        if "T_imu_cam" in entries[0]:
            poses = [_pose(entry, "T_imu_cam").inverse() for entry in entries]
        else:
            poses = [_pose(entry, "T_cam_imu") for entry in entries]
    else:
        poses = [Pose.identity()]
        for entry in entries[1:]:
            poses.append(_pose(entry, "T_cn_cnm1") @ poses[-1])
    names = [word(entry, "name", key) for key, entry in zip(keys, entries, strict=True)]
    if len(set(names)) < len(names):
        raise InputError("two cameras have the same name")
    return Rig({name: _camera(entry, pose) for name, entry, pose in zip(names, entries, poses, strict=True)})


def read_sensors(documents: Documents, given: Given) -> Rig:
    sensors = enumerate(documents[path] for path in sorted(documents, key=lambda path: path.parent.name))
    return Rig({f"cam{index}": _camera(sensor, _pose(sensor, "T_BS").inverse()) for index, sensor in sensors})


def _pose(entry: Document, key: str) -> Pose:
    return Pose.from_matrix(numbers(entry, key, 16).reshape(4, 4))


def _camera(entry: Document, pose: Pose) -> Camera:
    projection, model = word(entry, "camera_model"), word(entry, "distortion_model")
    if projection != "pinhole" or model not in _LENSES:
        raise InputError(
            f"the lens model {projection!r} with {model!r} is not supported, only pinhole with radtan or equidistant"
        )
    key = "distortion_coefficients" if "distortion_coefficients" in entry else "distortion_coeffs"
    distortion = np.zeros(0) if model == "none" else numbers(entry, key)
    matrix = pinhole_matrix(*numbers(entry, "intrinsics", 4))
    return Camera(size(entry, "resolution"), matrix, _LENSES[model], distortion, pose)


def _overlap(camera: Camera, other: Camera) -> bool:
    """Whether they see some point in common, from a few baselines away to the horizon."""
    pixels = np.stack(np.meshgrid(*(np.linspace(0, side - 1, 9) for side in camera.image_size)), axis=-1)
    other_from_camera = other.camera_from_rig @ camera.camera_from_rig.inverse()
    distances_m = np.geomspace(1, 1000, 10) * np.linalg.norm(other_from_camera.translation)
    points = np.multiply.outer(distances_m, camera.unproject(pixels))
    return bool(other.sees(other.project(other_from_camera.apply(points))).any())


def write(rig: Rig, path: Path, *, overwrite: bool) -> None:
    chain: dict[str, dict[str, Any]] = {}
    for index, (name, camera) in enumerate(rig.items()):
        refuse_skew(name, camera, "Kalibr")
        if camera.distortion[4:].any():
            raise InputError(
                f"Kalibr has no lens model with the terms from k3 on, which camera {name!r} uses. "
                "Calibrate with `--lens brown --fix k3`, or with `--lens fisheye`."
            )
        chain[f"cam{index}"] = entry = {
            "name": name,
            "cam_overlaps": [at for at, other in enumerate(rig.values()) if at != index and _overlap(camera, other)],
            "camera_model": "pinhole",
            "intrinsics": camera.intrinsics[:4].tolist(),
            "distortion_model": "equidistant" if camera.lens == "fisheye" else "radtan",
            "distortion_coeffs": camera.distortion[:4].tolist(),
            "resolution": list(camera.image_size),
            "rostopic": f"/{name}/image_raw",
        }
        if index:
            previous = rig[rig.names[index - 1]]
            entry["T_cn_cnm1"] = (camera.camera_from_rig @ previous.camera_from_rig.inverse()).matrix.tolist()
    write_file(path, as_yaml(chain), overwrite=overwrite)
