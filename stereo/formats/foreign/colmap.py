"""COLMAP's text model: `cameras.txt`, and for several cameras `rigs.txt`."""

import numpy as np

from stereo.formats.foreign.documents import Document, Documents, Given, merged, numbers, pinhole_matrix
from stereo.geometry import Camera, Pose, Rig
from stereo.support.errors import InputError

# By model: the lens, how many focal lengths it has, and how many coefficients, which come in OpenCV's order.
_MODELS = {
    "SIMPLE_PINHOLE": ("brown", 1, 0),
    "PINHOLE": ("brown", 2, 0),
    "SIMPLE_RADIAL": ("brown", 1, 1),
    "RADIAL": ("brown", 1, 2),
    "OPENCV": ("brown", 2, 4),
    "FULL_OPENCV": ("rational", 2, 8),
    "SIMPLE_RADIAL_FISHEYE": ("fisheye", 1, 1),
    "RADIAL_FISHEYE": ("fisheye", 1, 2),
    "OPENCV_FISHEYE": ("fisheye", 2, 4),
}
_FIRST_PIXEL_CENTRE = 0.5
# A sensor's type, its id, whether it has a pose, and that pose's quaternion and translation.
_SENSOR_WORDS = 10


def recognises(document: Document) -> bool:
    return "colmap_cameras" in document or "colmap_rigs" in document


def read(documents: Documents, given: Given) -> Rig:
    model = merged(documents)
    rows = {row[0]: row[1:] for row in model.get("colmap_cameras", ())}
    rigs = [row for row in model.get("colmap_rigs", ()) if len(row) > 4]
    if len(rows) == 1:
        poses = dict.fromkeys(rows, Pose.identity())
    elif len(rigs) == 1:
        poses = _poses(rigs[0], given)
    else:
        raise InputError(f"it has {len(rows)} cameras. Give a cameras.txt of one, or also a rigs.txt with one rig")
    if absent := poses.keys() - rows.keys():
        raise InputError(f"cameras.txt has no camera {min(absent)}. Give both files of one model")
    return Rig({f"camera{each}": _camera(rows[each], pose) for each, pose in poses.items()})


def _poses(row: list[str], given: Given) -> dict[str, Pose]:
    from scipy.spatial.transform import Rotation

    poses = {row[3]: Pose.identity()}
    for start in range(4, len(row), _SENSOR_WORDS):
        sensor = row[start : start + _SENSOR_WORDS]
        if sensor[0] != "CAMERA" or sensor[2:3] != ["1"]:
            raise InputError("its rig has a sensor that is no camera, or has no pose")
        values = numbers({"pose": sensor[3:]}, "pose", 7)
        rotation = Rotation.from_quat(values[:4], scalar_first=True).as_matrix()
        poses[sensor[1]] = Pose(rotation, given.in_metres(values[4:], "COLMAP"))
    return poses


def _camera(row: list[str], pose: Pose) -> Camera:
    name = row[0] if row else ""
    if name not in _MODELS:
        raise InputError(f"the lens model {name!r} is not supported, only {', '.join(_MODELS)}")
    lens, focals, coefficients = _MODELS[name]
    values = numbers({name: row[1:]}, name, 4 + focals + coefficients)
    image_size, focal, centre, distortion = np.split(values, [2, 2 + focals, 4 + focals])
    matrix = pinhole_matrix(focal[0], focal[-1], *(centre - _FIRST_PIXEL_CENTRE))
    return Camera(tuple(image_size.tolist()), matrix, lens, distortion, pose)
