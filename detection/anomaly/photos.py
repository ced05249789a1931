"""The good photos: finding them, checking that they belong together, and dividing them for cross-validation."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from detection.data.image_files import existing, list_files, unread_among
from detection.data.stretching import Stretch, choose_stretch, stretched, survey_counts
from stereo.capture.bit_depth import FilesBitDepth, spread
from stereo.capture.origin import Unread
from stereo.formats.images import Image, read_image
from stereo.formats.media import is_image_file
from stereo.support.errors import InputError
from stereo.support.files import PathLike
from stereo.support.progress import progress
from stereo.support.threads import in_threads

MIN_PHOTOS = 4
MAX_PHOTOS = 20_000
FOLDS = 5
_THUMBNAIL_SIDE = 64
_DUPLICATE_CORRELATION = 0.85
_BLOCK = 512
_CAMERA = re.compile(r"(?<![a-z])(left|right|cam\d)(?![a-z])", re.IGNORECASE)


def find_photos(folder: PathLike) -> tuple[list[Path], list[Unread]]:
    """The photos below a folder, and what else there looks like one. Of MVTec's layout, only `train/good` is good."""
    root = existing(folder)
    if root.is_file():
        raise InputError(f"{folder} is one file. Give a folder with {MIN_PHOTOS} or more photos of sound equipment.")
    root = root / "train" / "good" if (root / "train" / "good").is_dir() else root
    files = list_files(root)
    if (root / "recording.json").is_file():  # An inspection looks for defects in the photo without the pattern.
        files = [path for path in files if path.parent.name != "pattern"]
    photos = [path for path in files if is_image_file(path)]
    if len(photos) > MAX_PHOTOS:
        raise InputError(f"{folder} holds {len(photos):,} photos, and the limit is {MAX_PHOTOS:,}. Give a sample.")
    return photos, unread_among(files, photos)


@dataclass(frozen=True, eq=False)
class _Summary:
    pixels: int
    deep: bool
    detail: NDArray[np.float32]


def _summarise(path: Path) -> _Summary | Unread:
    try:
        grey = read_image(path, upright=True, grey=True)
    except (InputError, OSError) as error:
        return Unread(path, str(error))
    thumbnail = cv2.resize(grey, (_THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA).astype(np.float32)
    logs = np.log(thumbnail + thumbnail.mean() / 16 + 1)  # Another exposure then has the same detail.
    return _Summary(grey.size, grey.dtype == np.uint16, (logs - cv2.blur(logs, (5, 5))).ravel())


def _unit(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-4)
    return rows


def _duplicate_groups(paths: list[Path], details: NDArray[np.float32]) -> NDArray[np.intp]:
    """Number the photos in order. Copies, other exposures and the other camera's view share a number."""
    groups = np.arange(len(paths))

    def join(ones: NDArray[np.intp], others: NDArray[np.intp]) -> None:
        links = coo_array((np.ones(len(ones), bool), (groups[ones], groups[others])), shape=(len(paths),) * 2)
        groups[:] = connected_components(links, directed=False)[1][groups]

    names = [_CAMERA.sub("*", path.as_posix()) for path in paths]
    for keys in (names, [hashlib.sha256(detail.tobytes()).hexdigest() for detail in details]):
        _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
        join(np.arange(len(paths)), firsts[kinds])
    # Parts in a fixture all look alike. Duplicates also share what sets them apart from the rest.
    details = _unit(details)
    details -= details.mean(axis=0)
    own = _unit(details)
    for start in range(0, len(paths), _BLOCK):
        rows, columns = np.nonzero(own[start : start + _BLOCK] @ own[start:].T >= _DUPLICATE_CORRELATION)
        join(start + rows, start + columns)
    return groups


@dataclass(frozen=True, eq=False)
class Photos:
    paths: list[Path]
    groups: NDArray[np.intp]
    """A number for each photo, which near-duplicates share."""
    usual_pixels: float
    bit_depth: int | None
    stretch: Stretch | None
    unread: list[Unread]

    @classmethod
    def survey(cls, folder: PathLike, paths: list[Path], unread: list[Unread], bit_depth: int | None) -> Self:
        summaries = list(progress(in_threads(_summarise, paths), "Reading photos", len(paths)))
        unread = unread + [one for one in summaries if isinstance(one, Unread)]
        read = {path: one for path, one in zip(paths, summaries, strict=True) if isinstance(one, _Summary)}
        if len(read) < MIN_PHOTOS:
            others = f" {len(unread)} file(s) can't be read, such as {unread[0]}" if unread else ""
            raise InputError(
                f"{folder} holds {len(read) or 'no'} photo(s). Give a folder with {MIN_PHOTOS} or more photos of "
                f"sound equipment; 50 are better.{others}"
            )
        by_depth = {one.deep: path for path, one in read.items()}
        if len(by_depth) > 1:
            raise InputError(
                f"{folder} mixes 8-bit photos, such as {by_depth[False]}, with 16-bit ones, such as {by_depth[True]}. "
                "Put each kind in a folder of its own, and learn a model for each."
            )
        paths = list(read)
        groups = _duplicate_groups(paths, np.array([one.detail for one in read.values()]))
        bits = FilesBitDepth(paths, bit_depth)() if True in by_depth else None
        stretch = choose_stretch(survey_counts(map(read_image, spread(paths))), bits) if bits else None
        photos = cls(paths, groups, float(np.median([one.pixels for one in read.values()])), bits, stretch, unread)
        if photos.views < 2:
            raise InputError(
                f"The {len(paths)} photos in {folder} are near-duplicates of one another, so none can test what the "
                "others taught. Add photos of other sound parts, or from other places or days."
            )
        return photos

    @property
    def views(self) -> int:
        """How many photos differ from one another."""
        return len(np.unique(self.groups))

    @property
    def folds(self) -> NDArray[np.intp]:
        """The fold of each photo. Near-duplicates share one, and so do most neighbours by name, as a video's frames."""
        return self.groups * min(FOLDS, self.views) // self.views

    def read(self, index: int) -> Image:
        return stretched(read_image(self.paths[index], upright=True), self.stretch)
