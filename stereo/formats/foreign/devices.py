"""The factory calibrations of Stereolabs' ZED and of Luxonis's OAK (DepthAI) cameras."""

import numpy as np

from stereo.formats.foreign.documents import (
    Document,
    Documents,
    Given,
    number,
    numbers,
    only,
    pinhole_matrix,
    section,
    width_and_height,
    word,
)
from stereo.geometry import Camera, Pose, Rig
from stereo.geometry.rig import opencv_lens
from stereo.support.errors import InputError

_ZED_MODES = {
    (2208, 1242): "2K",
    (1920, 1200): "FHD1200",
    (1920, 1080): "FHD",
    (1280, 720): "HD",
    (960, 600): "SVGA",
    (672, 376): "VGA",
}
_ZED_PINHOLE, _ZED_DISTORTION = ("fx", "fy", "cx", "cy"), ("k1", "k2", "p1", "p2", "k3")

_DEPTHAI_IS_FISHEYE = {"0": False, "1": True}
_DEPTHAI_CENTIMETRES = "1"


def recognises_zed(document: Document) -> bool:
    return any(key.startswith("LEFT_CAM_") for key in document)


def read_zed(documents: Documents, given: Given) -> Rig:
    document = only(documents)
    modes = {image_size: mode for image_size, mode in _ZED_MODES.items() if f"LEFT_CAM_{mode}" in document}
    if given.image_size is None or given.image_size not in modes:
        sizes = ", ".join(f"{width}x{height}" for width, height in modes)
        raise InputError(f"it has a calibration for each size of view. Choose one with --image-size: {sizes}")
    mode, stereo = modes[given.image_size], section(document, "STEREO")

    def value(key: str, default: float | None = None) -> float:
        own = f"{key}_{mode.lower()}"
        return number(stereo, key if own not in stereo and key in stereo else own, default)

    # Stereolabs hands these to OpenCV as R and T, but counts T towards the right camera.
    shift_mm = -np.array([value("baseline"), value("ty", 0), value("tz", 0)])
    right_from_left = Pose.from_rotation_vector([value("rx"), value("cv"), value("rz")], shift_mm / 1000)
    return Rig(
        {
            name: _zed_camera(section(document, f"{name.upper()}_CAM_{mode}"), given.image_size, pose)
            for name, pose in [("left", Pose.identity()), ("right", right_from_left)]
        }
    )


def _zed_camera(lens: Document, image_size: tuple[int, int], pose: Pose) -> Camera:
    if unknown := [key for key in lens if key not in _ZED_PINHOLE + _ZED_DISTORTION and number(lens, key)]:
        raise InputError(f"its lens has {unknown[0]!r}, which is of no supported model. Calibrate the camera yourself")
    matrix = pinhole_matrix(*(number(lens, key) for key in _ZED_PINHOLE))
    return Camera(image_size, matrix, "brown", np.array([number(lens, key, 0) for key in _ZED_DISTORTION]), pose)


def recognises_depthai(document: Document) -> bool:
    return isinstance(document.get("cameraData"), list)


def read_depthai(documents: Documents, given: Given) -> Rig:
    """Give the stereo pair if the file names one, or else every camera."""
    document = only(documents)
    if not all(
        isinstance(each, list) and len(each) == 2 and isinstance(each[1], dict) for each in document["cameraData"]
    ):
        raise InputError("'cameraData' is not a list of sockets with their cameras")
    entries = {str(socket): entry for socket, entry in document["cameraData"]}
    pair = section(document, "stereoRectificationData", {})
    sockets = {side: word(pair, f"{side}CameraSocket") for side in ("left", "right")}
    if not set(sockets.values()) <= entries.keys():
        sockets = {f"cam{socket}": socket for socket in sorted(entries)}
    chains = {name: _follow_links(entries, socket) for name, socket in sockets.items()}
    if len({end for end, _ in chains.values()}) > 1:
        raise InputError("no chain of 'toCameraSocket' joins its cameras. Calibrate the device again")
    return Rig({name: _depthai_camera(entries[sockets[name]], pose.inverse()) for name, (_, pose) in chains.items()})


def _follow_links(entries: dict[str, Document], socket: str) -> tuple[str, Pose]:
    """Give the socket at which a camera's chain of extrinsics ends, and `end_from_camera`."""
    end_from_camera = Pose.identity()
    for _ in entries:
        link = section(entries[socket], "extrinsics", {})
        if word(link, "toCameraSocket") not in entries:
            return socket, end_from_camera
        if word(link, "lengthUnit", _DEPTHAI_CENTIMETRES) != _DEPTHAI_CENTIMETRES:
            raise InputError("its 'lengthUnit' is not centimetres, the only unit that is read")
        shift_cm = np.array([number(section(link, "translation"), axis) for axis in "xyz"])
        end_from_camera = Pose(numbers(link, "rotationMatrix", 9).reshape(3, 3), shift_cm / 100) @ end_from_camera
        socket = word(link, "toCameraSocket")
    raise InputError("its 'toCameraSocket' links run in a circle")


def _depthai_camera(entry: Document, pose: Pose) -> Camera:
    if (kind := word(entry, "cameraType", "0")) not in _DEPTHAI_IS_FISHEYE:
        raise InputError(f"the 'cameraType' {kind} is not supported, only perspective (0) and fisheye (1)")
    distortion = numbers(entry, "distortionCoeff")
    lens = opencv_lens(distortion, fisheye=_DEPTHAI_IS_FISHEYE[kind])
    return Camera(
        width_and_height(entry, ""), numbers(entry, "intrinsicMatrix", 9).reshape(3, 3), lens, distortion, pose
    )
