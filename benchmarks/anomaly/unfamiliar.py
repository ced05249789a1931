"""How many photos a trained detector refuses: of its own validation set, and of other sets.

    python unfamiliar.py RUN FOLDER ...

Each FOLDER holds photos of something that the model was not trained on.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import torch

from detection import Detector
from detection.data.origin import dataset_of_run
from detection.inference.detector import find_model_file
from stereo import read_image

OWN, OF_A_FOLDER = 250, 12


def some(items: list, count: int) -> list:
    return [items[index] for index in np.random.default_rng(0).permutation(len(items))[:count]]


def main(run: Path, folders: list[Path]) -> None:
    detector = Detector.load(run)
    own = dataset_of_run(find_model_file(run), None, None, detector.card.bit_depth).val
    photos = {"Its validation photos, some of which set its limit": [sample.path for sample in some(list(own), OWN)]}
    for folder in folders:
        photos[str(folder)] = some(sorted(folder.rglob("*.jpg")) or sorted(folder.rglob("*.png")), OF_A_FOLDER)
    for name, paths in photos.items():
        refused = sum(detector(read_image(path)).refusal is not None for path in paths)
        print(f"{name}: {refused} of {len(paths)} refused.", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    main(Path(sys.argv[1]), [*map(Path, sys.argv[2:])])
