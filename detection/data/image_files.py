"""Finding images on disk, and what their headers say."""

import operator
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PureWindowsPath

import numpy as np
import PIL.Image

from detection.boxes import Boxes
from detection.data.preprocessing import Size
from detection.patches import Patch
from stereo.capture.origin import Unread, left_out, more_pages
from stereo.formats.headers import has_more_pages
from stereo.formats.images import check_image_file
from stereo.formats.media import IMAGE_SUFFIXES, is_image_file, walk
from stereo.support.errors import InputError
from stereo.support.files import PathLike

_EXIF_ORIENTATION = 0x0112


def existing(path: PathLike) -> Path:
    if not Path(path).exists():
        raise InputError(f"{path} doesn't exist. Check the path.")
    return Path(path).resolve()


def list_files(root: Path) -> list[Path]:
    """Every file below a folder in a fixed order, without litter, and any subfolder that can't be listed."""
    return list(walk(root))


def unread_among(files: Iterable[Path], used: Iterable[Path]) -> list[Unread]:
    """Name what looks like a photo or a video among `files` but is not `used`, and used images with further pages."""
    taken = dict.fromkeys(used)
    further = [more_pages(path) for path in taken if is_image_file(path) and has_more_pages(path)]
    return left_out(files, taken, _why_unused) + further


def _why_unused(path: Path) -> str:
    return "It was left out." if is_image_file(path) else "It is no photo. Save its frames as images."


def swap_folder(path: Path, old: str, new: str) -> Path:
    """Rename the last folder called `old` in a path, as between YOLO's images and labels."""
    found = next((parent for parent in (path, *path.parents) if parent.name == old), None)
    return found.with_name(new) / path.relative_to(found) if found else path


def _shared_start(first: tuple[str, ...], second: tuple[str, ...]) -> int:
    return sum(takewhile(bool, map(operator.eq, first, second)))


class ImageIndex:
    """Finds the image that a label means, though it names another computer's folders or another suffix."""

    def __init__(self, images: Iterable[Path]) -> None:
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_place: dict[tuple[Path, str], list[Path]] = defaultdict(list)
        for path in images:
            self._by_place[path.parent, path.stem].append(path)
            self._by_stem[path.stem.casefold()].append(path)

    def named(self, name: str) -> list[Path]:
        written = PureWindowsPath(name)  # It splits at either kind of slash.
        if written.suffix.lower() in IMAGE_SUFFIXES | {".txt", ".xml", ".json"}:
            # Some tools write photo.jpg.xml.
            return self._by_stem.get(written.stem.casefold()) or self.named(written.stem)
        return self._by_stem.get(written.name.casefold(), [])

    def find(self, name: str, beside: Path) -> Path | None:
        """The image of this name whose path is most like that of the file `beside`, which mentions it."""
        candidates = self.named(name)
        if len(candidates) < 2:
            return candidates[0] if candidates else None
        written = PureWindowsPath(name)
        if len(written.parts) == 1:  # The usual places first, because hundreds of folders may each hold a 0001.png.
            for folder in (beside.parent, swap_folder(beside.parent, "labels", "images")):
                candidates = self._by_place.get((folder, written.stem), candidates)
            if len(candidates) == 1:
                return candidates[0]
        hints = {*beside.parent.parts, *beside.stem.split("_")}

        def likeness(path: Path) -> tuple[int, ...]:
            return (
                _shared_start(path.parent.parts[::-1], written.parent.parts[::-1]),
                _shared_start(path.parent.parts, beside.parent.parts),
                len(hints.intersection(path.parent.parts)),
                path.name in (written.name, written.stem),
                path.parent == beside.parent or not {"images", "JPEGImages"}.isdisjoint(path.parent.parts[-2:]),
                -len(path.parts),
            )

        best, second = sorted(candidates, key=likeness, reverse=True)[:2]
        if likeness(best) == likeness(second):
            raise InputError(
                f"{beside} could mean {best} or {second}. Rename one, or give the images' folder with --images."
            )
        return best


@dataclass(frozen=True)
class Header:
    stored_size: Size
    orientation: int = 1
    """EXIF's code. From 5 to 8, the upright image has its sides swapped."""
    deep: bool = False
    """Whether a channel has more than 8 bits."""

    @property
    def upright_size(self) -> Size:
        return self.stored_size[::-1] if self.orientation >= 5 else self.stored_size

    @property
    def _mirrored(self) -> tuple[bool, bool]:
        return self.orientation in (2, 3, 6, 7), self.orientation in (3, 4, 7, 8)

    def turn_upright(self, xyxy: Boxes) -> Boxes:
        """Move boxes from the stored pixels to the upright image."""
        corners = xyxy.reshape(-1, 2, 2)[..., :: -1 if self.orientation >= 5 else 1]
        return np.sort(np.where(self._mirrored, self.upright_size - corners, corners), axis=1).reshape(-1, 4)

    def turn_patch_upright(self, patch: Patch) -> Patch:
        pixels = patch.pixels.T if self.orientation >= 5 else patch.pixels
        x, y = self.turn_upright(np.array(patch.box, float))[0, :2].astype(int).tolist()
        axes = tuple(axis for axis, mirrored in zip((1, 0), self._mirrored, strict=True) if mirrored)
        return Patch.cut(np.flip(pixels, axes), (x, y), self.upright_size)

    def turn_back(self, xyxy: Boxes) -> Boxes:
        """Move boxes from the upright image to the stored pixels."""
        return Header(self.upright_size, {6: 8, 8: 6}.get(self.orientation, self.orientation)).turn_upright(xyxy)


def read_header(path: Path) -> Header:
    """Read an image's size without decoding it."""
    check_image_file(path)
    try:
        with PIL.Image.open(path) as image:
            # PNG's own getexif decodes the whole image.
            orientation = PIL.Image.Image.getexif(image).get(_EXIF_ORIENTATION, 1)
            orientation = orientation if orientation in range(1, 9) else 1
            # Pillow reports a TIFF's size upright, and that of other formats as stored.
            size = image.size[::-1] if image.format == "TIFF" and orientation >= 5 else image.size
            deep = image.mode.startswith("I") or any(";16" in str(tile.args) for tile in image.tile)
            return Header(size, orientation, deep)
    except Exception as error:  # Each of Pillow's readers fails in its own way.
        raise InputError(f"{path} is damaged, cut short or not an image. Copy it again, or remove it.") from error
