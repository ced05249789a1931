"""Lossless recording of simulated 1920x1200 pairs: ours beside loops with cv2.imwrite to PNG."""

import os
import statistics
import tempfile
import time
from pathlib import Path

import cv2

from stereo import simulation
from stereo.capture import record

SETS, ROUNDS = 20, 5
STORED = [cv2.IMWRITE_PNG_COMPRESSION, 0, cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE]


def imwrite_loop(options):
    def write(sets, folder):
        for index, frames in enumerate(sets):
            for name, image in frames.items():
                cv2.imwrite(str(folder / f"{name}{index}.png"), image, options)

    return write


def measure(write, frames):
    """Sets a second into the system's cache, the same until they are on the disk, and MB a set."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        write([frames] * SETS, Path(folder))
        cached_s = time.perf_counter() - started
        files = list(Path(folder).rglob("*.png"))
        for path in files:
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        flushed_s = time.perf_counter() - started
        return SETS / cached_s, SETS / flushed_s, sum(path.stat().st_size for path in files) / SETS / 1e6


if __name__ == "__main__":
    rig = simulation.stereo_rig(image_size=(1920, 1200))
    [colour] = simulation.SimulatedSource(rig, [simulation.cabinet_scene(0)])
    grey = {name: cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for name, image in colour.items()}
    writers = {
        "Rigsight": record,
        "Rigsight, compress=True": lambda sets, folder: record(sets, folder, compress=True),
        "cv2.imwrite": imwrite_loop([]),
        "cv2.imwrite, no compression": imwrite_loop(STORED),
    }
    for kind, frames in {"Grey": grey, "RGB": dict(colour)}.items():
        rounds = [[measure(write, frames) for write in writers.values()] for _ in range(ROUNDS)]
        rows = [[statistics.median(each) for each in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)]
        print(kind)
        for name, (cached, flushed, megabytes) in zip(writers, rows, strict=True):
            print(
                f"  {name:28} {cached:6.1f} sets/s (ours {rows[0][0] / cached:5.2f}x)   flushed {flushed:6.1f} "
                f"(ours {rows[0][1] / flushed:5.2f}x)   {megabytes:.1f} MB a set"
            )
