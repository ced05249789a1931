"""The evidence in and around one box."""

import numpy as np
from numpy.typing import NDArray

from detection.boxes import edges_to_centres
from detection.inspection.locating.patches import RADIUS_PX, Pair
from detection.inspection.locating.planes import MIN_SAMPLES, Floats, Samples

REACH = 0.15
"""How far around a box to look for the surface's tilt, as a share of the focal length."""
BOX_PATCHES, NEIGHBOURHOOD_CELLS, MAX_NEIGHBOURS = 90, 1000, 200
CLEAR_STEP = 0.025
"""Surfaces further apart than this share of the distance are different things."""


def neighbourhood(xyxy: Floats, focal_px: float) -> Floats:
    return xyxy + REACH * focal_px * np.array([-1, -1, 1, 1])


class Box:
    """A box's textured `pixels`, and confirmed samples from a narrow `ring` and from far `around` it."""

    def __init__(self, pair: Pair, xyxy: Floats, mask: NDArray[np.uint8] | None) -> None:
        self.pair, self.xyxy = pair, xyxy
        self.centre, self.half = edges_to_centres((xyxy[:2] + xyxy[2:]) / 2), (xyxy[2:] - xyxy[:2]) / 2
        region = neighbourhood(xyxy, pair.focal_px)
        noise = pair.noise_energy(region)

        def textured(box: Floats, cell_px: int) -> NDArray[np.int64]:
            return pair.textured(pair.grid(box, cell_px), noise)

        around = pair.confirmed(textured(region, _cell_px(region, NEIGHBOURHOOD_CELLS)), self.centre)
        self.around = around[np.linspace(0, len(around) - 1, min(len(around), MAX_NEIGHBOURS)).astype(int)]
        cell_px, outward = _cell_px(xyxy, BOX_PATCHES), np.array([-1, -1, 1, 1])
        inner = xyxy - outward * np.tile(np.clip(self.half - 5, 0, 2), 2)
        self.pixels, self.cells = textured(inner, cell_px), len(pair.grid(inner, cell_px))
        if mask is not None:
            on_mask = mask[self.pixels[:, 1], self.pixels[:, 0]] > 0
            self.pixels = self.pixels[on_mask] if on_mask.sum() >= 2 * MIN_SAMPLES else self.pixels
        ring_px = max(14.0, float(self.half.mean()))
        ring = pair.confirmed(textured(xyxy + outward * ring_px, cell_px), self.centre)
        self.ring = ring[self.outside_px(ring) > RADIUS_PX + 1]

    def outside_px(self, samples: Samples) -> Floats:
        return np.asarray((np.abs(samples.offsets) - self.half).max(axis=1, initial=0))

    def centrality(self, samples: Samples) -> Floats:
        return np.asarray(np.exp(-((samples.offsets / self.half) ** 2).sum(axis=1)))

    def nearness(self, samples: Samples, reach_px: float) -> Floats:
        return 1 / (1 + (self.outside_px(samples) / reach_px) ** 2)


def _cell_px(xyxy: Floats, cells: int) -> int:
    return max(3, round(float(np.sqrt((xyxy[2:] - xyxy[:2]).prod() / cells))))
