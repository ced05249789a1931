"""The public sets, split once for both sides. This needs NumPy alone, so that the peer's environment reads it too."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

GOOD_PHOTOS = 200
_TESTED_TILE_PHOTOS = 150
_NEXT_TILE_GAP = 300
"""The exposures of one magnetic tile have numbers closer than this."""


class Split(NamedTuple):
    good: list[Path]
    """To learn from, shuffled, so that any first few are a fair sample."""
    tested: list[tuple[Path, Path | None]]
    """Each photo, with its mask if it shows a defect."""


def _shuffled(items: list) -> list:
    return [items[index] for index in np.random.default_rng(0).permutation(len(items))]


def _mvtec(folder: Path) -> Split:
    tested = [
        (path, None if kind == "good" else folder / "ground_truth" / kind / f"{path.stem}_mask.png")
        for path in sorted(folder.glob("test/*/*.png"))
        for kind in [path.parent.name]
    ]
    return Split(_shuffled(sorted(folder.glob("train/good/*.png")))[:GOOD_PHOTOS], tested)


def _kolektor(folder: Path) -> Split:
    """Learn from the sound faces of the first parts. Test the other parts' sound faces, and every cracked face."""
    import cv2

    good, tested = [], []
    for part in sorted(folder.glob("kos*")):
        learning = len(good) < GOOD_PHOTOS
        for path in sorted(part.glob("*.jpg")):
            mask = path.with_name(f"{path.stem}_label.bmp")
            if cv2.imread(str(mask), cv2.IMREAD_GRAYSCALE).any():
                tested.append((path, mask))
            elif learning:
                good.append(path)
            else:
                tested.append((path, None))
    return Split(_shuffled(good)[:GOOD_PHOTOS], tested)


def _magnetic_tile(folder: Path) -> Split:
    """No tile is on both sides."""
    paths = sorted(folder.glob("*/Imgs/*.jpg"), key=lambda path: (int(path.stem.split("_")[-1]), path))
    numbers = [int(path.stem.split("_")[-1]) for path in paths]
    good, sound, faulty = [], [], []
    for tile in _shuffled(np.split(np.array(paths), 1 + np.flatnonzero(np.diff(numbers) > _NEXT_TILE_GAP))):
        free = [path for path in tile if path.parts[-3] == "MT_Free"]
        if len(good) < GOOD_PHOTOS and len(free) == len(tile):
            good += free
        else:
            sound += [(path, None) for path in free]
            faulty += [(path, path.with_suffix(".png")) for path in tile if path not in free]
    tested = _shuffled(sound)[:_TESTED_TILE_PHOTOS] + _shuffled(faulty)[:_TESTED_TILE_PHOTOS]
    return Split(_shuffled(good)[:GOOD_PHOTOS], tested)


SETS = {"mvtec-screw": _mvtec, "magnetic-tile": _magnetic_tile, "mvtec-bottle": _mvtec, "kolektor-sdd": _kolektor}


def split(data: Path, name: str) -> Split:
    return SETS[name](data / name)
