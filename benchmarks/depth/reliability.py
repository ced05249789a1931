"""Whether the stated probabilities and standard deviations hold, on the public sets with ground truth."""

import argparse
from pathlib import Path

import numpy as np
from datasets import SETS, read_scenes

from stereo.depth import match_with_confidence
from stereo.depth.reliability import SEMI_GLOBAL

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help=f"The folder that holds {', '.join(SETS)}.")
parser.add_argument("--split", choices=("held-out", "tuning", "all"), default="held-out")
arguments = parser.parse_args()

TENTHS = range(4, 10)
titles = " | ".join(f"{10 * tenth} to {10 * tenth + 10}" for tenth in TENTHS)
print(f"| Stated %, and the share within 1 px | {titles} | Within one sigma % |\n" + "|---" * (len(TENTHS) + 2) + "|")
for name in SETS:
    scenes = read_scenes(arguments.data / name, arguments.split)
    for preset in ("fast", "accurate"):
        pixels = []
        for scene in scenes:
            found = match_with_confidence(scene.left, scene.right, 0, scene.levels - 1, preset, threads=1)
            error_px = np.abs(found.disparity_px - scene.truth)
            pixels.append(np.stack([error_px, found.confidence])[:, np.isfinite(error_px) & (found.confidence > 0)])
        error_px, confidence = np.hstack(pixels)
        tenths = [np.minimum(10 * confidence, 9).astype(int) == tenth for tenth in TENTHS]
        cells = [f"{100 * confidence[each].mean():.0f}, {100 * np.mean(error_px[each] <= 1):.0f}" for each in tenths]
        covered = 100 * np.mean(error_px <= SEMI_GLOBAL.sigma_px(confidence))
        print(f"| {name}, {preset} | {' | '.join(cells)} | {covered:.0f} |")
