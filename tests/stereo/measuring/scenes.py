"""Sheets and moulded surfaces, drawn without the product's simulator."""

import cv2
import numpy as np

import stereo

FOCAL_PX, BASELINE_M, SIZE = 800.0, 0.1, (480, 360)
MATRIX = np.array([[FOCAL_PX, 0, 239.5], [0, FOCAL_PX, 179.5], [0, 0, 1]])
SIDE_BY_SIDE = {"left": (0, 0), "right": (1, 0)}


def ideal_rig(places=SIDE_BY_SIDE):
    poses = {name: stereo.Pose(np.eye(3), -BASELINE_M * np.array([*place, 0])) for name, place in places.items()}
    return stereo.Rig({name: stereo.Camera(SIZE, MATRIX, camera_from_rig=pose) for name, pose in poses.items()})


def texture(seed, shape=SIZE[::-1]):
    grain = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=shape), (0, 0), 1.2)
    return np.clip(128 + 40 * grain / grain.std(), 0, 255)


def depth_of(images, places, range_m):
    frames = {
        name: np.clip(image + np.random.default_rng(seed).normal(0, 2, image.shape), 0, 255).astype(np.uint8)
        for seed, (name, image) in enumerate(zip(places, images, strict=True))
    }
    return stereo.DepthEstimator(ideal_rig(places), range_m)(frames)


def stacked(*sheets, places=SIDE_BY_SIDE, range_m=(0.45, 3.0)):
    """The depth of flat sheets from back to front: (image or grey level, xyxy or opacity or None, distance)."""
    images = []
    for place in places.values():
        image = np.zeros(SIZE[::-1])
        for paint, where, distance_m in sheets:
            opacity = where
            if not isinstance(where, np.ndarray):
                x1, y1, x2, y2 = where or (0, 0, *SIZE)
                opacity = np.zeros(SIZE[::-1])
                opacity[y1:y2, x1:x2] = 1
            shift = -round(FOCAL_PX * BASELINE_M / distance_m) * np.array(place[::-1])
            image += np.roll(opacity, shift, (0, 1)) * (np.roll(paint + 0 * image, shift, (0, 1)) - image)
        images.append(image)
    return depth_of(images, places, range_m)


def moulded(z_at, places=SIDE_BY_SIDE, plain=None):
    """The depth of a textured surface z(x, y), in metres. `plain(x, y)` says where it has no texture."""
    paint, images = texture(5, (1000, 1000)).astype(np.float32), []
    rays = (np.indices(SIZE).T - MATRIX[:2, 2]) / FOCAL_PX
    for place in places.values():
        z = np.full(SIZE[::-1], z_at(0.0, 0.0))
        for _ in range(25):
            x, y = np.moveaxis(rays * z[..., None] + BASELINE_M * np.array(place), -1, 0)
            z = (z + z_at(x, y)) / 2
        image = cv2.remap(paint, np.float32(500 + 1000 * x), np.float32(500 + 1000 * y), cv2.INTER_LINEAR)
        images.append(image if plain is None else np.where(plain(x, y), 128, image))
    return depth_of(images, places, (0.5, 1.5))


def bowl(x, y, at=(0.05, 0.0), radius_m=0.04):
    """1 at the middle and 0 at the rim. Its volume is half of its cylinder's."""
    return np.maximum(1 - ((x - at[0]) ** 2 + (y - at[1]) ** 2) / radius_m**2, 0)


def box_around(xy_m, half_m, distance_m):
    corners = (np.add(xy_m, [[-half_m], [half_m]]) / distance_m * FOCAL_PX) + MATRIX[:2, 2] + 0.5
    return corners.reshape(1, 4)
