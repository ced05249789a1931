"""What inferring the planes of plain paint adds, on simulated cabinets and on the public sets."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from datasets import SETS, Scene, read_scenes
from peer import side_by_side

from stereo import simulation
from stereo.depth import Rectification, match_with_confidence
from stereo.depth.paint_planes import infer_planes
from stereo.formats.images import to_rgb8


def cabinet(seed):
    geometry, scene = Rectification(simulation.stereo_rig(image_size=(640, 480))), simulation.cabinet_scene(seed)
    left, right = (simulation.render(scene, geometry.rig[name], seed=seed) for seed, name in enumerate(geometry.names))
    return Scene(
        "", left.image, right.image, geometry.focal_px * geometry.baseline_m / left.z_m + geometry.offset_px, 160
    )


def shares(scene, least, preset):
    """Give percentages of the pixels with a truth: right and wrong as measured, with planes, and inferred. Then ns."""
    found = match_with_confidence(scene.left, scene.right, least, least + scene.levels - 1, preset, threads=1)
    measured, everywhere = found.disparity_px, np.ones(scene.truth.shape, bool)
    job = partial(infer_planes, to_rgb8(scene.left), measured, found.confidence, everywhere)
    (inferred,), (seconds,) = side_by_side([job], repeats=3)
    limit_px = np.maximum(3, scene.truth / 20) if scene.is_kitti else 2
    errors = np.abs([measured, np.where(np.isnan(inferred), measured, inferred), inferred] - scene.truth)
    counts = np.stack([errors <= limit_px, errors > limit_px], axis=1).sum(axis=(2, 3))
    return *(100 * counts.ravel() / np.isfinite(scene.truth).sum()), 1e9 * seconds / measured.size


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help=f"The folder that holds {', '.join(SETS)}.")
parser.add_argument("--split", choices=("held-out", "tuning", "all"), default="held-out")
arguments = parser.parse_args()

sets = [("Simulated cabinets", -16, [cabinet(seed) for seed in range(6)])]
sets += [("More of them", -16, [cabinet(seed) for seed in range(6, 30)])]
sets += [(name, 0, read_scenes(arguments.data / name, arguments.split)) for name in SETS]
print("| Right, wrong % | Preset | Measured | With planes | Inferred alone | ns a pixel |\n" + "|---" * 6 + "|")
for title, least, scenes in sets:
    for preset in ("fast", "accurate"):
        *pairs, ns = np.mean([shares(scene, least, preset) for scene in scenes], axis=0)
        cells = " | ".join(f"{right:.1f}, {wrong:.2f}" for right, wrong in np.reshape(pairs, (3, 2)))
        print(f"| {title} ({len(scenes)}) | {preset} | {cells} | {ns:.0f} |")
