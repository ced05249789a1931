"""Time, memory and duplicates when a model looks at 2 to 20 megapixels, pieced together from labelled images."""

import argparse
import os
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import cv2
import numpy as np

import detection
from detection.boxes import areas, intersections
from detection.data import load_dataset
from detection.evaluation.matching import match_objects

GRIDS = [(3, 2), (4, 3), (6, 4), (8, 6)]


def mosaic(samples, columns):
    """One large image, and a sample that holds its boxes. The pieces must be of one size."""
    pieces = [sample.read() for sample in samples]
    image = np.vstack([np.hstack(pieces[start : start + columns]) for start in range(0, len(pieces), columns)])
    corners = [np.multiply(divmod(index, columns)[::-1], samples[0].size) for index in range(len(samples))]
    xyxy = np.vstack([sample.xyxy + np.tile(corner, 2) for sample, corner in zip(samples, corners, strict=True)])
    return image, replace(samples[0], xyxy=xyxy, class_ids=np.concatenate([sample.class_ids for sample in samples]))


def tally(sample, seen):
    """Objects found; further boxes of their class that lie mostly on them; and other false alarms."""
    matches = match_objects(sample, seen)
    extra, found = seen[matches < 0], matches[matches >= 0]
    on_object = intersections(extra.xyxy, sample.xyxy[found]) > areas(extra.xyxy)[:, None] / 2
    repeats = (on_object & (extra.class_ids[:, None] == sample.class_ids[found])).any(axis=1).sum()
    return np.array([len(found), repeats, len(extra) - repeats])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path)
    args = parser.parse_args()
    cv2.setNumThreads(1)
    detector = detection.Detector.load(args.model, threads=1)
    validation = load_dataset(args.data).for_model(detector.card).val
    print("   MP     ms  ms/MP  extra MB  objects | found, repeated, false: tiled | untiled | piece by piece")
    for columns, rows in GRIDS:
        samples = validation[:: len(validation) // (columns * rows)][: columns * rows]
        image, whole = mosaic(samples, columns)
        tracemalloc.start()
        seen = detector(image)
        extra_mb = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        times_ms = []
        for _ in range(3):
            started = time.process_time()
            detector(image)
            times_ms.append(1000 * (time.process_time() - started))
        megapixels, ms = image[..., 0].size / 1e6, min(times_ms)
        apart = sum(tally(sample, detector(sample.read())) for sample in samples)
        counts = f"{tally(whole, seen)} | {tally(whole, detector(image, tile=False))} | {apart}"
        print(f"{megapixels:5.1f} {ms:6.0f} {ms / megapixels:6.1f} {extra_mb:9.1f} {len(whole.xyxy):8} | {counts}")


if __name__ == "__main__":
    main()
