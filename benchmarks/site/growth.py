"""Growth by a third on simulated cabinets, through `run_inspection`: python benchmarks/site/growth.py CACHE FIRST LAST

Each cabinet gets a baseline, a visit with new defects, and a visit at which every second one has grown. Each visit
is from up to 15 cm and 15 degrees off the first, under another lamp. Renders are kept in the cache folder.
"""

import argparse
import pickle
import tempfile
from collections import Counter
from datetime import datetime
from pathlib import Path

import numpy as np

from detection import Inspector, run_inspection
from detection.boxes import areas, intersections
from detection.site import Site
from stereo import DepthEstimator, simulation
from stereo.support.errors import InputError

RIG = simulation.stereo_rig(image_size=(1280, 960))
ESTIMATOR = DepthEstimator(RIG, threads=1)
LABELS = ["crack", "dent", "fouling", "condensation", "burn", "hole", "rag"]
DEFECTS = 5


def scenes(seed):
    def cabinet(revisit=None):
        return simulation.cabinet_scene(seed, defects=0, subtle=seed % 3 == 0, revisit=revisit)

    random = np.random.default_rng(seed)
    for attempt in range(100):
        labels = random.choice(LABELS, max(DEFECTS - attempt // 5, 1), replace=False).tolist()
        grow = dict.fromkeys(range(seed % 2, len(labels), 2), 4 / 3)
        try:
            later = simulation.Revisit(seed=1, add=labels), simulation.Revisit(seed=2, add=labels, grow=grow)
            return [cabinet(), *map(cabinet, later)], labels, grow
        except InputError:  # This cabinet has no bay for one of them.
            continue
    raise SystemExit(f"Cabinet {seed} has no room for a defect.")


def photographed(cache, seed):
    """Each visit's images, and the rectified box of each defect in sight, by its index."""
    if not (path := cache / f"{seed}.pickle").exists():
        visits, labels, grow = scenes(seed)
        shots = []
        for frames, scene, views in simulation.SimulatedSource(RIG, visits, seed=seed).with_truth():
            boxes = ESTIMATOR.rectification.boxes_to_rectified("left", views["left"].xyxy)
            shots.append((dict(frames), dict(zip(map(scene.defects.index, views["left"].defects), boxes, strict=True))))
        cache.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps((shots, labels, grow)))
    return pickle.loads(path.read_bytes())


def on(box, findings):
    """The findings that lie mostly on a true box, or that cover most of it."""
    shared = [intersections(one.xyxy[None], box[None]).item() for one in findings]
    smaller = [min(areas(np.array([one.xyxy, box]))) for one in findings]
    return [one for one, both, least in zip(findings, shared, smaller, strict=True) if both > 0.3 * least]


def outcomes(cache, seed, folder):
    (baseline, *later), labels, grow = photographed(cache, seed)
    site = Site(folder / "site", create=True)
    try:
        site.add_baseline(ESTIMATOR, [baseline[0]], "cabinet")
    except InputError as error:
        print(f"Cabinet {seed} is left out. {error}")
        return
    first, second = (
        run_inspection(Inspector(ESTIMATOR, site), [images], folder / str(month), visited=datetime(2026, month, 1))
        for month, (images, _) in enumerate(later, 1)
    )
    for index in later[0][1].keys() & later[1][1].keys():
        before, after = on(later[0][1][index], first.findings), on(later[1][1][index], second.findings)
        said = {one.change for one in after}
        outcome = next((change for change in ("grown", "new", "unchanged") if change in said), "missed now")
        yield labels[index], index in grow, outcome if before else "missed before", before, after


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("seeds", type=int, nargs=2)
    args = parser.parse_args()
    tally = Counter()
    for seed in range(args.seeds[0], args.seeds[1] + 1):
        with tempfile.TemporaryDirectory() as folder:
            for label, grew, outcome, *_ in outcomes(args.cache, seed, Path(folder)):
                tally.update([(label, grew, outcome), ("all", grew, outcome)])

    columns = ["grown", "unchanged", "new", "missed now", "missed before"]
    print("| Defect | Truth | " + " | ".join(columns) + " |\n|" + "---|" * 7)
    for grew in (True, False):
        for label in [*LABELS, "all"]:
            counts = " | ".join(str(tally[label, grew, column]) for column in columns)
            print(f"| {label} | {'grew' if grew else 'the same'} | {counts} |")
