"""Our accuracy on the public sets, beside what patchcore.py wrote.

python accuracy.py DATA WORK [SET ...]
"""

import shutil
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from sets import GOOD_PHOTOS, SETS, split

from detection import Detector
from detection.anomaly import learn
from detection.data.image_files import read_header
from detection.data.masks import MarkedPhoto
from detection.evaluation import AnomalyEvaluation
from detection.evaluation.overlap import RegionOverlap
from detection.evaluation.scores import area_under, roc_curve

FEW = 8


def folder_of(photos: list[Path], folder: Path) -> Path:
    """Link the photos under their own names and folders."""
    shutil.rmtree(folder, ignore_errors=True)
    for photo in photos:
        (folder / photo.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / photo.parent.name / photo.name).symlink_to(photo.resolve())
    return folder


def score_peer(file: Path, photos: list[MarkedPhoto]) -> str:
    results, overlap, faulty = np.load(file), RegionOverlap(), []
    for photo, scores in zip(photos, results["maps"] / np.median(results["scores"]), strict=True):
        size = read_header(photo.path).upright_size
        overlap.add(cv2.resize(scores.astype(np.float32), size), mask := photo.read_mask(size))
        faulty.append(mask.any())
    return (
        f"AUROC {100 * area_under(roc_curve(results['scores'], np.array(faulty))):.1f}, AUPRO {100 * overlap.area:.1f}"
    )


def run(data: Path, work: Path, name: str, count: int) -> None:
    good, tested = split(data, name)
    photos = [MarkedPhoto(path, mask, in_sound_folder=mask is None) for path, mask in tested]
    started = time.process_time()
    learnt = learn(folder_of(good[:count], work / "good"), model := work / f"{name}-{count}", overwrite=True)
    print(f"\n{name} from {count}, in {time.process_time() - started:.0f} CPU s. {learnt.summary()}")
    found = AnomalyEvaluation.measure(Detector.load(model), photos)
    np.save(model / "scores.npy", found.scores)
    print(found.summary())
    if (peer := work / f"{name}-{count}.npz").exists():
        print(f"PatchCore: {score_peer(peer, photos)}", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    for count in (GOOD_PHOTOS, FEW):
        for name in sys.argv[3:] or SETS:
            run(Path(sys.argv[1]), Path(sys.argv[2]), name, count)
