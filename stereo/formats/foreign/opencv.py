"""The results of OpenCV's calibration, under the keys that its samples and their many copies use."""

import re
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from stereo.formats.foreign.documents import (
    Document,
    Documents,
    Given,
    merged,
    number,
    numbers,
    off_centre,
    refuse_skew,
    size,
    width_and_height,
    word,
)
from stereo.geometry import Camera, Pose, Rig
from stereo.geometry.arrays import Floats
from stereo.geometry.rig import opencv_lens
from stereo.support.errors import InputError
from stereo.support.files import write_file

SUFFIXES = (".yml", ".yaml", ".xml", ".json")

# Keys are compared in lower case, with only their letters and digits. A camera's may begin or end with its side.
_CAMERA_KEYS = {
    "matrix": r"m|k|cm|mtx|(?:cam|camera|intrinsics?)(?:matrix|mat|mtx)|(?:camera)?intrinsics?",
    "distortion": r"d|dist(?:ortion)?(?:coeff?s?|coefficients)?",
    "size": r"(?:image|img|frame)size|res|resolution",
    "xi": r"xi",
}
_SIDE = r"(?:cam|camera)?(?P<side>left|right|l|r|\d{1,2})?"
_RANKS = {"left": 1, "l": 1, "right": 2, "r": 2}
_ROTATION, _TRANSLATION = r"r|rvec|rot|rotation(?:matrix|vector)?", r"t|tvec|trans|translation(?:matrix|vector)?"
_IS_FISHEYE = {"fisheye": True, "equidistant": True, "kannala_brandt": True}
_IS_FISHEYE |= dict.fromkeys(
    ["pinhole", "plumb_bob", "radtan", "radial-tangential", "opencv", "rational_polynomial", "brown", "rational"], False
)


class _Entry(NamedTuple):
    document: Document
    key: str


_Entries = dict[tuple[str, int | None], _Entry]
"""By what it holds, and by the rank of its camera, or None if its key names none."""


def recognises(document: Document) -> bool:
    has_lens = any(kind in ("matrix", "distortion") for kind, _, _ in _camera_keys(document))
    return has_lens or bool(_keys_like(_ROTATION, document) and _keys_like(_TRANSLATION, document))


def read(documents: Documents, given: Given) -> Rig:
    entries, whole = _sort_entries(documents), merged(documents)
    if omnidirectional := [entry.key for (kind, _), entry in entries.items() if kind == "xi" and number(*entry)]:
        raise InputError(f"{omnidirectional[0]!r} makes it an omnidirectional lens, which is not supported")
    ranks = sorted({rank for kind, rank in entries if kind in ("matrix", "distortion") and rank is not None})
    if not ranks:
        raise InputError("it has no camera matrix. Give the file of intrinsics too")
    names = ("left", "right") if len(ranks) == 2 else [f"cam{index}" for index in range(len(ranks))]
    cameras = {}
    for place, (name, rank) in enumerate(zip(names, ranks, strict=True), start=1):
        own = entries.get(("matrix", rank), _Entry({}, f"M{rank}"))
        matrix = numbers(*own, 9).reshape(3, 3)
        distortion = numbers(*entries.get(("distortion", rank), _Entry({}, f"D{rank}")))
        context = {**whole, **own.document}
        cameras[word(whole, f"name{place}", name)] = Camera(
            _image_size(entries.get(("size", rank), entries.get(("size", None))), context, matrix, given),
            matrix,
            word(whole, f"lens{place}") or _lens(context, distortion, given.fisheye),
            distortion,
            _pose(documents, place, given),
        )
    if len(cameras) < len(names):
        raise InputError("two cameras have the same name")
    return Rig(cameras)


def _plain(key: str) -> str:
    return re.sub(r"[\W_]", "", key.lower())


def _keys_like(pattern: str, document: Document) -> list[str]:
    return [key for key in document if re.fullmatch(pattern, _plain(key))]


def _camera_keys(document: Document) -> list[tuple[str, int | None, str]]:
    """Give what each key of a camera holds, that camera's rank, and the key."""
    found = []
    for key, value in document.items():
        # A lone number under k1 or d2 is a coefficient.
        is_scalar = not isinstance(value, list | dict) and len(str(value).split()) < 2
        for kind, words in _CAMERA_KEYS.items():
            named = re.fullmatch(f"(?:{words}){_SIDE}", _plain(key)) or re.fullmatch(f"{_SIDE}(?:{words})", _plain(key))
            if named and (kind == "xi" or not is_scalar):
                found.append((kind, _rank(named["side"]), key))
    return found


def _rank(side: str | None) -> int | None:
    return None if side is None else _RANKS.get(side) or int(side)


def _sort_entries(documents: Documents) -> _Entries:
    keys = {path: _camera_keys(document) for path, document in documents.items()}
    unranked = [path for path in keys if any(key[:2] == ("matrix", None) for key in keys[path])]
    entries: _Entries = {}
    for path, document in documents.items():
        of_file = _rank_by_name(path) if len(unranked) > 1 and path in unranked else None
        for kind, rank, key in keys[path]:
            if rank is None:
                rank = 1 if of_file is None and kind != "size" else of_file
            earlier = entries.setdefault((kind, rank), _Entry(document, key))
            if not np.array_equal(numbers(*earlier), numbers(document, key)):
                raise InputError(
                    f"{earlier.key!r} and {key!r} differ, so there is more than one calibration. Give the files of one"
                )
    return entries


def _rank_by_name(path: Path) -> int | None:
    stem = path.name.lower().partition(".")[0]
    sides = re.findall("left|right", stem) or re.findall(r"(?<![a-z])[lr](?![a-z])|(?<!\d)\d$", stem)
    if len(set(sides)) != 1:
        raise InputError(
            f"they hold more than one camera, and {path.name} doesn't say which it is. Put left or right in its name"
        )
    return _rank(sides[0])


def _lens(document: Document, distortion: Floats, fisheye: bool | None) -> str:
    for key in _keys_like(r"(?:distortion|camera|lens)model|modeltype", document):
        if (model := word(document, key).lower()) not in _IS_FISHEYE:
            raise InputError(f"its {key!r} is {model!r}, which is not supported")
        # A pinhole's projection may still come with a fisheye's distortion.
        fisheye = fisheye if model == "pinhole" else _IS_FISHEYE[model]
    if "fisheye_model" in document:
        fisheye = bool(number(document, "fisheye_model"))
    if fisheye is None and len(distortion) == 4:
        raise InputError(
            "four distortion coefficients may be a fisheye's or a pinhole's. "
            "Say which with --fisheye or --no-fisheye (fisheye= in Python)"
        )
    return opencv_lens(distortion, fisheye=bool(fisheye))


def _image_size(entry: _Entry | None, document: Document, matrix: Floats, given: Given) -> tuple[int, int]:
    if entry is None:
        prefix = next((prefix for prefix in ("image_", "") if f"{prefix}width" in document), None)
        return given.needed_size() if prefix is None else width_and_height(document, prefix)
    stated = size(*entry)
    # NumPy's shapes and MATLAB's sizes put the height first.
    if off_centre(matrix, stated) and not off_centre(matrix, stated[::-1]):
        if given.image_size is None:
            raise InputError(f"{entry.key!r} seems to put the height first. Give the size, as in --image-size 1280x720")
        return given.image_size
    return stated


def _pose_keys(place: int) -> tuple[str, str]:
    # R1 and R2 already mean rectification.
    return ("R", "T") if place == 2 else (f"R1{place}", f"T1{place}")


def _pose(documents: Documents, place: int, given: Given) -> Pose:
    if place == 1:
        return Pose.identity()
    patterns = (_ROTATION, _TRANSLATION) if place == 2 else map(str.lower, _pose_keys(place))
    parts = []
    for pattern, usual in zip(patterns, _pose_keys(place), strict=True):
        found = [_Entry(document, key) for document in documents.values() for key in _keys_like(pattern, document)]
        # A camera's own file may have the R of its rectification, and a script may save the T of the last board.
        found = [entry for entry in found if _keys_like(r"t\d*|" + _TRANSLATION, entry.document)] or found
        found = [entry for entry in found if entry.key == usual] or found
        if not found:
            raise InputError(f"it has no {usual!r}. Give the file of extrinsics too")
        if len(found) > 1:
            raise InputError(f"they hold more than one {usual}. Name the files of one calibration")
        parts.append(found[0])
    rotation, translation = numbers(*parts[0]), numbers(*parts[1], 3)
    whole = merged(documents)
    shift_m = translation * number(whole, "unit_m") if "unit_m" in whole else given.in_metres(translation, "OpenCV")
    if len(rotation) == 3:
        return Pose.from_rotation_vector(rotation, shift_m)
    return Pose(numbers(*parts[0], 9).reshape(3, 3), shift_m)


def write(rig: Rig, path: Path, *, overwrite: bool) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"OpenCV's files end in {', '.join(SUFFIXES)}, and {path.name} doesn't.")
    storage = cv2.FileStorage(path.suffix.lower(), cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    storage.write("unit_m", 1.0)
    for place, (name, camera) in enumerate(rig.items(), start=1):
        if camera.lens != "fisheye":
            refuse_skew(name, camera, "OpenCV")
        storage.write(f"name{place}", name)
        storage.write(f"lens{place}", camera.lens)
        storage.write(f"image_size{place}", np.array([camera.image_size], np.int32))
        storage.write(f"M{place}", camera.matrix)
        storage.write(f"D{place}", camera.distortion[None])
        if place > 1:
            rotation_key, translation_key = _pose_keys(place)
            storage.write(rotation_key, camera.camera_from_rig.rotation)
            storage.write(translation_key, camera.camera_from_rig.translation[:, None])
    write_file(path, storage.releaseAndGetString(), overwrite=overwrite)
