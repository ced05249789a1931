"""The evidence in and around one box."""

import numpy as np
from numpy.typing import NDArray

from stereo.geometry.arrays import edges_to_centres
from stereo.measuring.correlation import RADIUS_PX
from stereo.measuring.patches import Pair
from stereo.measuring.planes import MIN_SAMPLES, Floats, Samples

REACH = 0.15
"""How far around a box to look for the surface's tilt, as a share of the focal length."""
BOX_PATCHES, NEIGHBOURHOOD_CELLS, MAX_NEIGHBOURS = 80, 900, 150
CLEAR_STEP = 0.025
"""Surfaces further apart than this share of the distance are different things."""


_OUTWARD = np.array([-1, -1, 1, 1])


def surroundings(xyxy: Floats) -> Floats:
    """Grow (..., 4) boxes to the outside of their rings. Dense depth is needed no further out."""
    longer = (xyxy[..., 2:] - xyxy[..., :2]).max(axis=-1, keepdims=True)
    return np.asarray(xyxy + np.maximum(16, 0.45 * longer) * _OUTWARD)


class Box:
    """A box's textured `pixels`, and confirmed samples from a narrow `ring` and from far `around` it."""

    def __init__(self, pair: Pair, xyxy: Floats, mask: NDArray[np.uint8] | None) -> None:
        self.pair, self.xyxy = pair, xyxy
        self.centre, self.half = edges_to_centres((xyxy[:2] + xyxy[2:]) / 2), (xyxy[2:] - xyxy[:2]) / 2
        region = xyxy + REACH * pair.focal_px * _OUTWARD
        noise = pair.noise_energy(surroundings(xyxy))
        far_and_near, _ = pair.textured(region, _cell_px(region, NEIGHBOURHOOD_CELLS), noise)
        around = pair.confirmed(far_and_near, self.centre, search=True)
        self.around = around[np.linspace(0, len(around) - 1, min(len(around), MAX_NEIGHBOURS)).astype(int)]
        cell_px = _cell_px(xyxy, BOX_PATCHES)
        inner = xyxy - _OUTWARD * np.tile(np.clip(self.half - 5, 0, 2), 2)
        self.pixels, self.cells = pair.textured(inner, cell_px, noise)
        if mask is not None:
            on_mask = mask[self.pixels[:, 1], self.pixels[:, 0]] > 0
            self.pixels = self.pixels[on_mask] if on_mask.sum() >= 2 * MIN_SAMPLES else self.pixels
        ring = pair.confirmed(pair.textured(surroundings(xyxy), cell_px, noise)[0], self.centre)
        self.ring = ring[self.outside_px(ring) > RADIUS_PX + 1]

    def outside_px(self, samples: Samples) -> Floats:
        return np.asarray((np.abs(samples.offsets) - self.half).max(axis=1, initial=0))

    def centrality(self, samples: Samples) -> Floats:
        return np.asarray(np.exp(-((samples.offsets / self.half) ** 2).sum(axis=1)))

    def nearness(self, samples: Samples, reach_px: float) -> Floats:
        return 1 / (1 + (self.outside_px(samples) / reach_px) ** 2)


def _cell_px(xyxy: Floats, cells: int) -> int:
    return max(3, round(float(np.sqrt((xyxy[2:] - xyxy[:2]).prod() / cells))))
