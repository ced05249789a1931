"""What tiles cost in time, memory, recall and false alarms, beside one pass over each of the same labelled images."""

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
from detection.card import STRIDE
from detection.data import load_dataset
from detection.evaluation.matching import match_objects

COLUMNS, ROWS = 8, 6


def mosaic(samples):
    """One large image, and a sample that holds its boxes. The pieces must be of one size."""
    pieces = [sample.read() for sample in samples]
    image = np.vstack([np.hstack(pieces[start : start + COLUMNS]) for start in range(0, len(pieces), COLUMNS)])
    corners = [np.multiply(divmod(index, COLUMNS)[::-1], samples[0].size) for index in range(len(samples))]
    xyxy = np.vstack([sample.xyxy + np.tile(corner, 2) for sample, corner in zip(samples, corners, strict=True)])
    class_ids = np.concatenate([sample.class_ids for sample in samples])
    return image, replace(samples[0], size=image.shape[1::-1], xyxy=xyxy, class_ids=class_ids)


def tally(sample, seen, piece_size):
    """Objects found, false alarms, and those of them that lie across a join of two pieces."""
    matches = match_objects(sample, seen)
    corners = (seen.xyxy[matches < 0] + np.array([-1, -1, 1, 1])).reshape(-1, 2, 2)
    pieces = corners.clip(0, np.subtract(sample.size, 1)) // piece_size
    return np.array([(matches >= 0).sum(), len(corners), (pieces[:, 0] != pieces[:, 1]).any(axis=1).sum()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path, help="a run folder")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    detector = detection.Detector.load(args.model)
    validation, count = load_dataset(args.data).for_model(detector.card).val, COLUMNS * ROWS
    samples, piece = validation[: len(validation) // count * count], validation[0].size
    print(f"{sum(len(sample.xyxy) for sample in samples)} objects: found, false alarms, and those on joins")

    # An input of two thirds the side cuts each image into four tiles, with no join to take for a defect.
    small = tuple(side * 2 // 3 // STRIDE * STRIDE for side in detector.card.input_size)
    cutting = replace(detector, card=detector.card.model_copy(update={"input_size": small}))
    for name, look in (("One pass each", detector), ("Each in tiles", cutting)):
        print(name, sum(tally(sample, look(sample.read()), piece) for sample in samples))
    counts, times_s = 0, []
    for start in range(0, len(samples), count):
        image, whole = mosaic(samples[start : start + count])
        started = time.process_time()
        counts += tally(whole, detector(image), piece)
        times_s.append(time.process_time() - started)
    tracemalloc.start()
    detector(image)
    extra_mb, megapixels = tracemalloc.get_traced_memory()[1] / 1e6, image[..., 0].size / 1e6
    print(f"Mosaics {counts}: {megapixels:.1f} MP in {1000 * min(times_s):.0f} ms, with {extra_mb:.1f} MB more")


if __name__ == "__main__":
    main()
