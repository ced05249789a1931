"""Speed and working memory on a simulated 2448x2048 pair, and the gain from a second thread."""

import argparse
import multiprocessing
import time
import tracemalloc
from functools import partial

import cv2
import numpy as np
from peer import matchers, side_by_side

import stereo

RANGES = {256: 0, 900: 140}  # levels: the first disparity


def slanted_pair(size, least, levels):
    """A textured floor whose disparity spans most of the range, and that disparity."""
    (width, height), random = size, np.random.default_rng(0)
    texture = cv2.GaussianBlur(
        random.normal(128, 120, (height, width + least + levels)).astype(np.float32), (0, 0), 1.5
    )
    x, y = np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32))
    disparity = least + levels * (0.3 + 0.4 * y / height)
    views = texture[:, :width], cv2.remap(texture, x + disparity, y, cv2.INTER_CUBIC)
    return [(view + random.normal(0, 2, view.shape)).clip(0, 255).astype(np.uint8) for view in views], disparity


def peak_mb(job):
    """Count what a job allocates through NumPy and OpenCV's arrays, its result included."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def speed():
    print("| Levels | Matcher | s | Speed x SGBM | Within 1 px % | MB, one thread | MB, two |\n" + "|---" * 7 + "|")
    for levels, least in RANGES.items():
        pair, truth = slanted_pair((2448, 2048), least, levels)
        # SGBM takes multiples of 16.
        jobs = matchers(*pair, -(-levels // 16) * 16, least)
        disparities, seconds = side_by_side(jobs.values(), repeats=2)
        for (name, job), disparity, taken in zip(jobs.items(), disparities, seconds, strict=True):
            memory = [f"{peak_mb(partial(job, threads=n)):.0f}" if name in ("fast", "accurate") else "" for n in (1, 2)]
            right = 100 * np.mean(np.abs(disparity - truth) < 1)
            print(
                f"| {levels} | {name} | {taken:.2f} | {seconds[0] / taken:.2f} | {right:.1f} | {' | '.join(memory)} |"
            )


def matching_job(size, levels, preset):
    pair, _ = slanted_pair(size, 0, levels)
    return partial(stereo.match, *pair, 0, levels - 1, preset)


def serve(pipe):
    while True:
        *case, calls = pipe.recv()
        job = matching_job(*case)
        job(threads=1)
        pipe.send("ready")
        while pipe.recv():
            pipe.send([job(threads=1).size for _ in range(calls)])


def threads():
    print("| Size, levels | Preset | Two threads | Two processes | Ratio | Same output |\n" + "|---" * 6 + "|")
    pipe, other_end = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=serve, args=(other_end,), daemon=True)
    process.start()
    for size, levels, calls in [((720, 490), 96, 8), ((1280, 960), 128, 3), ((2448, 2048), 256, 1)]:
        for preset in ("fast", "accurate"):
            job = matching_job(size, levels, preset)
            pipe.send((size, levels, preset, calls))
            pipe.recv()

            def repeated(threads, beside_process=False, job=job, calls=calls):
                if beside_process:
                    pipe.send(True)
                result = [job(threads=threads) for _ in range(calls)][-1]
                if beside_process:
                    pipe.recv()
                return result

            jobs = [partial(repeated, *each) for each in [(1,), (2,), (1, True)]]
            results, (one, two, both) = side_by_side(jobs, repeats=3, clock=time.perf_counter)
            pipe.send(False)
            by_threads, by_processes, same = one / two, 2 * one / both, np.array_equal(*results[:2], equal_nan=True)
            print(
                f"| {size[0]}x{size[1]}, {levels} | {preset} | {by_threads:.2f}x | {by_processes:.2f}x "
                f"| {by_threads / by_processes:.2f} | {same} |"
            )
    process.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("speed", "threads"))
    {"speed": speed, "threads": threads}[parser.parse_args().part]()
