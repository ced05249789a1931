"""Write a public set twice, with the same objects and split: as COCO's run lengths, and as YOLO's polygons.

python sets.py DATA/crackforest OUT
"""

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import scipy.io

from detection.patches import Patch, link_rings
from stereo.support.files import atomic_folder

LEAST_AREA_PX = 10
NEXT_TILE_GAP = 300
"""The exposures of one magnetic tile have numbers closer than this."""
Photo = tuple[Path, str, np.ndarray]


def crackforest(folder: Path) -> Iterator[list[Photo]]:
    for path in sorted(folder.glob("groundTruth/*.mat")):
        labels = scipy.io.loadmat(path)["groundTruth"][0, 0]["Segmentation"]
        yield [(folder / "image" / f"{path.stem}.jpg", "crack", labels == 2)]


def magnetic_tile(folder: Path) -> Iterator[list[Photo]]:
    """Each tile's photos of faults, and every 16th photo without one."""
    paths = sorted(folder.glob("*/Imgs/*.jpg"), key=lambda path: (int(path.stem.split("_")[-1]), path))
    numbers = [int(path.stem.split("_")[-1]) for path in paths]
    left_out = set(folder.glob("MT_Free/Imgs/*.jpg")) - set(paths[::16])
    for tile in np.split(np.array(paths), 1 + np.flatnonzero(np.diff(numbers) > NEXT_TILE_GAP)):
        if kept := [path for path in tile if path not in left_out]:
            yield [(p, p.parts[-3][3:].lower(), cv2.imread(str(p.with_suffix(".png")), 0) > 127) for p in kept]


def one_polygon(patch: Patch) -> np.ndarray:
    """Through the outer pixels, because the peer takes in every pixel that a polygon touches."""
    rings = cv2.findContours(patch.pixels.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    return (link_rings([ring[:, 0] for ring in rings]) + patch.corner + 0.5) / patch.image_size


def main(data: Path, output: Path) -> None:
    groups = list({"crackforest": crackforest, "magnetic-tile": magnetic_tile}[data.name](data))
    names = sorted({name for group in groups for _, name, mask in group if mask.any()})
    # Every fourth in this order is for validation, so that each class has its share there.
    shuffled = np.random.default_rng(0).permutation(len(groups))
    order = sorted(shuffled, key=lambda index: sorted({name for _, name, mask in groups[index] if mask.any()}))
    with atomic_folder(output) as folder:
        for split, chosen in (("val", order[::4]), ("train", np.delete(order, np.s_[::4]))):
            places = [folder / part / split for part in ("coco", "yolo/images", "yolo/labels")]
            for place in places:
                place.mkdir(parents=True)
            images, objects = [], []
            for number, (path, name, mask) in enumerate(photo for index in chosen for photo in groups[index]):
                patches = [patch for patch in Patch.cut(mask).regions() if patch.area >= LEAST_AREA_PX]
                images.append({"id": number, "file_name": path.name})
                rows = []
                for patch in patches:
                    code = {"size": mask.shape, "counts": patch.runs()}
                    box = [*patch.corner, *patch.pixels.shape[::-1]]
                    objects.append({"image_id": number, "category_id": name, "bbox": box, "segmentation": code})
                    rows.append(" ".join([str(names.index(name)), *(f"{v:.6f}" for v in one_polygon(patch).flat)]))
                for place in places[:2]:
                    shutil.copyfile(path, place / path.name)
                (places[2] / f"{path.stem}.txt").write_text("\n".join(rows))
            categories = [{"id": name, "name": name} for name in names]
            coco = {"images": images, "categories": categories, "annotations": objects}
            (places[0] / f"{split}.json").write_text(json.dumps(coco))
            print(split, len(images), "images,", len(objects), "objects")
        splits = {"train": "images/train", "val": "images/val", "names": names}
        (folder / "yolo" / "data.yaml").write_text(json.dumps(splits))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
