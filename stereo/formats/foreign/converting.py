"""Telling the formats apart."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from stereo.formats.foreign import colmap, datasets, devices, kalibr, matlab, mrcal, opencv, ros
from stereo.formats.foreign.documents import Document, Documents, Given, off_centre
from stereo.formats.foreign.parsing import load_document
from stereo.formats.rig_file import FORMAT, blaming, read_rig, write_rig
from stereo.geometry import Rig
from stereo.geometry.rig import PLAUSIBLE_BASELINE_M
from stereo.support.errors import InputError
from stereo.support.files import PathLike

logger = logging.getLogger(__name__)


class _Reader(NamedTuple):
    recognises: Callable[[Document], bool]
    read: Callable[[Documents, Given], Rig]


# A file goes to the first that recognises it. OpenCV's keys are the vaguest.
_READERS = {
    "ROS": _Reader(ros.recognises, ros.read),
    "Kalibr": _Reader(kalibr.recognises_chain, kalibr.read_chain),
    "EuRoC": _Reader(kalibr.recognises_sensor, kalibr.read_sensors),
    "KITTI": _Reader(datasets.recognises_kitti, datasets.read_kitti),
    "Middlebury": _Reader(datasets.recognises_middlebury, datasets.read_middlebury),
    "ZED": _Reader(devices.recognises_zed, devices.read_zed),
    "DepthAI": _Reader(devices.recognises_depthai, devices.read_depthai),
    "COLMAP": _Reader(colmap.recognises, colmap.read),
    "mrcal": _Reader(mrcal.recognises, mrcal.read),
    "MATLAB": _Reader(matlab.recognises, matlab.read),
    "OpenCV": _Reader(opencv.recognises, opencv.read),
}
_WRITERS = {"opencv": opencv.write, "ros": ros.write, "kalibr": kalibr.write}
FORMATS = ("rigsight", *_WRITERS)

# A folder stands for the first of these kinds of file that it has.
_IN_A_FOLDER = (
    (*(f"*{suffix}{packed}" for suffix in opencv.SUFFIXES for packed in ("", ".gz")), "cam*/sensor.yaml"),
    ("mav0/cam*/sensor.yaml",),
    ("*.cameramodel", "*.conf", "calib.txt", "calib_cam_to_cam.txt", "cameras.txt", "rigs.txt"),
    ("*.npz", "*.mat"),
)


def read_calibration(
    *paths: PathLike,
    unit_m: float | None = None,
    image_size: tuple[int, int] | None = None,
    fisheye: bool | None = None,
    names: Sequence[str] = (),
) -> Rig:
    """Read a rig from the files, or a folder of the files, that Rigsight or another tool wrote.

    It reads those of OpenCV (also as .npz), ROS, Kalibr, EuRoC, KITTI, Middlebury, ZED, DepthAI, COLMAP, mrcal and
    MATLAB.

    Args:
        unit_m: The length of one unit of the translation, for files that don't record it, such as OpenCV's.
        image_size: (width, height), for a file that has none, or several to choose from.
        fisheye: Whether an OpenCV file's four distortion coefficients are a fisheye's.
        names: New names for the cameras, in order.
    """
    if unit_m is not None and not unit_m > 0:
        raise InputError(f"The unit must be a positive length, not {unit_m}.")
    given = Given(unit_m, None if image_size is None else (image_size[0], image_size[1]), fisheye)
    documents = {path: load_document(path) for path in calibration_files(*paths)}
    if [document.get("format") for document in documents.values()] == [FORMAT]:
        rig = read_rig(*documents)
    else:
        with blaming(" and ".join(map(str, documents or paths))):
            rig = _read_foreign(documents, set(map(Path, paths)), given)
    return renamed(rig, names)


def renamed(rig: Rig, names: Sequence[str]) -> Rig:
    """Give the cameras these names, in order. Without any, they keep theirs."""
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
    return [file for path in map(Path, paths) for file in (_files_in(path) if path.is_dir() else [path])]


def _files_in(folder: Path) -> list[Path]:
    listed = sorted([*folder.iterdir(), *folder.glob("cam*/sensor.yaml"), *folder.glob("mav0/cam*/sensor.yaml")])
    names = {file: Path(file.relative_to(folder).as_posix().lower()) for file in listed if file.name[0] != "."}
    for patterns in _IN_A_FOLDER:
        # A rig.json beside other files is what an earlier conversion made of them.
        if found := [f for f, name in names.items() if any(map(name.match, patterns)) and f.name != "rig.json"]:
            return found
    return list(folder.glob("rig.json"))


def _read_foreign(documents: Documents, named: set[Path], given: Given) -> Rig:
    """Read the one calibration among the files. Those that a folder brought in may be about something else."""
    formats = {
        path: next((name for name, reader in _READERS.items() if reader.recognises(document)), None)
        for path, document in documents.items()
    }
    found = set(filter(None, formats.values()))
    if not found:
        raise InputError(f"no calibration was found. Rigsight reads the files of {', '.join(_READERS)}")
    if len(found) > 1:
        raise InputError(f"they hold more than one calibration ({', '.join(sorted(found))}). Name the files of one")
    (name,) = found
    # OpenCV's image size may be in a file by itself.
    used = {path: document for path, document in documents.items() if formats[path] or name == "OpenCV"}
    if unused := sorted(named & documents.keys() - used.keys()):
        raise InputError(f"no calibration was found in {unused[0]}. Leave it out, or correct it")
    rig = _READERS[name].read(used, given).in_first_camera_frame()
    _check_plausible(rig, given)
    return rig


def _check_plausible(rig: Rig, given: Given) -> None:
    """Refuse what shows a given size to be wrong. What a file itself states may be meant, and gets a warning."""
    for name, camera in rig.items():
        (width, height), (x, y) = camera.image_size, camera.matrix[:2, 2]
        where = f"the centre of camera {name!r}, at {x:.0f}, {y:.0f}, lies"
        is_outside = not camera.sees([x, y])
        if is_outside and camera.image_size == given.image_size:
            raise InputError(f"{where} outside an image of {width}x{height}. Give the size that was calibrated")
        if is_outside or (camera.image_size == given.image_size and off_centre(camera.matrix, camera.image_size)):
            logger.warning("Check the image size: %s far from the middle of %dx%d.", where, width, height)
    if len(rig) > 1 and not PLAUSIBLE_BASELINE_M[0] < rig.baseline_m() < PLAUSIBLE_BASELINE_M[1]:
        logger.warning("Check the calibration's unit: it makes the baseline %.4g m.", rig.baseline_m())
