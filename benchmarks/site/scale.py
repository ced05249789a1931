"""A view's time at 10 and 1,000 assets, and after 10 and 100 visits: python benchmarks/site/scale.py FOLDER

The sites are built once, in FOLDER. The first ten assets are simulated cabinets, and the rest are quicker to make.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import chain
from pathlib import Path
from statistics import median

import numpy as np

from detection import Inspector, run_inspection
from detection.site import Site
from stereo import DepthEstimator, Rig, simulation
from stereo.capture import record
from stereo.support.errors import InputError

RIG = simulation.stereo_rig(image_size=(480, 360))
ESTIMATOR = DepthEstimator(RIG, threads=1)
REPEATS = 5


def photo(seed, revisit=None):
    scene = simulation.cabinet_scene(seed, defects=0, revisit=revisit)
    return dict(next(iter(simulation.SimulatedSource(RIG, [scene], seed=seed))))


def size_kb(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1000


def posters():
    """Endless flat doors, each a new collage of other cabinets' parts, with the rig that sees them."""
    random, pictures = np.random.default_rng(0), [photo(seed)["left"] for seed in range(100, 130)]
    matrix, lens, shift = RIG["left"].matrix, np.zeros(5), np.array([-0.08, 0, 0])
    rig = Rig.from_opencv(matrix, lens, matrix, lens, np.eye(3), shift, image_size=(480, 360))
    estimator, disparity_px = DepthEstimator(rig, (0.5, 1.5), threads=1), round(0.08 * matrix[0, 0] / 0.8)

    def tile():
        x, y = random.integers((360, 240))
        return pictures[random.integers(len(pictures))][y : y + 120, x : x + 120]

    while True:
        door = np.vstack([np.hstack([tile() for _ in range(5)]) for _ in range(3)])
        crops = {"left": door[:, :480], "right": door[:, disparity_px:][:, :480]}
        yield estimator, {name: crop ^ random.integers(0, 2, crop.shape, np.uint8) for name, crop in crops.items()}


def with_assets(folder, counts):
    site = Site(folder / "growing", create=True)
    assets = enumerate(chain(((ESTIMATOR, photo(seed)) for seed in range(1, 11)), posters()), 1)
    for count in counts:
        while not (folder / f"{count} assets").exists():
            number, (estimator, frames) = next(assets)
            with suppress(InputError):  # Too much glare, for one.
                site.add_baseline(estimator, [frames], f"cabinet {number}")
            if len(site.assets) == count:
                shutil.copytree(site.folder, folder / f"{count} assets")
    return [folder / f"{count} assets" for count in counts]


def with_visits(folder, frames, counts):
    """Each visit is the same view with new noise, and shows the same defect."""
    if not (folder / f"{counts[-1]} visits").exists():
        site, random = Site(shutil.copytree(folder / "10 assets", folder / "visited")), np.random.default_rng(0)
        for number in range(1, counts[-1] + 1):
            noisy = {name: image ^ random.integers(0, 2, image.shape, np.uint8) for name, image in frames.items()}
            day = datetime(2020, 1, 1) + timedelta(days=number)
            run_inspection(Inspector(ESTIMATOR, site), [noisy], folder / "out", visited=day, overwrite=True)
            if number in counts:
                shutil.copytree(site.folder, folder / f"{number} visits")
    return [folder / f"{count} visits" for count in counts]


def cpu_s(job):
    def used():
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    started = used()
    job()
    return used() - started


def compare(folder, sites, frames):
    record([frames], folder / "visit", overwrite=True)
    RIG.save(folder / "rig.json", overwrite=True)
    program = [
        Path(sys.executable).with_name("stereo-detect"),
        "inspect",
        folder / "visit",
        "--rig",
        folder / "rig.json",
    ]
    jobs = {}
    for site in sites:
        inspector = Inspector(
            ESTIMATOR, Site(shutil.copytree(site, folder / f"{site.name}, timed", dirs_exist_ok=True))
        )
        command = [*program, "--site", inspector.site.folder, "-o", folder / "out", "--overwrite"]
        assert [one.asset for one in inspector(frames).findings] == ["cabinet 3"]
        jobs[site] = [
            lambda one=inspector: one(frames),
            lambda one=inspector: run_inspection(one, [frames], folder / "out", overwrite=True),
            lambda command=command: subprocess.run(command, capture_output=True),
        ]
    times = [{site: list(map(cpu_s, own)) for site, own in jobs.items()} for _ in range(REPEATS)]
    for site in sites:
        medians = (median(one[site][column] for one in times) for column in range(3))
        print(f"| {site.name} | {' | '.join(f'{1000 * one:.0f} ms' for one in medians)} | {size_kb(site):,.0f} kB |")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--assets", type=int, default=1000)
args = parser.parse_args()
view = photo(3, simulation.Revisit(move_m=0.05, turn_rad=0.1, add=["burn"]))
print("| Site | A view | Stored, with a report | The command | On disk |\n|---|---|---|---|---|")
compare(args.folder, with_assets(args.folder, [10, args.assets]), view)
compare(args.folder, with_visits(args.folder, view, [10, 100]), view)
