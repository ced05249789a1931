"""How much of a real scene gets a depth although all of it lies outside the range."""

import argparse
from pathlib import Path

import numpy as np
from datasets import SETS, read_scenes
from peer import sgbm

import stereo

LEVELS, GAP_PX = 48, 4
MATCHERS = {
    "SGBM 3-way": lambda pair, least: sgbm(*pair, LEVELS, least),
    "fast": lambda pair, least: stereo.match(*pair, least, least + LEVELS - 1),
    "accurate": lambda pair, least: stereo.match(*pair, least, least + LEVELS - 1, "accurate"),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help=f"The folder that holds {', '.join(SETS)}.")
arguments = parser.parse_args()

scenes = [scene for name in SETS for scene in read_scenes(arguments.data / name)]
for name, match in MATCHERS.items():
    shares = [
        np.isfinite(match((scene.left, scene.right), least)).mean()
        for scene in scenes
        for least in (-GAP_PX - LEVELS, int(np.nanmax(scene.truth)) + GAP_PX)
    ]
    print(f"{name}: {np.mean(shares):.1%} of the image, and at worst {max(shares):.1%}")
