"""Kalibr's camera chains, and the EuRoC data set's sensor files, which describe a camera in the same terms."""

from collections.abc import Mapping
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from stereo.formats.foreign.documents import Document, as_yaml, numbers, refuse_skew, word
from stereo.geometry import Camera, Pose, Rig
from stereo.support.errors import InputError
from stereo.support.files import write_file

_LENSES = {"radtan": "brown", "radial-tangential": "brown", "none": "brown", "equidistant": "fisheye"}


def recognises_chain(document: Document) -> bool:
    return isinstance(document.get("cam0"), dict)


def recognises_sensor(document: Document) -> bool:
    return "T_BS" in document and "intrinsics" in document


def read_chain(document: Document) -> Rig:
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


def read_sensors(documents: Mapping[Path, Document]) -> Rig:
    sensors = enumerate(documents.values())
    return Rig({f"cam{index}": _camera(sensor, _pose(sensor, "T_BS").inverse()) for index, sensor in sensors})


def _pose(entry: Document, key: str) -> Pose:
    return Pose.from_matrix(numbers(entry, key, 16).reshape(4, 4))


def _camera(entry: Document, pose: Pose) -> Camera:
    projection, model = word(entry, "camera_model"), word(entry, "distortion_model")
    if projection != "pinhole" or model not in _LENSES:
        raise InputError(
            f"the lens model {projection!r} with {model!r} is not supported, only pinhole with radtan or equidistant"
        )
    fx, fy, cx, cy = numbers(entry, "intrinsics", 4)
    key = "distortion_coefficients" if "distortion_coefficients" in entry else "distortion_coeffs"
    distortion = np.zeros(0) if model == "none" else numbers(entry, key)
    matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    return Camera(tuple(numbers(entry, "resolution", 2).tolist()), matrix, _LENSES[model], distortion, pose)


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
