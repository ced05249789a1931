"""Scenes of flat sheets that tempt a matcher to invent a surface. Nothing here comes from the simulator."""

from typing import NamedTuple

import cv2
import numpy as np

WIDTH, HEIGHT = 960, 720
_FINE = 3  # samples across a pixel
_X, _Y = np.meshgrid(
    *(np.arange(side * _FINE, dtype=np.float32) / _FINE for side in (WIDTH + 300, HEIGHT)), sparse=True
)


class Sheet(NamedTuple):
    paint: np.ndarray | float
    covers: np.ndarray | bool
    disparity: float


def mottle(random, mean, contrast):
    size = _X.size, _Y.size
    grains = (random.standard_normal((HEIGHT // px, WIDTH // px), np.float32) for px in (3, 8, 24))
    total = sum(cv2.resize(grain, size, interpolation=cv2.INTER_CUBIC) for grain in grains)
    return mean + contrast / total.std() * total


def photograph(sheets, random):
    """Give the two views of sheets listed from back to front, and which sheet each pixel of the left one shows."""
    views, shown = [], np.zeros((HEIGHT, WIDTH), np.uint8)
    for side in (0, 1):
        image = np.zeros((_Y.size, WIDTH * _FINE), np.float32)
        for index, sheet in enumerate(sheets):
            start = round(side * sheet.disparity * _FINE)
            paint, covers = (np.broadcast_to(a, (_Y.size, _X.size))[:, start:][:, : WIDTH * _FINE] for a in sheet[:2])
            np.copyto(image, paint, where=covers)
            if not side:
                shown[covers[1::_FINE, 1::_FINE]] = index
        image = cv2.GaussianBlur(cv2.resize(image, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA), (0, 0), 0.6)
        views.append((image + random.normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8))
    return *views, shown


def _wall(random, contrast):
    return Sheet(mottle(random, 150, contrast), True, random.uniform(55, 75))


def mesh(random, pitch, contrast):
    pitch, wire = pitch * random.uniform(0.9, 1.1), random.uniform(3, 5)
    return [_wall(random, contrast), Sheet(40.0, (_X % pitch < wire) | (_Y % pitch < wire), random.uniform(84, 110))]


def louvre(random, pitch, contrast):
    pitch *= random.uniform(0.9, 1.1)
    covers = (abs(_X - 520) < 380) & (abs(_Y - 360) < 250)
    return [_wall(random, contrast), Sheet(60 + 140 * (_X % pitch / pitch), covers, random.uniform(84, 110))]


def breakers(random, pitch, contrast):
    pitch = round(pitch * random.uniform(0.9, 1.1) * _FINE)
    face = cv2.GaussianBlur(np.where(mottle(random, 0, 1)[:, :pitch] > 0.8, 70, 200).astype(np.float32), (0, 0), 1)
    face[:, : 2 * _FINE] = 30
    covers = (_Y % 240 > 60) & (random.choice([-1, 150]) < _X) & (random.choice([850, 2000]) > _X)
    return [_wall(random, contrast), Sheet(face[:, np.arange(_X.size) % pitch], covers, random.uniform(84, 110))]


def cable(random, width, contrast):
    middle = random.uniform(400, 600) + random.uniform(-0.4, 0.4) * (_Y - 360) + 20 * np.sin(_Y / 130)
    return [
        _wall(random, contrast),
        Sheet(mottle(random, 50, 4), abs(_X - middle) < width / 2, random.uniform(120, 190)),
    ]


def level_cable(random, width, contrast):
    """A cable that sags along the baseline."""
    middle = random.uniform(300, 400) - random.uniform(1, 3) * 1e-4 * (_X - 500) ** 2
    covers = abs(_Y - middle) < width / 2
    return [_wall(random, contrast), Sheet(mottle(random, 50, 4), covers, random.uniform(120, 190))]
