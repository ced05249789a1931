"""Time `audit` on sets of growing size, and count the planted copies that it finds.

    python benchmarks/datasets/duplicates.py PHOTOS WORK

Each image is a collage of four crops from the photos below PHOTOS. The sets are kept in WORK.
"""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np

from detection.data import audit, load_dataset
from detection.data.duplicates import MIN_CORRELATION, related_clusters, signatures
from stereo.formats.media import is_image_file, walk

CROP = 96
COPIES = 200


def write_set(folder, photos, count):
    """Validation is a fifth of the set. Its first images are mirrored or turned, shrunk and compressed copies."""
    random, trained = np.random.default_rng(count), count * 4 // 5

    def crop():
        photo = photos[random.integers(len(photos))]
        y, x = (random.integers(side - CROP) for side in photo.shape[:2])
        return photo[y : y + CROP, x : x + CROP]

    def write(split, index, image, quality):
        cv2.imwrite(str(folder / split / f"{index}.jpg"), image, [cv2.IMWRITE_JPEG_QUALITY, quality])
        (folder / split / f"{index}.txt").write_text("0 0.5 0.5 0.2 0.2")

    for split in ("train", "val"):
        (folder / split).mkdir(parents=True, exist_ok=True)
    for index in range(count - COPIES):
        image = np.vstack([np.hstack([crop(), crop()]) for _ in range(2)])
        write("train" if index < trained else "val", index, image, 90)
        if index < COPIES:
            copy = np.rot90(np.fliplr(image) if index % 8 < 4 else image, index)
            write("val", index, cv2.resize(copy, None, fx=0.7, fy=0.7, interpolation=cv2.INTER_AREA), 30)
    (folder / "classes.txt").write_text("object")


def every_pair(first, second):
    """For each of `first`, whether any of `second` is a duplicate in any orientation."""
    views = [np.rot90(each, turns, (1, 2)).reshape(len(first), -1) for each in (first, first.mT) for turns in range(4)]
    columns = second.reshape(len(second), -1).T
    return np.max([(view @ columns).max(axis=1) for view in views], axis=0) >= MIN_CORRELATION


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("work", type=Path)
    args = parser.parse_args()
    cv2.setNumThreads(1)
    photos = [cv2.imread(str(path)) for path in filter(is_image_file, walk(args.photos))]
    photos = [photo for photo in photos if min(photo.shape[:2]) > CROP]
    for count in (2000, 20000):
        folder = args.work / str(count)
        if not (folder / "classes.txt").exists():
            write_set(folder, photos, count)
        dataset, labels_s = timed(load_dataset, folder)
        (val, train), images_s = timed(list, map(signatures, (dataset.val, dataset.train)))
        found, audit_s = timed(audit, dataset)
        exact, exact_s = timed(every_pair, val, train)
        _, split_s = timed(related_clusters, dataset.train + dataset.val)
        planted = sum(Path(later).name == Path(earlier).name for later, earlier in found.leaks)
        print(
            f"{count} images: labels {labels_s:.2f} s, thumbnails {images_s:.2f} s, audit {audit_s:.2f} s, "
            f"grouping for a split {split_s:.2f} s; {planted} of {COPIES} copies and {len(found.leaks)} leaks in all; "
            f"every pair finds {exact.sum()} in {exact_s:.2f} s"
        )


if __name__ == "__main__":
    main()
