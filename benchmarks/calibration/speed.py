"""CPU time and memory of the solve, on one thread: python benchmarks/calibration/speed.py"""

import tracemalloc

import cv2
import peers
from simulated import observe, solvers
from tables import print_table


def fastest_s(solve, observations, repeats):
    return min(solve(observations).cpu_s for _ in range(repeats))


def against_peers():
    for cameras, views in [(2, 20), (2, 100), (8, 100)]:
        truth, observations = observe(cameras=cameras, views=views)
        methods = solvers(truth, "brown")
        ours = fastest_s(methods["Rigsight"], observations, 6)
        theirs = [
            fastest_s(peers.opencv, observations, 2) if cameras == 2 else None,
            fastest_s(peers.opencv_multiview, observations, 2) if hasattr(cv2, "calibrateMultiview") else None,
            fastest_s(methods["mrcal"], observations, 2) if "mrcal" in methods else None,
        ]
        auto = fastest_s(peers.rigsight, observations, 2)
        yield [f"{cameras} x {views}", ours, *theirs, min(filter(None, theirs)) / ours, auto]


def growth():
    for views in (100, 300, 1000):
        truth, observations = observe(views=views)
        solve = solvers(truth, "brown")["Rigsight"]
        cpu_s = fastest_s(solve, observations, 3)
        tracemalloc.start()
        solve(observations)
        peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        yield [views, cpu_s, peak_mb]


if __name__ == "__main__":
    cv2.setNumThreads(1)
    header = [
        "Cameras x views",
        "Rigsight s",
        "stereoCalibrate",
        "calibrateMultiview",
        "mrcal",
        "Speed-up",
        "With auto s",
    ]
    print_table(header, against_peers())
    print_table(["Views of 2 cameras", "Seconds", "Peak MB"], growth())
