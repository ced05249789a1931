"""How often 95% intervals hold the truth, on simulated corners: python benchmarks/calibration/intervals.py"""

import numpy as np
from simulated import observe
from tables import print_table

import stereo
from stereo.calibration.verdict import parameter_intervals

SEEDS = range(1000, 1200)
LABELS = ("fx", "fy", "cx", "cy", "baseline_m")


def covered(calibration, truth):
    """Tell for each of the last camera's parameters whether its interval holds the truth."""
    name = truth.names[-1]
    true_values = [*truth[name].intrinsics[:4], truth.baseline_m(truth.names[0], name)]
    intervals = parameter_intervals(calibration.rig)[name]
    return [intervals[label].covers(value) for label, value in zip(LABELS, true_values, strict=True)]


def shares(hits):
    return [f"{share:.1%}" for share in np.mean(hits, axis=0)]


def coverage(**settings):
    runs = (observe(seed=seed, **settings) for seed in SEEDS)
    return shares([covered(stereo.calibrate(observations), truth) for truth, observations in runs])


if __name__ == "__main__":
    cases = [{"views": 20, "noise_px": 0.2}, {"views": 8, "noise_px": 0.5}]
    rows = ([f"{case['views']} views, {case['noise_px']} px", *coverage(**case)] for case in cases)
    print_table(["Case", *LABELS], rows)
