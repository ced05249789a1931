"""The calibrations of the KITTI and Middlebury data sets."""

import logging
import re

import numpy as np

from stereo.formats.foreign.documents import Document, Documents, Given, number, numbers, only, size, width_and_height
from stereo.geometry import Camera, Pose, Rig
from stereo.support.errors import InputError

logger = logging.getLogger(__name__)

# Middlebury prints its centres and their difference to three decimals, or fewer.
_ROUNDING_PX = 0.05


def recognises_kitti(document: Document) -> bool:
    return any(isinstance(document.get(key), str) for key in ("P_rect_00", "K_00", "P0"))


def read_kitti(documents: Documents, given: Given) -> Rig:
    """Give the rectified cameras, unless the image size asks for the raw ones. Each is named as its folder is."""
    document = only(documents)
    raw, rectified, odometry = (
        [found[1] for key in document if (found := re.fullmatch(pattern, key))]
        for pattern in (r"K_(\d\d)", r"P_rect_(\d\d)", r"P(\d)")
    )
    if raw and (not rectified or given.image_size == size(document, f"S_{raw[0]}")):
        return Rig({f"image_{each}": _raw_camera(document, each) for each in raw})
    if raw:
        width, height = size(document, f"S_{raw[0]}")
        logger.info("Reading KITTI's rectified cameras. For its raw images, give --image-size %dx%d.", width, height)
    if rectified:
        return Rig({f"image_{n}": _pinhole(document, f"P_rect_{n}", size(document, f"S_rect_{n}")) for n in rectified})
    return Rig({f"image_{each}": _pinhole(document, f"P{each}", given.needed_size()) for each in odometry})


def _raw_camera(document: Document, camera: str) -> Camera:
    pose = Pose(numbers(document, f"R_{camera}", 9).reshape(3, 3), numbers(document, f"T_{camera}", 3))
    matrix = numbers(document, f"K_{camera}", 9).reshape(3, 3)
    return Camera(size(document, f"S_{camera}"), matrix, "brown", numbers(document, f"D_{camera}", 5), pose)


def _pinhole(document: Document, key: str, image_size: tuple[int, int]) -> Camera:
    projection = numbers(document, key, 12).reshape(3, 4)
    pose = Pose(np.eye(3), np.linalg.inv(projection[:, :3]) @ projection[:, 3])
    return Camera(image_size, projection[:, :3], camera_from_rig=pose)


def recognises_middlebury(document: Document) -> bool:
    return isinstance(document.get("cam0"), str) and "baseline" in document


def read_middlebury(documents: Documents, given: Given) -> Rig:
    document = only(documents)
    left, right = (numbers(document, key, 9).reshape(3, 3) for key in ("cam0", "cam1"))
    if "doffs" in document and abs(number(document, "doffs") - (right[0, 2] - left[0, 2])) > _ROUNDING_PX:
        raise InputError("'doffs' is not the difference between the centres of 'cam1' and 'cam0'. Correct one of them")
    image_size = width_and_height(document, "") if "width" in document else given.needed_size()
    shift_m = [-number(document, "baseline") / 1000, 0, 0]
    return Rig.from_opencv(left, [], right, [], np.eye(3), shift_m, image_size=image_size)
