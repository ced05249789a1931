"""Simulated cabinets, partly hidden by cables, as a data set with stereo input from our own matcher."""

from dataclasses import replace
from pathlib import Path

import stereo
from detection.data import Dataset, load_dataset, prepare
from stereo.simulation import SimulatedSource, cabinet_scene, save_simulation, stereo_rig

SEEDS = {"train": range(200_000, 200_120), "val": range(300_000, 300_060)}


def cabinet_dataset(folder: Path, *, with_stereo: bool, subtle: bool) -> Dataset:
    """Render and prepare the set, unless `folder` holds it already. Without stereo, the images are the same."""
    rig, splits = stereo_rig(), {}
    for split, seeds in SEEDS.items():
        raw, prepared = folder / f"{split}-raw", folder / split
        if not raw.exists():
            scenes = (cabinet_scene(seed, defects=10, cables=3, subtle=subtle) for seed in seeds)
            save_simulation(SimulatedSource(rig, scenes, seed=seeds[0]), raw)
        if not prepared.exists():
            prepare([stereo.Recording(raw)], stereo.DepthEstimator(rig, range_m=(0.4, 1.6)), prepared)
        dataset = load_dataset(prepared)
        splits[split] = tuple(
            # Each frame shows another cabinet, so the recording needn't stay on one side of a split.
            replace(sample, group=None, stereo_path=sample.stereo_path if with_stereo else None)
            for sample in dataset.train + dataset.val
        )
    return Dataset(dataset.class_names, **splits)
