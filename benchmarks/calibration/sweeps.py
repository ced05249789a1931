"""Error against the truth as one thing changes, on simulated corners: python benchmarks/calibration/sweeps.py PLOT"""

import sys
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from matplotlib.figure import Figure
from simulated import errors_of, observe, rms, solvers
from tables import print_table

SEEDS = range(100, 104)
USUAL = {"noise_px": 0.2, "views": 20, "tilt_deg": 40, "cameras": 2}
SWEEPS = {
    "noise_px": (0.05, 0.2, 0.8),
    "views": (5, 10, 20, 40),
    "tilt_deg": (2, 10, 20, 40),
    "cameras": (2, 3, 4),
}
MEASURES = ("focal px", "baseline mm")


def with_outliers(pixels, random):
    wild = random.random(pixels.shape[:2]) < 0.02
    pixels[wild] += random.normal(0, 10, (wild.sum(), 2))


def with_reversed_view(pixels, random):
    pixels[3] = pixels[3, ::-1].copy()


def with_exchanged_views(pixels, random):
    pixels[[3, 4]] = pixels[[4, 3]]


FAULTS = {"2% outliers": with_outliers, "one reversed": with_reversed_view, "two out of step": with_exchanged_views}


@cache
def measure(fault=None, **settings):
    """Give each method's RMS errors over the seeds; NaN if it refused any."""
    found = {}
    for seed in SEEDS:
        truth, observations = observe(seed=seed, **settings)
        if fault:
            right = observations.pixels["right"].copy()
            fault(right, np.random.default_rng(seed))
            observations = replace(observations, pixels={**observations.pixels, "right": right})
        for method, solve in solvers(truth).items():
            found.setdefault(method, []).append(errors_of(solve, observations, truth))
    return {method: [rms(column) for column in np.transpose(errors)] for method, errors in found.items()}


def plot(results, path):
    figure = Figure(figsize=(11, 5), layout="constrained")
    axes = figure.subplots(len(MEASURES), len(SWEEPS), sharex="col")
    for column, (setting, values) in enumerate(SWEEPS.items()):
        for row, measure_name in enumerate(MEASURES):
            for method, marker in zip(results[setting, values[0]], "osx", strict=False):
                errors = [results[setting, value][method][row] for value in values]
                axes[row, column].loglog(values, errors, marker=marker, fillstyle="none", label=method)
            axes[row, 0].set_ylabel(f"RMS error, {measure_name}")
        axes[-1, column].set_xticks(values, list(map(str, values)))
        axes[-1, column].set_xticks([], minor=True)
        axes[-1, column].set_xlabel(setting)
    axes[0, 0].legend()
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    cv2.setNumThreads(1)
    results = {(setting, value): measure(**USUAL | {setting: value}) for setting in SWEEPS for value in SWEEPS[setting]}
    results |= {("fault", name): measure(fault, **USUAL) for name, fault in FAULTS.items()}
    methods = list(next(iter(results.values())))
    print_table(
        ["Setting", *(f"{method} {measure_name}" for measure_name in MEASURES for method in methods)],
        [
            [f"{setting}: {value}", *(errors[method][row] for row in range(len(MEASURES)) for method in methods)]
            for (setting, value), errors in results.items()
        ],
    )
    plot(results, sys.argv[1])
