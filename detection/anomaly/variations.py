"""A photo as it might look from another place, at another distance, in other light or a little out of focus."""

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.card import CELL_PX

ZOOM = 1.2
ROLL_DEG = 8.0
_STRETCH = 1.06  # As from 20 degrees to one side.
_GAIN = 1.35
_GAMMA = 1.15
_TINT = 1.04
_SIDE_GAIN = 1.25
"""Light from one side makes an edge of the photo this much brighter than its middle."""
_BLUR_PX = 0.7
_NOISE_LEVELS = 2.0


def vary(
    canvas: NDArray[np.uint8], random: np.random.Generator, roll_deg: float
) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """Change a photo at random.

    Returns:
        The new photo, and for each of its cells, row by row, whether the old one covered it.
    """

    def factor(limit: float, count: int = 1) -> NDArray[np.float64]:
        return limit ** random.uniform(-1, 1, count)

    size = np.array(canvas.shape[1::-1])
    turn = cv2.getRotationMatrix2D((0, 0), random.uniform(-roll_deg, roll_deg), factor(ZOOM)[0])[:, :2]
    linear = turn * factor(_STRETCH, 2)
    warp = np.column_stack([linear, size / 2 - linear @ size / 2 + random.uniform(-CELL_PX, CELL_PX, 2) / 2])
    moved = cv2.warpAffine(canvas, warp, size.tolist(), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    # The networks tell a plain surface by its grain, which changes with the focus and the camera's gain.
    blur_px, noise = random.random(2) ** 2 * (_BLUR_PX, _NOISE_LEVELS)
    across, down = (np.geomspace(1 / gain, gain, side) for gain, side in zip(factor(_SIDE_GAIN, 2), size, strict=True))
    shaded = cv2.GaussianBlur(moved, (0, 0), blur_px + 0.1) * np.outer(down, across)[..., None]
    moved = (shaded + random.normal(0, noise, (*shaded.shape[:2], 1))).clip(0, 255).round().astype(np.uint8)
    levels = 255 * np.linspace(0, 1, 256)[:, None] ** factor(_GAMMA) * factor(_GAIN) * factor(_TINT, 3)
    if (canvas[..., 0] == canvas[..., 1]).all():  # A grey camera stays grey.
        levels[:] = levels[:, :1]
    lit = cv2.LUT(moved, levels.clip(0, 255).round().astype(np.uint8)[None])

    centres = (np.indices(size[::-1] // CELL_PX)[::-1].reshape(2, -1).T + 0.5) * CELL_PX
    sources = (centres - warp[:, 2]) @ np.linalg.inv(linear).T
    return np.asarray(lit, np.uint8), ((sources > 0) & (sources < size)).all(axis=1)
