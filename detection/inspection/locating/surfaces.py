"""Decide which surface a box is about."""

from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from detection.boxes import edges_to_centres
from detection.inspection.locating.matching import is_unique, match_box
from detection.inspection.locating.patches import RADIUS_PX, Pair
from detection.inspection.locating.planes import LAYER_PX, MIN_SAMPLES, Floats, Layer, Samples, Slope, fit_slope, layers

REACH = 0.15
"""How far around a box to look for the surface's tilt, as a share of the focal length."""
BOX_PATCHES, NEIGHBOURHOOD_CELLS, MAX_NEIGHBOURS = 90, 1000, 200
MIN_MATCHED_SHARE = 0.25
RUNS_ON_WEIGHT = 0.15
CLEAR_STEP = 0.025
"""Surfaces further apart than this share of the distance are different things."""
UNSEEN_STEP = 0.006
"""How far an unseen surface may lie off the edges around it: one standard deviation, as a share of the distance."""


class UnmeasurableError(Exception):
    """The images don't fix the box's depth. The message says why."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Surface:
    """A plane around the centre of a box, in disparity. Each pair is a value and its standard deviation."""

    method: Literal["surface", "surroundings"]
    level: tuple[float, float]
    slope: Slope
    step: tuple[float, float] | None = None
    """Its level, less that of the surface around it."""
    foreground: Floats | None = None
    """The box less its margins of background, if it has any."""


def neighbourhood(xyxy: Floats, focal_px: float) -> Floats:
    return xyxy + REACH * focal_px * np.array([-1, -1, 1, 1])


class _Box:
    """The evidence in and around one box."""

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


def find_surface(pair: Pair, xyxy: Floats, mask: NDArray[np.uint8] | None) -> Surface:
    """Find the plane of the thing in a box, from its own texture if it has any, and else from the edges around it."""
    box = _Box(pair, xyxy, mask)
    if len(box.around) < MIN_SAMPLES:
        raise UnmeasurableError("Nothing in or around it has depth.")
    common = fit_slope(box.around, box.nearness(box.around, REACH * pair.focal_px), pair.focal_px)
    rough = pair.confirmed(box.pixels, box.centre)
    slope = _own_slope(rough, common, pair.focal_px)
    guide = rough if len(rough) >= MIN_SAMPLES else box.around
    main = next(layers(guide, slope.value, np.ones(len(guide))), None)
    level = main.level if main else float(np.median(guide.disparity))

    own = match_box(pair, box.pixels, box.centre, level, slope.value, box.around)
    if len(own) >= MIN_MATCHED_SHARE * len(box.pixels):
        slope = _own_slope(own, slope, pair.focal_px)
        if candidates := list(islice(layers(own, slope.value, box.centrality(own)), 4)):
            return _own_surface(box, own, candidates, slope)
    surface = _surrounding_surface(box, common)
    # Glare spoils the match on glass, but then what little does match lies near the bezel's plane.
    agreeing = np.sum(np.abs(rough.levels(common.value) / surface.level[0] - 1) < CLEAR_STEP)
    if pair.has_images and len(box.pixels) > box.cells / 2 and agreeing < max(MIN_SAMPLES, 0.8 * len(rough)):
        raise UnmeasurableError("Its texture matches the second image in no place, or in several.")
    return surface


def _own_slope(samples: Samples, common: Slope, focal_px: float) -> Slope:
    """Prefer the samples' own slope only if they form a plane that the common slope can't explain."""
    if len(samples) < 4 * MIN_SAMPLES or np.ptp(samples.offsets, axis=0).min() < 6 * RADIUS_PX:
        return common

    def flatness(slope: Floats) -> float:
        levels = samples.levels(slope)
        return float(np.maximum(1 - (np.subtract.outer(levels, levels) / LAYER_PX) ** 2, 0).mean(axis=1).max())

    if flatness(common.value) > 0.8:
        return common
    own = fit_slope(samples, np.ones(len(samples)), focal_px)
    return own if flatness(own.value) > max(0.7, 1.5 * flatness(common.value)) else common


def _own_surface(box: _Box, own: Samples, candidates: list[Layer], slope: Slope) -> Surface:
    """Choose the layer that the box contains. A background, or a cable in front, runs on beyond the box."""
    ring_levels = box.ring.levels(slope.value)
    runs_on = [
        np.sum(np.abs(ring_levels - layer.level) < LAYER_PX) >= max(MIN_SAMPLES, len(layer.samples) / 4)
        for layer in candidates
    ]
    floors = [layer.level for layer in candidates if len(layer.samples) > len(own) / 6]
    crosses = [any(CLEAR_STEP < layer.level / floor - 1 < 5 * CLEAR_STEP for floor in floors) for layer in candidates]
    merits = np.array([layer.share for layer in candidates]) * RUNS_ON_WEIGHT ** (np.add(crosses, 1) * runs_on)
    chosen = candidates[int(merits.argmax())]
    odds = (merits / merits.max()) ** 2 * (merits > merits.max() / 5)
    doubt = np.average([(layer.level - chosen.level) ** 2 for layer in candidates], weights=odds)
    lever = chosen.level * chosen.samples.offsets.mean(axis=0)
    sigma = float(np.sqrt(chosen.sigma**2 + doubt + lever @ slope.covariance @ lever))
    behind = [layer for layer in candidates if layer.level < chosen.level * (1 - 2 * CLEAR_STEP) - LAYER_PX]
    return Surface(
        method="surface",
        level=(chosen.level, sigma),
        slope=slope,
        step=_step_from_ring(box, chosen.level, sigma, slope) or _step_from_rim(box, own, chosen, slope),
        foreground=_foreground(box, chosen, behind[0], slope) if behind else None,
    )


def _encloses(samples: Samples) -> bool:
    """Whether samples lie on all sides of the centre, so that their plane is not extrapolated."""
    bearings = np.sort(np.arctan2(samples.offsets[:, 1], samples.offsets[:, 0]))
    return bool(np.diff(bearings, append=bearings[0] + 2 * np.pi).max() < np.pi)


def _step_from_ring(box: _Box, level: float, sigma: float, slope: Slope) -> tuple[float, float] | None:
    nearness = box.nearness(box.ring, 8.0)
    base = next(layers(box.ring, slope.value, nearness), None)
    if base is None or base.share < 0.5 or len(base.samples) < 2 * MIN_SAMPLES or not _encloses(base.samples):
        return None
    step, sigma = level - base.level, float(np.hypot(sigma, base.sigma))
    # A mark on glass seems to stand out of the dial behind it. A bezel at its own level gives that away.
    bezel = box.around[
        (np.abs(box.around.levels(slope.value) - level) < step / 2) & (box.outside_px(box.around) > RADIUS_PX)
    ]
    if step < CLEAR_STEP * level and len(bezel) >= 2 * MIN_SAMPLES and _encloses(bezel):
        return 0.0, float(np.hypot(sigma, step / 2))
    return step, sigma


def _step_from_rim(box: _Box, own: Samples, chosen: Layer, slope: Slope) -> tuple[float, float] | None:
    """In plain paint, only a hollow's own rim shows the surface around it. Fit a bowl, and keep it if it is clear."""
    own = own[np.abs(own.levels(slope.value) - chosen.level) < 3 * LAYER_PX]
    bowl = np.maximum(1 - ((own.offsets / box.half) ** 2).sum(axis=1), 0)
    if len(own) < 6 * MIN_SAMPLES or bowl.max() < 0.7 or bowl.min() > 0.3:
        return None
    (step, _), covariance = np.polyfit(bowl, own.levels(slope.value), 1, w=np.sqrt(own.trust), cov=True)
    sigma = 2 * np.sqrt(covariance[0, 0])
    return (float(step), float(np.hypot(sigma, step / 4))) if abs(step) > 2.5 * sigma else None


def _foreground(box: _Box, chosen: Layer, behind: Layer, slope: Slope) -> Floats | None:
    """Cut the margins of a box in which neither the patches nor the depth map show the chosen layer."""
    left, top, right, bottom = box.xyxy.round().astype(int)
    rows, columns = np.mgrid[top:bottom, left:right]
    on_plane = chosen.level * (1 + (np.stack([columns, rows], axis=-1) - box.centre) @ slope.value)
    shown = np.abs(box.pair.dense(rows, columns) - on_plane) < (chosen.level - behind.level) / 2
    if not shown.any():
        return None
    spans = [np.flatnonzero(counts >= counts.max() / 5) for counts in (shown.sum(axis=0), shown.sum(axis=1))]
    patches = chosen.samples.offsets + box.centre
    low = np.minimum([left + spans[0][0], top + spans[1][0]], patches.min(axis=0) + RADIUS_PX)
    high = np.maximum([left + spans[0][-1], top + spans[1][-1]], patches.max(axis=0) - RADIUS_PX) + 1
    found = np.concatenate([low, high])
    margins = (found - box.xyxy) * [1, 1, -1, -1] > np.maximum(np.tile(box.half, 2) / 8, RADIUS_PX)
    return np.where(margins, found, box.xyxy) if margins.any() else None


def _surrounding_surface(box: _Box, slope: Slope) -> Surface:
    """Glass and plain paint have no depth of their own: take the plane of the nearest edges that enclose the box."""
    around = box.around[box.outside_px(box.around) > 0]
    nearness = box.nearness(around, 10.0) ** 2
    candidates = list(islice(layers(around, slope.value, nearness), 6))
    for layer in candidates:
        tilt = layer.level * slope.value
        if layer.share > 0.3 and _encloses(layer.samples) and is_unique(box.pair, layer.samples, box.centre, tilt):
            doubt = np.average(
                [(other.level - layer.level) ** 2 for other in candidates],
                weights=[other.share for other in candidates],
            )
            sigma = np.sqrt(layer.sigma**2 + doubt + (UNSEEN_STEP * layer.level) ** 2)
            return Surface(method="surroundings", level=(layer.level, float(sigma)), slope=slope)
    raise UnmeasurableError("It has no depth of its own, and the edges around it form no plane.")
