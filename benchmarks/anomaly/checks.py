"""Exports' verdicts, unfamiliar views, small marks, and many photos. The first needs the work of speed.py.

python checks.py DATA WORK [exports] [unfamiliar] [mark] [growth]
"""

import sys
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from sets import SETS, split

from detection import Detector
from detection.anomaly import learn
from detection.demo import MODEL
from stereo import Pose, read_image, write_image
from stereo.simulation import cabinet_scene, render, stereo_rig


def exports(data: Path, work: Path) -> None:
    exported, true = (
        Detector.load(work / "mvtec-screw-200-openvino", threads=1),
        np.load(work / "mvtec-screw-200/scores.npy"),
    )
    scores = np.array([exported(read_image(path)).anomaly_score for path, _ in split(data, "mvtec-screw").tested])
    print(
        f"{np.sum((scores > 1) == (true > 1))} of {len(true)} verdicts agree, within {np.abs(scores - true).max():.4f}."
    )


def unfamiliar(data: Path, _work: Path) -> None:
    detector, camera = Detector.load(MODEL), stereo_rig()["left"]
    others = [path for name in SETS for path in split(data, name).good[:10]]
    others += sorted(data.glob("insulators/val/img/*"))[::7][:40] + sorted(data.glob("crackforest/image/*"))[:20]
    refused = [detector(read_image(path)).refusal is not None for path in others]
    print(f"The demo's model refuses {sum(refused)} of {len(refused)} real photos of other things,")
    refused = [detector(render(cabinet_scene(seed), camera).image).refusal is not None for seed in range(2000, 2030)]
    print(f"and {sum(refused)} of {len(refused)} unseen simulated cabinets.")


def mark(_data: Path, work: Path) -> None:
    """One simulated cabinet at 2448x2048, from a rig that is set down a little differently each time."""
    cabinet, camera = cabinet_scene(3, distance_m=0.8, defects=0), stereo_rig(image_size=(2448, 2048))["left"]
    random = np.random.default_rng(0)
    moves = [Pose.from_rotation_vector(random.normal(0, 0.01, 3), random.normal(0, 0.005, 3)) for _ in range(5)]
    *good, photo = (render(cabinet.moved(move), camera, seed=seed).image for seed, move in enumerate(moves))
    for number, image in enumerate(good):
        write_image(work / "large" / f"{number}.bmp", image, overwrite=True)
    learn(work / "large", work / "large-model", overwrite=True)
    detector, places = Detector.load(work / "large-model"), random.integers(200, 1848, (10, 2))
    print(f"The sound photo scores {detector(photo).anomaly_score:.2f}.")
    for x, y in places.tolist():
        cv2.circle(photo, (x, y), 6, (20, 20, 20) if photo[y, x].mean() > 100 else (235, 235, 235), cv2.FILLED)
    seen = detector(photo)
    inside = ((seen.xyxy[:, None, :2] <= places) & (places <= seen.xyxy[:, None, 2:])).all(axis=2)
    print(f"{inside.any(axis=0).sum()} of 10 marks of 12 px are found, with {(~inside.any(axis=1)).sum()} other boxes.")


def growth(_data: Path, work: Path) -> None:
    """Learning from 200 and 2,000 small synthetic textures. At 96x96, all but the networks weighs more than usual."""
    random = np.random.default_rng(0)
    for count in (200, 2000):
        (folder := work / f"textures-{count}").mkdir(exist_ok=True)
        for number in range(count):
            image = cv2.resize(random.normal(150, 15, (24, 24)).astype(np.uint8), (96, 96))
            cv2.imwrite(str(folder / f"{number}.bmp"), image)
        started = time.process_time()
        learn(folder, work / "textures-model", scale=1, overwrite=True)
        learnt_s, detector = time.process_time() - started, Detector.load(work / "textures-model")
        detector(image)
        started = time.process_time()
        for _ in range(20):
            detector(image)
        print(f"From {count}: learnt in {learnt_s:.1f} s, predicts in {50 * (time.process_time() - started):.1f} ms.")


if __name__ == "__main__":
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    checks = {check.__name__: check for check in (exports, unfamiliar, mark, growth)}
    for name in sys.argv[3:] or checks:
        checks[name](Path(sys.argv[1]), Path(sys.argv[2]))
