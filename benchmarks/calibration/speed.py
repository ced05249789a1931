"""CPU time and memory of the solve, on one thread: python benchmarks/calibration/speed.py"""

import tracemalloc

import cv2
import numpy as np
import peers
from simulated import observe, solvers
from tables import print_table

ROUNDS = 4


def fastest_s(solve, observations, repeats):
    return min(solve(observations).cpu_s for _ in range(repeats))


def against_peers():
    for cameras, views in [(2, 20), (2, 100), (8, 100)]:
        truth, observations = observe(cameras=cameras, views=views)
        methods = [
            peers.rigsight,
            solvers(truth, "brown")["Rigsight"],
            peers.opencv if cameras == 2 else None,
            peers.opencv_multiview if hasattr(cv2, "calibrateMultiview") else None,
            solvers(truth).get("mrcal"),
        ]
        # In turn, so that all meet the same load on the machine.
        rounds = [[solve(observations).cpu_s if solve else np.nan for solve in methods] for _ in range(ROUNDS)]
        default, brown, *theirs = np.min(rounds, axis=0)
        cells = [None if np.isnan(cpu_s) else cpu_s for cpu_s in theirs]
        yield [f"{cameras} x {views}", default, *cells, np.nanmin(theirs) / default, brown, np.nanmin(theirs) / brown]


def growth():
    for views in (100, 300, 1000):
        observations, solve = observe(views=views)[1], peers.rigsight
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
        "With Brown s",
        "Its speed-up",
    ]
    print_table(header, against_peers())
    print_table(["Views of 2 cameras", "Seconds", "Peak MB"], growth())
