"""Error, density and speed beside tuned SGBM, on the public sets with ground truth."""

import argparse
from pathlib import Path

import numpy as np
from datasets import SETS, read_scenes, score
from peer import matchers, side_by_side

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help=f"The folder that holds {', '.join(SETS)}.")
parser.add_argument("--split", choices=("held-out", "tuning", "all"), default="held-out")
arguments = parser.parse_args()

print(
    "| Set | Matcher | Error % | x SGBM | Density % | Wrong among measured % | ms | Speed x SGBM |\n" + "|---" * 8 + "|"
)
for name in SETS:
    scenes, rows = read_scenes(arguments.data / name, arguments.split), []
    for scene in scenes:
        jobs = matchers(scene.left, scene.right, scene.levels)
        disparities, seconds = side_by_side(jobs.values())
        rows.append(np.column_stack([[score(disparity, scene) for disparity in disparities], 1000 * seconds]))
    means = np.mean(rows, axis=0)
    for matcher, (error, density, wrong, ms) in zip(jobs, means, strict=True):
        print(
            f"| {name} ({len(scenes)}) | {matcher} | {error:.2f} | {error / means[0, 0]:.2f} | {density:.1f} "
            f"| {wrong:.2f} | {ms:.1f} | {means[0, 3] / ms:.2f} |"
        )
