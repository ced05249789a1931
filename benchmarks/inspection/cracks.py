"""Length and width of drawn cracks, from their true masks on a tilted plane: python benchmarks/inspection/cracks.py"""

import cv2
import numpy as np

import stereo
from stereo.measuring import locate
from stereo.simulation import SimulatedSource, plane_scene, stereo_rig

CRACKS, TEXEL_M, TEXELS = 100, 0.0001, 3000


def wander(random, start, bearing, steps):
    """A path of 10 mm steps that turns by 25 degrees at a time, give or take."""
    bearings = bearing + np.cumsum(random.normal(0, np.radians(25), steps)).clip(-0.9, 0.9)
    return np.vstack([start, start + 0.01 * np.cumsum([np.cos(bearings), np.sin(bearings)], axis=1).T])


def crack(random, branches):
    bearing = random.uniform(0, 2 * np.pi)
    trunk = wander(random, -0.06 * np.array([np.cos(bearing), np.sin(bearing)]), bearing, 14)
    roots = zip(trunk[[4, 9][:branches]], (1.4, -1.4), strict=False)
    paths = [trunk, *(wander(random, root, bearing + turn, 5) for root, turn in roots)]
    # A branch that runs back into its trunk has no length or width of its own.
    gaps_m = [np.linalg.norm(path[:, None] - trunk, axis=2).min(axis=1) for path in paths[1:]]
    return paths if np.all(np.reshape(gaps_m, (-1, 6)) >= 0.006 * np.arange(6)) else crack(random, branches)


def main():
    rig, scene = stereo_rig(), plane_scene(0.7, tilt_rad=np.radians(30), bearing_rad=1.0)
    depth = stereo.DepthEstimator(rig)(next(iter(SimulatedSource(rig, [scene]))))
    from_scene, camera = depth.camera.camera_from_rig @ scene.rig_from_scene, depth.camera
    from_texels = np.array([[TEXEL_M, 0, -TEXELS * TEXEL_M / 2], [0, TEXEL_M, -TEXELS * TEXEL_M / 2], [0, 0, 1]])
    to_image = camera.matrix @ from_scene.matrix[:3, [0, 1, 3]] @ from_texels
    m_per_px, random = 0.7 / camera.matrix[0, 0], np.random.default_rng(0)
    print("| Cracks | Length within 5% | Worst | Width within a pixel | Worst, px |\n|---|---|---|---|---|")
    for name, branches in (("Bent", 0), ("With two branches", 2)):
        errors = []
        for _ in range(CRACKS):
            paths, texels = crack(random, branches), 2 * int(random.integers(7, 20))
            drawn = [np.int32(path / TEXEL_M + TEXELS / 2) for path in paths]
            canvas = cv2.polylines(np.zeros((TEXELS, TEXELS), np.uint8), drawn, False, 255, texels)
            mask = cv2.warpPerspective(canvas, to_image, camera.image_size) > 127
            [place] = locate([(0, 0, 1, 1)], depth, outlines=[mask], box_error=0)
            length_m, width_m = 0.01 * sum(len(path) - 1 for path in paths), (texels + 1) * TEXEL_M
            errors.append([place.length_m / length_m - 1, (place.width_m - width_m) / m_per_px])
        length, width = np.abs(errors).T
        lengths = f"{np.mean(length < 0.05):.0%} | {length.max():.1%}"
        print(f"| {name} | {lengths} | {np.mean(width < 1):.0%} | {width.max():.2f} |")


if __name__ == "__main__":
    main()
