"""Simulated cabinets with their true boxes, shared by these benchmarks."""

import numpy as np

from detection import Detections
from stereo.simulation import SimulatedSource, cabinet_scene


def photographed(rig, seeds, distances_m=(0.5, 2.0), max_tilt_deg=45, defects=6):
    """Yield each cabinet's frames, its scene, and the defects that are in sight."""
    for seed in seeds:
        random = np.random.default_rng(seed)
        distance_m, tilt_rad = random.uniform(*distances_m), np.radians(random.uniform(0, max_tilt_deg))
        scene = cabinet_scene(seed, distance_m=distance_m, tilt_rad=tilt_rad, defects=defects)
        frames, _, views = next(SimulatedSource(rig, [scene], seed=seed).with_truth())
        yield frames, scene, views[rig.names[0]].defects


def true_boxes(scene, defects, camera):
    """The defects that lie wholly in a camera's image, and their boxes."""
    kept, boxes = [], []
    for defect in defects:
        edges = camera.project((camera.camera_from_rig @ scene.rig_from_scene).apply(defect.points_in_scene)) + 0.5
        if ((edges >= 0) & (edges <= camera.image_size)).all():
            kept.append(defect)
            boxes.append([*edges.min(axis=0), *edges.max(axis=0)])
    return kept, Detections(boxes, [1.0] * len(kept), [0] * len(kept), [defect.label for defect in kept])


class Oracle:
    """A detector that knows some cabinets by sight, and gives their true boxes."""

    def __init__(self):
        self._known = []

    def learn(self, image, seen):
        self._known.append((image[::16, ::16].astype(float), seen))

    def __call__(self, image):
        return min(self._known, key=lambda known: np.abs(known[0] - image[::16, ::16]).mean())[1]


def known_cabinets(estimator, seeds, **options):
    """Give the frames of some cabinets, and an oracle for them."""
    oracle, sets = Oracle(), []
    for frames, scene, defects in photographed(estimator.rig, seeds, **options):
        oracle.learn(estimator.rectify(frames).image, true_boxes(scene, defects, estimator.camera)[1])
        sets.append(frames)
    return sets, oracle
