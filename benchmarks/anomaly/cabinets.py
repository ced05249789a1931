"""Simulated cabinets that the model has not seen, with defects of kinds that nothing was taught.

    python cabinets.py WORK [SCALE]

The defects are painted onto the photos, at the size that the true depth gives. They have no relief.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import torch

from detection import Detector
from detection.anomaly import learn
from detection.boxes import intersections
from stereo import write_image
from stereo.simulation import cabinet_scene, render, stereo_rig

GOOD, SOUND, OF_A_KIND = 60, 30, 8
KINDS = ("burn", "hole", "rag", "animal", "crack")
CAMERA = stereo_rig()["left"]


def photograph(seed: int) -> tuple[np.ndarray, float]:
    """A sound cabinet with its own layout, light and viewpoint, and its pixels for a metre."""
    view = render(cabinet_scene(seed, defects=0), CAMERA, seed=seed)
    return view.image, CAMERA.matrix[0, 0] / float(np.nanmedian(view.z_m))


def paint(image: np.ndarray, kind: str, px_per_m: float, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Add a defect of 20 to 60 mm, or a crack of 60 to 150 mm. Returns the photo and the defect's box."""
    radius = px_per_m * random.uniform(*((0.06, 0.15) if kind == "crack" else (0.02, 0.06))) / 2
    centre, heading = random.uniform(0.25, 0.75, 2) * CAMERA.image_size, random.uniform(0, 2 * np.pi)
    cover = np.zeros(image.shape[:2], np.uint8)

    def points(angles: np.ndarray, radii: np.ndarray) -> np.ndarray:
        return np.column_stack([np.cos(angles + heading), np.sin(angles + heading)]) * radius * radii[:, None]

    def draw(path: np.ndarray, width: float = 0) -> None:
        corners = [(path + centre).round().astype(np.int32)]
        if width:
            cv2.polylines(cover, corners, False, 255, max(1, round(width)), cv2.LINE_AA)
        else:
            cv2.fillPoly(cover, corners, 255, cv2.LINE_AA)

    around = np.linspace(0, 2 * np.pi, 14, endpoint=False)
    if kind == "crack":
        path = points(random.normal(0, 0.5, 16), np.full(16, 1 / 7)).cumsum(axis=0)
        draw(path - path.mean(axis=0), 0.0015 * px_per_m)
    elif kind == "animal":  # a body, and eight legs
        draw(points(around, 0.3 + 0.15 * np.cos(2 * around)))
        for angle in np.linspace(0, 2 * np.pi, 8, endpoint=False):
            draw(points(angle + random.normal(0, 0.2, 3), np.array([0.2, 0.7, 1])), radius / 12)
    else:
        draw(points(around, 1 + random.normal(0, 0.05 if kind == "hole" else 0.15, len(around))))
    colours = {"burn": (45, 30, 20), "rag": random.uniform(60, 220, 3), "animal": (70, 50, 30)}
    folds = cv2.resize(random.normal(1, 0.25, (72, 96)), CAMERA.image_size, interpolation=cv2.INTER_CUBIC)[..., None]
    share = cv2.GaussianBlur(cover / 255, (0, 0), radius / 4 if kind == "burn" else 0.6)[..., None]
    painted = image * (1 - share) + share * folds * colours.get(kind, (25, 25, 25))
    x, y, width, height = cv2.boundingRect(cover)
    return painted.clip(0, 255).astype(np.uint8), np.array([[x, y, x + width, y + height]], np.float32)


def main(work: Path, scale: float | None = None) -> None:
    for seed in range(GOOD):
        if not (path := work / "cabinets" / f"{seed}.png").exists():
            write_image(path, photograph(seed)[0])
    print(learn(work / "cabinets", work / "cabinets-model", scale=scale, overwrite=True).summary())
    detector, random = Detector.load(work / "cabinets-model"), np.random.default_rng(0)
    unseen = [photograph(seed) for seed in range(1000, 1000 + SOUND)]
    passed = [not len(seen) and not seen.refusal for seen in (detector(image) for image, _ in unseen)]
    print(f"{sum(passed)} of {SOUND} sound cabinets pass.")
    for kind in KINDS:
        found = 0
        for index in random.permutation(SOUND)[:OF_A_KIND]:
            image, box = paint(unseen[index][0], kind, unseen[index][1], random)
            found += bool(intersections(box, detector(image).xyxy).any())
        print(f"{kind}: {found} of {OF_A_KIND} found.", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    main(Path(sys.argv[1]), *map(float, sys.argv[2:]))
