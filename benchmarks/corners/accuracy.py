"""RMS distance of found points from the truth, in pixels, on simulated photos: python benchmarks/corners/accuracy.py"""

import cv2
import numpy as np
import photos
from opencv import finders

from stereo.calibration import parse_board

BOARDS = ("chessboard:9x6:25mm", "charuco:8x6:30mm:22mm:4x4_50", "aprilgrid:5x4:40mm:0.3", "circles:8x6:25mm:14mm")
CONDITIONS = {
    "sharp": {"blur_px": 0.7, "noise": 2},
    "blurred, noisy": {"blur_px": 1.5, "noise": 5},
    "uneven light": {"blur_px": 1.0, "noise": 2, "uneven": True},
}
VIEWS = 6


def error_px(found, truths):
    """Measure each point from the nearest true one, since OpenCV's order may be turned or mirrored."""
    misses = [
        np.linalg.norm(pixels[:, None] - truth, axis=2).min(axis=1)
        for pixels, truth in zip(found, truths, strict=True)
        if pixels is not None
    ]
    return (float(np.sqrt(np.nanmean(np.square(misses)))) if misses else np.inf), len(misses)


def compare(board, lens):
    camera, random = photos.camera(lens), np.random.default_rng(0)
    sharp, truths = zip(*photos.sharp_views(board, camera, VIEWS), strict=True)
    for condition, settings in CONDITIONS.items():
        images = [photos.degraded(image, random, **settings) for image in sharp]
        sightings = [board.sight(image) for image in images]
        first = error_px([seen and seen.first_pixels for seen in sightings], truths)
        second = error_px([seen and seen.pixels_through(camera) for seen in sightings], truths)
        theirs = {name: error_px(map(find, images), truths) for name, find in finders(board).items() if "," not in name}
        best = min(theirs, key=lambda name: theirs[name][0])
        cells = [f"{error:.3f} ({views})" if views else "none found" for error, views in (first, second, theirs[best])]
        print(f"| {type(board).__name__} | {lens} | {condition} | " + " | ".join(cells) + f" | {best} |", flush=True)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    print(
        "| Board | Lens | Photos | Ours, px (views) | With the lens known | OpenCV | Its best finder |\n"
        + "|---" * 7
        + "|"
    )
    for text in BOARDS:
        for lens in ("brown", "fisheye"):
            compare(parse_board(text), lens)
