"""The struct that MATLAB's `toStruct` makes of stereo or camera parameters."""

import numpy as np

from stereo.formats.foreign.documents import Document, Documents, Given, numbers, only, section, size, word
from stereo.geometry import Camera, Pose, Rig
from stereo.support.errors import InputError
from stereo.support.units import METRES_PER_UNIT

_FIRST_PIXEL_CENTRE = 1.0
_UNITS = METRES_PER_UNIT | {"millimeters": 0.001, "centimeters": 0.01, "meters": 1.0, "inches": 0.0254}


def recognises(document: Document) -> bool:
    return bool(_structs(document))


def read(documents: Documents, given: Given) -> Rig:
    struct, *others = _structs(only(documents))
    if others:
        raise InputError("it holds more than one calibration. Save one by itself")
    if "CameraParameters1" not in struct:
        return Rig({"cam0": _camera(struct, Pose.identity(), given)})
    left, right = (section(struct, f"CameraParameters{number}") for number in (1, 2))
    shift, unit_m = numbers(struct, "TranslationOfCamera2", 3), _UNITS.get(word(left, "WorldUnits").lower())
    # This rotation, like IntrinsicMatrix, is for points that are rows.
    rotation = numbers(struct, "RotationOfCamera2", 9).reshape(3, 3).T
    pose = Pose(rotation, shift * unit_m if unit_m else given.in_metres(shift, "MATLAB"))
    return Rig({"left": _camera(left, Pose.identity(), given), "right": _camera(right, pose, given)})


def _structs(document: Document) -> list[Document]:
    candidates = [document] if "CameraParameters1" in document else [document, *document.values()]
    return [
        each for each in candidates if isinstance(each, dict) and {"CameraParameters1", "RadialDistortion"} & set(each)
    ]


def _camera(struct: Document, pose: Pose, given: Given) -> Camera:
    matrix = (
        numbers(struct, "K", 9).reshape(3, 3)
        if "K" in struct
        else numbers(struct, "IntrinsicMatrix", 9).reshape(3, 3).T
    )
    matrix[:2, 2] -= _FIRST_PIXEL_CENTRE
    radial = numbers(struct, "RadialDistortion")
    distortion = np.concatenate([radial[:2], numbers(struct, "TangentialDistortion", 2), radial[2:]])
    image_size = size(struct, "ImageSize")[::-1] if struct.get("ImageSize") else given.needed_size()
    return Camera(image_size, matrix, "rational" if len(radial) > 3 else "brown", distortion, pose)
