"""Exports' verdicts, changed views, small marks, and many photos. The first two need the work of speed.py.

python checks.py DATA WORK [exports] [tolerance] [mark] [growth]
"""

import sys
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from sets import split

from detection import Detector
from detection.anomaly import learn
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


def _moved(image: np.ndarray, border: int, zoom: float = 1, tilt_deg: float = 0, roll_deg: float = 0) -> np.ndarray:
    """A flat subject from another place, through a lens that is twice as long as the photo is wide."""
    size = np.array(image.shape[1::-1])
    lens = np.array([[2 * size[0], 0, size[0] / 2], [0, 2 * size[0], size[1] / 2], [0, 0, 1]])
    plane = cv2.Rodrigues(np.radians([0.0, tilt_deg, roll_deg]))[0]
    plane[:, 2] = 0, 0, 1 / zoom
    return cv2.warpPerspective(image, lens @ plane @ np.linalg.inv(lens), size, borderMode=border)


def _lit(image: np.ndarray, left: float, right: float) -> np.ndarray:
    gains = np.linspace(left, right, image.shape[1], dtype=np.float32)
    return (image.swapaxes(1, -1) * gains).swapaxes(1, -1).clip(0, 255).astype(np.uint8)


CHANGES = {  # The move, and the light's gain at the left and right edges.
    "None": ({}, 1, 1),
    "15% nearer": ({"zoom": 1.15}, 1, 1),
    "20% farther": ({"zoom": 1 / 1.2}, 1, 1),
    "From 20 degrees aside, rolled by 5": ({"tilt_deg": 20, "roll_deg": 5}, 1, 1),
    "40% darker": ({}, 0.6, 0.6),
    "Light from one side": ({}, 0.6, 1.2),
}


def _is_flagged(detector: Detector, image: np.ndarray, move: dict[str, float], left: float, right: float) -> bool:
    """What the photo doesn't cover once it has moved is a mirror image, and boxes that touch it don't count."""
    seen = detector(_lit(_moved(image, cv2.BORDER_REFLECT, **move), left, right))
    covered = _moved(np.ones(image.shape[:2], np.uint8), cv2.BORDER_CONSTANT, **move)
    return bool(seen.refusal) or any(covered[y1:y2, x1:x2].all() for x1, y1, x2, y2 in seen.xyxy.astype(int))


def tolerance(data: Path, work: Path) -> None:
    """Real photos, changed by computation."""
    for name in ("mvtec-screw", "mvtec-bottle"):
        detector, tested = Detector.load(work / f"{name}-200"), split(data, name).tested
        kinds = [[path for path, mask in tested if bool(mask) == faulty] for faulty in (False, True)]
        photos = [[read_image(path) for path in paths[:: len(paths) // 20][:20]] for paths in kinds]
        for title, change in CHANGES.items():
            sound, faulty = (sum(_is_flagged(detector, one, *change) for one in images) for images in photos)
            print(f"{name}, {title}: {sound} of 20 sound and {faulty} of 20 faulty are flagged.", flush=True)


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
    checks = {check.__name__: check for check in (exports, tolerance, mark, growth)}
    for name in sys.argv[3:] or checks:
        checks[name](Path(sys.argv[1]), Path(sys.argv[2]))
