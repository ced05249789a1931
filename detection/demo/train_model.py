"""Train the demo's model on simulated cabinets: `python -m detection.demo.train_model WORK_FOLDER`.

It takes about half an hour on one core. Run it again to resume.
"""

import json
import logging
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detection.card import ModelCard
from detection.demo import MODEL
from detection.inference import Detector
from detection.models import Network, load_model, save_model
from detection.training import train
from detection.training.looks import remember_looks
from stereo.formats.images import write_image
from stereo.simulation import DEFECT_LABELS, cabinet_scene, render, stereo_rig
from stereo.simulation.storage import write_yolo_labels
from stereo.support.files import atomic_folder
from stereo.support.progress import progress

# The demo and the benchmarks draw their scenes from lower seeds.
FIRST_SEED = 100_000
VALIDATION_SCENES = 40
HARD_LABELS = (*DEFECT_LABELS, "crack", "crack", "crack", "loose_part")
RECIPE: dict[str, Any] = {"size": 960, "crop": 224, "zoom": 1.2, "colour": 0.4}


def render_dataset(folder: Path, seeds: range, labels: Sequence[str] | None = None) -> Path:
    """Write crowded cabinets as a YOLO data set, seen through several rigs with varied blur and noise."""
    if folder.exists():
        return folder
    with atomic_folder(folder) as draft:
        for seed in progress(seeds, "Rendering"):
            split = "val" if seed in seeds[-VALIDATION_SCENES:] else "train"
            random = np.random.default_rng(seed)
            tilt_rad, count = random.uniform(0, 0.5), int(random.integers(6, 15))
            scene = cabinet_scene(
                seed, tilt_rad=tilt_rad, defects=list(random.choice(labels, count)) if labels else count
            )
            camera = stereo_rig(seed=FIRST_SEED + seed // 50)["left"]
            view = render(scene, camera, noise=random.uniform(1.3, 4), blur_px=random.uniform(0.5, 1), seed=seed)
            write_image(draft / "images" / split / f"{seed}.png", view.image)
            (draft / "labels" / split).mkdir(parents=True, exist_ok=True)
            write_yolo_labels(view, draft / "labels" / split / f"{seed}.txt")
        splits = {"train": "images/train", "val": "images/val"}
        (draft / "data.yaml").write_text(json.dumps({**splits, "names": DEFECT_LABELS}))
    return folder


def train_model(work: Path) -> None:
    """Train YOLOv8n at half its width, then on more of the two hardest classes, and store it in the package."""
    first, second = work / "demo-run", work / "hard-run"
    data = render_dataset(work / "demo-data", range(FIRST_SEED + 1, FIRST_SEED + 601))
    narrow = {"width": 0.125}
    train(data, first, model="yolov8n", switches=narrow, epochs=10, hold_out=0.08, resume=first.exists(), **RECIPE)
    data = render_dataset(work / "hard-data", range(FIRST_SEED + 1001, FIRST_SEED + 1441), HARD_LABELS)
    harder: dict[str, Any] = RECIPE | {"epochs": 12, "learning_rate": 0.006, "hold_out": 0.12}
    train(data, second, start=first, forget=True, resume=second.exists(), **harder)
    store(*load_model(second))


def store(network: Network, card: ModelCard) -> None:
    """Put a model in the package, familiar with cabinets from near and far, through coarse and fine cameras."""

    def photograph(seed: int) -> NDArray[np.uint8]:
        random = np.random.default_rng(seed)
        distance_m, tilt_rad, width = random.uniform(0.45, 1.4), random.uniform(0, 0.5), random.choice([560, 960, 960])
        scene = cabinet_scene(seed, distance_m=distance_m, tilt_rad=tilt_rad, defects=int(random.integers(8)))
        camera = stereo_rig(image_size=(int(width), int(width) * 3 // 4))["left"]
        return np.asarray(render(scene, camera, noise=random.uniform(1.3, 4), seed=seed).image, np.uint8)

    readers = [partial(photograph, seed) for seed in range(FIRST_SEED + 2001, FIRST_SEED + 2049)]
    looks = remember_looks(Detector.from_network(network, card), readers)
    save_model(MODEL, network, card.model_copy(update={"looks": looks}), half=True, overwrite=True)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    train_model(Path(sys.argv[1]))
