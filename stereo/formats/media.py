"""Which files are photos, videos or recordings, whatever their names."""

import enum
import os
import re
from collections.abc import Iterator
from pathlib import Path

import PIL.Image

from stereo.support.errors import InputError

MAX_FILES = 2_000_000


class Kind(enum.Enum):
    IMAGE = enum.auto()
    VIDEO = enum.auto()
    BAG = enum.auto()
    UNREADABLE = enum.auto()  # a photo or a video in a format that we have no decoder for


def _suffixes(listed: str) -> frozenset[str]:
    return frozenset(f".{suffix}" for suffix in listed.split())


IMAGE_SUFFIXES = _suffixes("apng avif bmp dib gif j2k jfif jp2 jpe jpeg jpg mpo pbm pgm png pnm ppm tga tif tiff webp")
VIDEO_SUFFIXES = _suffixes(
    "3gp asf avi flv h264 h265 hevc m2ts m4v mjpeg mjpg mkv mov mp4 mpeg mpg mts mxf ogv vob webm wmv y4m"
)
# Most raw formats are TIFF inside, of which a TIFF decoder gives only the thumbnail.
_UNREADABLE_SUFFIXES = _suffixes(
    "3fr arw braw cr2 cr3 crw csq dcm dng erf heic heif hif iiq is2 jxl jxr kdc mef mos mrw nef nrw orf pef r3d raf "
    "raw rw2 rwl seq sr2 srf srw svo svo2 x3f"
)
# Not worth opening: labels, notes, geometry and code, and the thumbnails and proxies beside a camera's videos.
_OTHER_SUFFIXES = _suffixes(
    "bin c cpp csv h html ico js json jsonl log lrf lrv md npy npz pcd pfm ply py pyc pyi so thm toml txt xml yaml yml"
)
_BY_SUFFIX: dict[str, Kind | None] = {
    **dict.fromkeys(IMAGE_SUFFIXES, Kind.IMAGE),
    **dict.fromkeys(VIDEO_SUFFIXES, Kind.VIDEO),
    **dict.fromkeys(_suffixes("bag db3 mcap"), Kind.BAG),
    **dict.fromkeys(_UNREADABLE_SUFFIXES, Kind.UNREADABLE),
    **dict.fromkeys(_OTHER_SUFFIXES),
}
_BY_START: dict[bytes, Kind | None] = {
    rb"\xff\xd8\xff|\x89PNG|....ftypavi[fs]": Kind.IMAGE,
    rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1|crx )|....JXL ": Kind.UNREADABLE,
    rb"....ftypM4[AB]": None,  # sound
    rb"....ftyp|RIFF....AVI |\x1aE\xdf\xa3|(G.{187}){3}": Kind.VIDEO,  # MP4, AVI, Matroska, a transport stream
    rb"#ROSBAG|\x89MCAP": Kind.BAG,
}
_START_BYTES = 3 * 188
# Pillow knows these, but hands them to another program or has no decoder.
_NOT_DECODED = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}
_LITTER = {"__macosx", "__pycache__", "@eadir", "@recycle", "#recycle", "$recycle.bin", "system volume information"}


def is_litter(name: str) -> bool:
    """Tell the names that a system leaves, such as macOS's `._photo.jpg`, from a user's."""
    return name.startswith(".") or name.casefold() in _LITTER


def kind_of(path: Path) -> Kind | None:
    """Tell what a file holds by its suffix or, if that says nothing, by its first bytes."""
    if is_litter(path.name):
        return None
    if path.name.endswith((".db3.zstd", ".mcap.zstd")):
        return Kind.BAG
    if (suffix := path.suffix.lower()) in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    try:
        return _by_content(path) if path.is_file() else None
    except OSError:
        return None


def _by_content(path: Path) -> Kind | None:
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    for pattern, kind in _BY_START.items():
        if re.match(pattern, start, re.DOTALL):
            return kind
    try:
        with PIL.Image.open(path) as image:
            return Kind.IMAGE if is_decoded(image) and image.mode != "F" else None
    except PIL.Image.DecompressionBombError:
        return Kind.IMAGE
    except Exception:  # Each of Pillow's readers fails in its own way on other bytes.
        return None


def is_decoded(image: PIL.Image.Image) -> bool:
    """Whether Pillow decodes an opened file by itself."""
    return image.format not in _NOT_DECODED


def is_image_file(path: Path) -> bool:
    return kind_of(path) is Kind.IMAGE


def is_video_file(path: Path) -> bool:
    return kind_of(path) is Kind.VIDEO


def walk(root: Path) -> Iterator[Path]:
    """Yield every file below a folder in a fixed order, without litter, and any subfolder that can't be listed."""
    closed: list[OSError] = []
    count = 0
    for folder, subfolders, names in os.walk(root, onerror=closed.append, followlinks=True):
        here = Path(folder)
        if here.is_symlink() and any(here.samefile(parent) for parent in here.parents):
            subfolders.clear()
            continue
        subfolders[:] = sorted(name for name in subfolders if not is_litter(name))
        if (count := count + len(names)) > MAX_FILES:
            raise InputError(f"{root} holds more than {MAX_FILES:,} files. Give the images' own folder.")
        yield from (here / name for name in sorted(names) if not is_litter(name))
    yield from (Path(error.filename) for error in closed)
