"""Photos that are marked as sound or faulty by mask images or by their folders, as in MVTec AD."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from detection.data.image_files import existing, list_files, unread_among
from detection.data.preprocessing import Size
from stereo.capture.origin import warn_of
from stereo.formats.images import read_image
from stereo.formats.media import is_image_file
from stereo.support.errors import InputError
from stereo.support.files import PathLike

SOUND_FOLDERS = ("good", "ok", "normal", "sound")
_MASK_FOLDERS = {"ground_truth", "groundtruth", "gt", "mask", "masks", "segmentationclass"}
_MASK_ENDING = re.compile(r"[_-](mask|label|gt)$", re.IGNORECASE)
_JPEG = (".jpg", ".jpeg")
_LAYOUT = (
    "Put the sound photos in a folder called good and the faulty ones in others, "
    "or give each photo a mask image called NAME_mask.png."
)


@dataclass(frozen=True)
class MarkedPhoto:
    path: Path
    mask: Path | None
    in_sound_folder: bool = False

    def read_mask(self, size: Size) -> NDArray[np.bool_] | None:
        """Where the defects are, or None for a faulty photo that has no mask."""
        if self.mask is None:
            return np.zeros(size[::-1], bool) if self.in_sound_folder else None
        levels = read_image(self.mask, upright=True, grey=True)
        if levels.shape != size[::-1]:
            raise InputError(
                f"{self.mask} is {levels.shape[1]}x{levels.shape[0]}, but its photo {self.path} is "
                f"{size[0]}x{size[1]}. Save the mask at the photo's size."
            )
        # A mask that reaches white may have soft edges. Any other numbers its classes.
        return levels > (127 if levels.max() == 255 else 0)


def find_marked_photos(folder: PathLike) -> list[MarkedPhoto]:
    """Pair the photos below a folder with their masks. If it has a `test` folder, only those photos count."""
    root = existing(folder)
    if root.name == "test" and (root.parent / "ground_truth").is_dir():
        root = root.parent
    files = list_files(root)
    images = [path for path in files if is_image_file(path)]
    warn_of(unread_among(files, images))
    marked = pair_with_masks(images, root, root / "test" if (root / "test").is_dir() else None)
    if not marked:
        raise InputError(f"{folder} holds no photo to test on. {_LAYOUT}")
    unmarked = [photo.path for photo in marked if photo.mask is None]
    if unmarked and not any(photo.in_sound_folder for photo in marked):
        raise InputError(f"Nothing says whether {unmarked[0]} is sound or faulty. {_LAYOUT}")
    return marked


def pair_with_masks(images: Sequence[Path], root: Path, only: Path | None = None) -> list[MarkedPhoto]:
    """Tell masks from photos by their names and folders, and pair them. `only` is the folder whose photos count."""
    jpegs = {path.with_suffix("") for path in images if path.suffix.lower() in _JPEG}

    def folders(path: Path) -> list[str]:
        start = root.parent if path.is_relative_to(root) else path.parent.parent
        return [name.casefold() for name in path.relative_to(start).parts[:-1]]

    photos, masks = [], defaultdict(list)
    for path in images:
        beside_jpeg = path.suffix.lower() == ".png" and path.with_suffix("") in jpegs
        if beside_jpeg or _MASK_ENDING.search(path.stem) or _MASK_FOLDERS.intersection(folders(path)[1:]):
            masks[_MASK_ENDING.sub("", path.stem)].append(path)
        elif (only is None or only in path.parents) and path.parent.name != "SegmentationObject":
            photos.append(path)

    namesakes, marked = Counter(path.stem for path in photos), []
    for path in photos:
        sound = not set(SOUND_FOLDERS).isdisjoint(folders(path))
        named = masks[path.stem]
        if namesakes[path.stem] > 1 or len(named) > 1:  # Every folder may hold a 000.png.
            beside = [mask for mask in named if mask.parent == path.parent]
            cousins = [mask for mask in named if mask.parent.parent == path.parent.parent != root]
            named = beside or [mask for mask in named if mask.parent.name == path.parent.name] or cousins
        if len(named) > 1:
            raise InputError(f"Both {named[0]} and {named[1]} could be the mask of {path}. Remove one.")
        marked.append(MarkedPhoto(path, named[0] if named else None, sound))
    return marked
