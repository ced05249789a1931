"""OpenCV's FileStorage files, with the keys that its calibration samples use."""

from itertools import count, takewhile
from pathlib import Path

import cv2
import numpy as np

from stereo.formats.foreign.documents import Document, numbers, refuse_skew, width_and_height, word
from stereo.geometry import Camera, Pose, Rig
from stereo.geometry.rig import opencv_lens
from stereo.support.errors import InputError
from stereo.support.files import write_file

SUFFIXES = (".yml", ".yaml", ".xml", ".json")

# Keys are compared in lower case and without underscores. {} stands for the camera's number or side.
_MATRIX_KEYS = ("m{}", "k{}", "cameramatrix{}", "{}cameramatrix")
_DISTORTION_KEYS = ("d{}", "distcoeffs{}", "distortioncoefficients{}", "{}distcoeffs", "{}distortioncoefficients")
_SIDES = {1: ("1", "left", "l", ""), 2: ("2", "right", "r")}


def recognises(document: Document) -> bool:
    return _find(document, _MATRIX_KEYS, 1) is not None


def read(document: Document, *, unit_m: float | None, image_size: tuple[int, int] | None, fisheye: bool | None) -> Rig:
    matrix_keys = list(takewhile(bool, (_find(document, _MATRIX_KEYS, number) for number in count(1))))
    if "unit_m" in document:
        unit_m = float(numbers(document, "unit_m", 1)[0])
    if "fisheye_model" in document:
        fisheye = bool(numbers(document, "fisheye_model", 1)[0])
    names = ("left", "right") if len(matrix_keys) == 2 else [f"cam{index}" for index in range(len(matrix_keys))]
    cameras = {}
    for number, (name, matrix_key) in enumerate(zip(names, matrix_keys, strict=True), start=1):
        distortion = numbers(document, _find(document, _DISTORTION_KEYS, number) or f"D{number}")
        cameras[word(document, f"name{number}", name)] = Camera(
            _image_size(document, number, image_size),
            numbers(document, str(matrix_key), 9).reshape(3, 3),
            word(document, f"lens{number}") or _lens(distortion, fisheye),
            distortion,
            _pose(document, number, unit_m),
        )
    if len(cameras) < len(names):
        raise InputError("two cameras have the same name")
    return Rig(cameras)


def _find(document: Document, patterns: tuple[str, ...], number: int) -> str | None:
    keys = {key.lower().replace("_", ""): key for key in document}
    sides = _SIDES.get(number, (str(number),))
    wanted = (pattern.format(side) for side in sides for pattern in patterns)
    return next((keys[key] for key in wanted if key in keys), None)


def _lens(distortion: np.ndarray, fisheye: bool | None) -> str:
    if fisheye is None and len(distortion) == 4:
        raise InputError(
            "four distortion coefficients may be a fisheye's or a pinhole's. "
            "Say which with --fisheye or --no-fisheye (fisheye= in Python)"
        )
    return opencv_lens(distortion, fisheye=bool(fisheye))


def _image_size(document: Document, number: int, given: tuple[int, int] | None) -> tuple[int, int]:
    for key in (f"image_size{number}", "image_size", "imageSize"):
        if key in document:
            return tuple(numbers(document, key, 2).tolist())
    if "image_width" in document:
        return width_and_height(document)
    if given is None:
        raise InputError("it has no image size. Give it, as in --image-size 1280x720 (image_size= in Python)")
    return given


def _pose_keys(number: int) -> tuple[str, str]:
    # R1 and R2 already mean rectification.
    return ("R", "T") if number == 2 else (f"R1{number}", f"T1{number}")


def _pose(document: Document, number: int, unit_m: float | None) -> Pose:
    if number == 1:
        return Pose.identity()
    rotation_key, translation_key = _pose_keys(number)
    if rotation_key not in document:
        raise InputError(f"it has no {rotation_key!r}. Give the file of extrinsics too")
    rotation, translation = numbers(document, rotation_key), numbers(document, translation_key, 3)
    if unit_m is None:
        raise InputError(
            f"OpenCV doesn't record the unit of T, whose length here is {np.linalg.norm(translation):.4g}. "
            "Give it, as in --unit 1mm, or the square's size if the board was counted in squares (unit_m= in Python)"
        )
    if len(rotation) == 3:
        return Pose.from_rotation_vector(rotation, translation * unit_m)
    return Pose(numbers(document, rotation_key, 9).reshape(3, 3), translation * unit_m)


def write(rig: Rig, path: Path, *, overwrite: bool) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"OpenCV's files end in {', '.join(SUFFIXES)}, and {path.name} doesn't.")
    storage = cv2.FileStorage(path.suffix.lower(), cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    storage.write("unit_m", 1.0)
    for number, (name, camera) in enumerate(rig.items(), start=1):
        if camera.lens != "fisheye":
            refuse_skew(name, camera, "OpenCV")
        storage.write(f"name{number}", name)
        storage.write(f"lens{number}", camera.lens)
        storage.write(f"image_size{number}", np.array([camera.image_size], np.int32))
        storage.write(f"M{number}", camera.matrix)
        storage.write(f"D{number}", camera.distortion[None])
        if number > 1:
            rotation_key, translation_key = _pose_keys(number)
            storage.write(rotation_key, camera.camera_from_rig.rotation)
            storage.write(translation_key, camera.camera_from_rig.translation[:, None])
    write_file(path, storage.releaseAndGetString(), overwrite=overwrite)
