"""Time to find a board, and boards found: python benchmarks/corners/speed.py DATA [SET ...]

The set "simulated" has large sharp boards on a plain wall, which is OpenCV's easiest case; "empty" has no board.
"""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np
import photos
from opencv import finders

from stereo.calibration import Charuco, Chessboard, CircleGrid

BOARD = Chessboard((9, 6), 0.025)
OTHER_BOARDS = (Charuco((8, 6), 0.03, 0.022, "4x4_50"), CircleGrid((8, 6), 0.025, 0.014))
WIDTHS = (1280, 2560)


def timed(find, images, repeats=1):
    """Give what was found in each image, and the CPU milliseconds that it took."""
    found, times = [], []
    for image in images:
        started = time.process_time()
        for _ in range(repeats):
            pixels = find(image)
        times.append(1000 * (time.process_time() - started) / repeats)
        found.append(0 if pixels is None else int(np.isfinite(pixels[:, 0]).sum()))
    return np.array(found), np.array(times)


def compare(name, board, images):
    timed(board.detect, images)  # Compiles whatever any image needs.
    ours, our_ms = timed(board.detect, images)
    theirs = {
        finder: timed(lambda image, find=find: find(photos.eight_bit(image)), images)
        for finder, find in finders(board).items()
    }
    either = np.max([found for found, _ in theirs.values()], axis=0)
    # A setting that is quick because it gives up on a fifth of the boards isn't one that anybody would use.
    able = [finder for finder, (found, _) in theirs.items() if (found > 0).sum() >= 0.8 * (either > 0).sum()]
    fastest = min(able, key=lambda finder: theirs[finder][1].mean())
    their_ms = theirs[fastest][1]
    cells = [
        f"{name}, {images[0].size / 1e6:.1f} MP",
        f"{(ours > 0).sum()} / {(either > 0).sum()} / {len(images)}",
        f"{((ours == 0) & (either > 0)).sum()}",
        f"{ours.sum()} / {either.sum()}",
        f"{our_ms.mean():.1f} ({np.median(our_ms):.1f})",
        f"{their_ms.mean():.1f} ({np.median(their_ms):.1f})",
        f"{fastest}: {(theirs[fastest][0] > 0).sum()}",
        f"{their_ms.mean() / our_ms.mean():.1f}x ({np.median(their_ms) / np.median(our_ms):.1f}x)",
    ]
    print("| " + " | ".join(cells) + " |", flush=True)


def simulated(board, width, views):
    random = np.random.default_rng(0)
    sharp = photos.sharp_views(board, photos.camera("brown", width), views, rays_per_side=1)
    return [photos.degraded(view.image, random, blur_px=0.9, noise=2) for view in sharp]


def without_boards(data):
    """Print our time on frames with no board, beside that on a frame of the same size with one."""
    scene = cv2.imread(str(min((data / "depth/middeval3q").rglob("im0.png"))), cv2.IMREAD_GRAYSCALE)
    random = np.random.default_rng(0)
    print("| Frame | With a board, ms | Blank | Dark noise | Strong noise | Cluttered photo |\n" + "|---" * 6 + "|")
    for board, width in [(BOARD, width) for width in WIDTHS] + [(board, WIDTHS[0]) for board in OTHER_BOARDS]:
        boards = simulated(board, width, views=3)
        shape = height, _ = boards[0].shape
        frames = [
            np.full(shape, 128, np.uint8),
            random.normal(8, 4, shape).clip(0).astype(np.uint8),
            random.normal(128, 30, shape).clip(0, 255).astype(np.uint8),
            np.tile(scene, (height // len(scene) + 1, width // scene.shape[1] + 1))[:height, :width].copy(),
        ]
        board.detect(boards[0])
        with_ms, (found, without_ms) = timed(board.detect, boards, 10)[1].mean(), timed(board.detect, frames, 10)
        cells = [
            f"{ms:.1f} ({ms / with_ms:.1f}x)" + " FALSE BOARD" * bool(hit)
            for ms, hit in zip(without_ms, found, strict=True)
        ]
        print(f"| {type(board).__name__}, {width}x{height} | {with_ms:.1f} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", default=[*photos.SETS, "simulated", "empty"])
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    columns = (
        "Set | Boards: ours / any OpenCV / images | Only OpenCV | Points | Ours, ms | OpenCV, ms | Its finder: boards"
    )
    print(f"| {columns} | Speed |\n" + "|---" * 8 + "|")
    for name in arguments.sets:
        if name == "simulated":
            for width in WIDTHS:
                compare(name, BOARD, simulated(BOARD, width, views=6))
        elif name == "empty":
            print()
            without_boards(arguments.data)
        else:
            compare(name, *photos.public_set(arguments.data, name))
