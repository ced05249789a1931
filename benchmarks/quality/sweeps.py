"""The demo model's recall among accepted photos of spoiled cabinets: python benchmarks/quality/sweeps.py"""

import argparse

import cv2
import numpy as np
import torch
from spoiling import SWEEPS, spoiled

from detection import Detector
from detection.boxes import box_iou
from detection.demo import MODEL
from detection.visibility import judge_image
from stereo.simulation import cabinet_scene, render, stereo_rig


def tally(detector, views, sweep=None, strength=None):
    """For each photo: whether it was accepted, its defects, and how many of them were found."""
    rows = []
    for seed, view in enumerate(views):
        image = spoiled(view.image, sweep, strength, seed)
        seen = detector(image)
        alike = np.array(view.labels, str)[:, None] == np.array(seen.class_names, str)
        found = (alike & (box_iou(view.xyxy, seen.xyxy) >= 0.5)).any(axis=1)
        rows.append((judge_image(image).flaw is None, len(found), found.sum()))
    return np.array(rows)


def recall(rows):
    return f"{rows[:, 2].sum() / rows[:, 1].sum():.1%}" if len(rows) else ""


def print_row(name, tallies):
    rows = np.vstack(tallies)
    accepted = ", ".join(str(each[:, 0].sum()) for each in tallies)
    print(f"| {name} | {accepted} | {recall(rows)} | {recall(rows[rows[:, 0] == 1])} |", flush=True)
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=2000)
    args = parser.parse_args()
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    detector, camera = Detector.load(MODEL), stereo_rig()["left"]
    seeds = range(args.first_seed, args.first_seed + args.scenes)
    views = [render(cabinet_scene(seed, defects=8), camera, noise=0) for seed in seeds]

    print(f"| Sweep | Accepted of {args.scenes}, at each step | Recall in all | Among accepted |\n|---|---|---|---|")
    print_row("Unspoiled", [tally(detector, views)])
    every = [
        print_row(f"{sweep}: {', '.join(map(str, steps))}", [tally(detector, views, sweep, step) for step in steps])
        for sweep, (steps, _) in SWEEPS.items()
    ]
    print_row("All sweeps", [np.vstack(every)])


if __name__ == "__main__":
    main()
