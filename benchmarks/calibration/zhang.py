"""Refit Zhang's published corners: python benchmarks/calibration/zhang.py FOLDER"""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from tables import print_table

import stereo

PUBLISHED = {
    "alpha": 832.5,
    "beta": 832.53,
    "gamma": 0.204494,
    "u0": 303.959,
    "v0": 206.585,
    "k1": -0.228601,
    "k2": 0.190353,
}

folder = Path(sys.argv[1])
plane_m = np.loadtxt(folder / "Model.txt").reshape(-1, 2) * 0.0254
# His board is 64 separate squares, so only its points are described here.
board = SimpleNamespace(points_m=np.pad(plane_m, [(0, 0), (0, 1)]), symmetries=(np.arange(len(plane_m)),))
pixels = [np.loadtxt(folder / f"data{view}.txt").reshape(-1, 2) for view in range(1, 6)]
observations = stereo.Observations(board, {"camera": pixels}, {"camera": (640, 480)})
calibration = stereo.calibrate(
    observations, "brown", skew=True, fixed=("p1", "p2", "k3"), flat_board=True, robust=False
)
camera = calibration.rig["camera"]
found = [*camera.matrix[[0, 1, 0, 0, 1], [0, 1, 1, 2, 2]], *camera.distortion[:2], calibration.rms_px]
print_table(
    ["", *PUBLISHED, "RMS px"],
    [["Zhang", *map(str, PUBLISHED.values()), None], ["Rigsight", *(f"{value:.6g}" for value in found)]],
)
