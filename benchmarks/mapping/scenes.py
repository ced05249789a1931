"""The simulated visits and the real photos that the mapping benchmarks share. Renders are kept in a cache folder."""

import pickle
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stereo import DepthEstimator, Rig, simulation
from stereo.depth import RectifiedFrames, RectifiedPair
from stereo.formats.images import read_image
from stereo.geometry import Pose
from stereo.support.errors import InputError

RIG = simulation.stereo_rig(image_size=(1280, 960))
ESTIMATOR = DepthEstimator(RIG, threads=1)
LABELS = (*simulation.DEFECT_LABELS, *simulation.UNTRAINED_LABELS)
CHANGES = 4


@dataclass(frozen=True)
class Visit:
    images: tuple[np.ndarray, np.ndarray]
    rig_from_scene: Pose
    defects: tuple[simulation.Defect, ...]
    in_sight: dict[int, np.ndarray]
    """The box of each defect in sight, by its index."""
    z_m: np.ndarray

    @property
    def rectified(self) -> RectifiedFrames:
        pair = RectifiedPair(ESTIMATOR.rectification, *self.images)
        return RectifiedFrames(pair, (pair,))


def in_even_light(seed: int) -> bool:
    return seed % 3 == 0


def _scene(seed: int, kind: str) -> simulation.Scene:
    def cabinet(revisit):
        return simulation.cabinet_scene(seed, defects=0, subtle=in_even_light(seed), revisit=revisit)

    if kind == "first":
        return cabinet(None)
    if kind == "unchanged":
        return cabinet(simulation.Revisit(seed=1))
    if kind.startswith("readings"):
        return cabinet(simulation.Revisit(seed=10 + int(kind[-1]), new_readings=True))
    random = np.random.default_rng(seed)
    while True:
        labels = [str(label) for label in random.choice(LABELS, CHANGES, replace=False)]
        if in_even_light(seed) and "dent" not in labels:
            labels[0] = "dent"
        growing = [index for index, label in enumerate(labels) if not label.endswith("_part")]
        grow = dict.fromkeys(growing[::2], 4 / 3) if kind == "grown" else {}
        try:
            return cabinet(simulation.Revisit(seed=2 + (kind == "grown"), add=labels, grow=grow))
        except InputError:  # This cabinet has no bay for one of them.
            if random.random() < 0.03:
                return cabinet(simulation.Revisit(seed=2 + (kind == "grown"), add=["crack"]))


def visit(cache: Path, seed: int, kind: str) -> Visit:
    """A cabinet's "first" visit, or a revisit: "unchanged", "changed", "grown", or "readings0" to "readings9"."""
    path = cache / f"{seed}-{kind}.pickle"
    if not path.exists():
        scene = _scene(seed, kind)
        noise_seed = sum(kind.encode()) * 100_000 + 2 * seed
        views = [simulation.render(scene, RIG[name], seed=noise_seed + index) for index, name in enumerate(RIG)]
        rectification = ESTIMATOR.rectification
        images = tuple(rectification.rectify(name, view.image) for name, view in zip(RIG, views, strict=True))
        boxes = rectification.boxes_to_rectified("left", views[0].xyxy)
        in_sight = {scene.defects.index(defect): box for defect, box in zip(views[0].defects, boxes, strict=True)}
        cache.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps((images, scene.rig_from_scene, scene.defects, in_sight, views[0].z_m[::2, ::2])))
    return Visit(*pickle.loads(path.read_bytes()))


def in_plain_sight(defect: simulation.Defect, *visits: Visit) -> bool:
    """Whether its place lies wholly in the left image of each visit, with cables over at most a quarter of it."""
    for each in visits:
        points = each.rig_from_scene.apply(defect.points_in_scene)
        pixels = RIG["left"].project(points)
        if not RIG["left"].sees(pixels).all():
            return False
        columns, rows = (pixels / 2).astype(int).T
        in_front_m = points[:, 2] - each.z_m[rows, columns] + min(defect.relief_m, 0)
        if np.mean(in_front_m > 0.012) > 0.25:
            return False
    return True


def pothole_estimator(folder: Path) -> DepthEstimator:
    return DepthEstimator(Rig.load(folder / "rig.json"), threads=1)


def pothole_pair(folder: Path, number: int) -> dict[str, np.ndarray]:
    return {side: read_image(next(folder.glob(f"*/{side} images/?{number}.png"))) for side in ("left", "right")}
