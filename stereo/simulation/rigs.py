"""Simulated rigs, as imperfect as real ones."""

import numpy as np

from stereo.geometry import Camera, Pose, Rig


def stereo_rig(
    *, baseline_m: float = 0.08, image_size: tuple[int, int] = (960, 720), cameras: int = 2, seed: int = 0
) -> Rig:
    """Cameras in a row, with barrel distortion, about 50 degrees of view, and half a degree of misalignment.

    Two are named "left" and "right"; more are "cam0", "cam1" and so on, `baseline_m` apart.
    """
    random = np.random.default_rng(seed)
    names = ("left", "right") if cameras == 2 else tuple(f"cam{index}" for index in range(cameras))
    rig = {}
    for index, name in enumerate(names):
        focal_px = image_size[0] * random.uniform(1.07, 1.1)
        cx, cy = (np.array(image_size) - 1) / 2 + random.uniform(-0.012, 0.012, 2) * image_size[0]
        distortion = random.normal([-0.16, 0.07, 0, 0, 0], [0.015, 0.01, 5e-4, 5e-4, 0])
        pose = Pose.from_rotation_vector(random.normal(0, 0.006, 3), (index * baseline_m, 0, 0)).inverse()
        rig[name] = Camera(
            image_size=image_size,
            matrix=np.array([[focal_px, 0, cx], [0, focal_px, cy], [0, 0, 1]]),
            distortion=distortion,
            camera_from_rig=pose if index else Pose.identity(),
        )
    return Rig(rig)
