"""Telling the formats apart."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from stereo.formats.foreign import kalibr, opencv, ros
from stereo.formats.foreign.documents import Document, parse_document
from stereo.formats.rig_file import FORMAT, blaming, read_rig, read_text, write_rig
from stereo.geometry import Rig
from stereo.support.errors import InputError
from stereo.support.files import PathLike

_WRITERS = {"opencv": opencv.write, "ros": ros.write, "kalibr": kalibr.write}
FORMATS = ("rigsight", *_WRITERS)


def read_calibration(
    *paths: PathLike,
    unit_m: float | None = None,
    image_size: tuple[int, int] | None = None,
    fisheye: bool | None = None,
    names: Sequence[str] = (),
) -> Rig:
    """Read a rig from the files, or a folder of the files, that Rigsight, OpenCV, ROS or Kalibr wrote.

    Args:
        unit_m: The length of one unit of OpenCV's T, which its files don't record.
        image_size: (width, height), for an OpenCV file without one.
        fisheye: Whether an OpenCV file's four distortion coefficients are a fisheye's.
        names: New names for the cameras, in order.
    """
    if unit_m is not None and not unit_m > 0:
        raise InputError(f"The unit must be a positive length, not {unit_m}.")
    documents = {}
    for path in calibration_files(*paths):
        text = read_text(path)
        with blaming(path, "Rigsight reads its own rig files and those of OpenCV, ROS and Kalibr."):
            documents[path] = parse_document(text)
    if [document.get("format") for document in documents.values()] == [FORMAT]:
        rig = read_rig(*documents)
    else:
        with blaming(" and ".join(map(str, documents or paths))):
            rig = _read_foreign(documents, unit_m=unit_m, image_size=image_size, fisheye=fisheye)
    if names and not len(names) == len(set(names)) == len(rig):
        raise InputError(f"Give {len(rig)} different names, one for each of {', '.join(rig)}.")
    return replace(rig, cameras=dict(zip(names or rig.names, rig.values(), strict=True)))


def write_calibration(rig: Rig, path: PathLike, format: str, *, overwrite: bool = False) -> None:
    """Write a rig as "rigsight", "opencv", "kalibr" or, into a folder, "ros". A lens that a format lacks is refused."""
    if format not in FORMATS:
        raise InputError(f"{format!r} is not a calibration format. Use one of {', '.join(FORMATS)}.")
    if format in _WRITERS:
        _WRITERS[format](rig.in_first_camera_frame(), Path(path), overwrite=overwrite)
    else:
        write_rig(rig, path, overwrite=overwrite)


def calibration_files(*paths: PathLike) -> list[Path]:
    """The files that `read_calibration` reads for these paths."""
    return [file for given in paths for file in _files(Path(given))]


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted([*path.iterdir(), *path.glob("cam*/sensor.yaml")])
    return [file for file in found if file.suffix.lower() in opencv.SUFFIXES and not file.name.startswith(".")]


def _read_foreign(documents: Mapping[Path, Document], **for_opencv: Any) -> Rig:
    merged = {key: value for document in documents.values() for key, value in document.items()}
    if documents and all(map(ros.recognises, documents.values())):
        rig = ros.read(documents)
    elif documents and all(map(kalibr.recognises_sensor, documents.values())):
        rig = kalibr.read_sensors(documents)
    elif sum(kalibr.recognises_chain(part) or opencv.recognises(part) for part in documents.values()) > 1:
        raise InputError("they hold more than one calibration. Name the files of one")
    elif kalibr.recognises_chain(merged):
        rig = kalibr.read_chain(merged)
    elif opencv.recognises(merged):
        if sum("T" in document for document in documents.values()) > 1:
            raise InputError("they hold more than one T. Name the files of one calibration")
        rig = opencv.read(merged, **for_opencv)
    else:
        raise InputError(
            "no calibration was found. Rigsight reads OpenCV's keys (M1, D1, M2, D2, R, T, or camera_matrix and "
            "distortion_coefficients), ROS's camera_info and Kalibr's camera chains"
        )
    return rig.in_first_camera_frame()
