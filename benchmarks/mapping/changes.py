"""Recognising revisited cabinets, and finding what changed: changes.py CACHE [FIRST LAST]"""

import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import cv2
import numpy as np
from scenes import ESTIMATOR, in_even_light, in_plain_sight, visit

from detection.site.comparing import BaselineView, compare, learn_zones, line_up, seen_share
from detection.site.recognising import Recogniser
from stereo.mapping import Keyframe

READING_CABINETS = 12


def keyframe(own):
    return Keyframe.of(ESTIMATOR(own.rectified))


def stored(view):
    return BaselineView.from_bytes(view.to_bytes())


def hits(own, boxes):
    """(defects, boxes): whether a box holds any of a defect's points."""
    camera = ESTIMATOR.camera
    rows = []
    for defect in own.defects:
        pixels = camera.project((camera.camera_from_rig @ own.rig_from_scene).apply(defect.points_in_scene))[:, None]
        rows.append(((pixels >= boxes[:, :2]) & (pixels <= boxes[:, 2:])).all(axis=2).any(axis=0))
    return np.reshape(rows, (len(rows), len(boxes)))


def revisits(cache, seeds):
    contents = {str(seed): BaselineView.of(keyframe(visit(cache, seed, "first"))).to_bytes() for seed in seeds}
    print(f"A baseline view takes {np.median([len(each) for each in contents.values()]) / 1e3:.0f} kB")
    baselines = {name: [BaselineView.from_bytes(content)] for name, content in contents.items()}
    recogniser = Recogniser({name: [own[0].signature] for name, own in baselines.items()}, baselines.__getitem__)
    tally, found, times, shares = Counter(), defaultdict(list), [], []
    for seed in seeds:
        baseline, first = baselines[str(seed)], visit(cache, seed, "first")
        for kind in ("unchanged", "changed"):
            own, clock = visit(cache, seed, kind), [time.process_time()]
            depth = ESTIMATOR(own.rectified)
            clock.append(time.process_time())
            view = Keyframe.of(depth)
            comparison = compare(view, baseline)
            clock.append(time.process_time())
            asset = recogniser(view).asset
            times.append(np.diff([*clock, time.process_time()]))
            tally["recognised" if asset == str(seed) else "taken for another" if asset else "not recognised"] += 1
            met = hits(own, comparison.changes.xyxy)
            tally[f"{kind}: lined up, and no false alarm"] += bool(comparison.alignment and met.any(axis=0).all())
            if kind == "unchanged":
                shares.append(seen_share(baseline, comparison.seen))
            for index, defect in enumerate(own.defects):
                label = defect.label + " in even light" * (defect.label == "dent" and in_even_light(seed))
                if in_plain_sight(defect, first, own):
                    found[label].append(met[index].any())
                    found["all in plain sight"].append(met[index].any())
                elif index in own.in_sight:
                    found["partly hidden, or not wholly in both views"].append(met[index].any())
        baselines[str(seed)] = [BaselineView.from_bytes(contents[str(seed)])]  # Frees what comparing cached.
    print(dict(tally))
    print({label: f"{sum(each)} of {len(each)}" for label, each in sorted(found.items())})
    print("Share of the baseline seen, least, 5% and median:", np.percentile(shares, [0, 5, 50]).round(2))
    print("ms for depth, lining up and comparing, recognising:", (1e3 * np.median(times, axis=0)).round())


def readings(cache, seeds):
    """How many false alarms needles, displays and lamps give, after one to four baseline visits."""
    alarms, ignored = [], []
    for seed in seeds:
        baseline = [stored(BaselineView.of(keyframe(visit(cache, seed, "first"))))]
        *earlier, last = (keyframe(visit(cache, seed, f"readings{number}")) for number in range(4))
        counts = [len(compare(last, baseline).changes)]
        for view in earlier:
            if alignment := line_up(view, baseline):
                baseline.append(stored(learn_zones(BaselineView.of(view, alignment.asset_from_rig), baseline)))
            comparison = compare(last, baseline)
            counts.append(len(comparison.changes))
        alarms.append(counts)
        ignored.append(comparison.ignored.mean())
    print("False alarms a view:", np.mean(alarms, axis=0).round(1), "views with none:", np.sum(np.equal(alarms, 0), 0))
    print(f"Left out: {np.mean(ignored):.0%} of the view")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    chosen = range(*map(int, sys.argv[2:4] or (0, 100)))
    revisits(Path(sys.argv[1]), chosen)
    readings(Path(sys.argv[1]), chosen[:READING_CABINETS])
