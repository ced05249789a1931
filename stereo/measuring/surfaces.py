"""Decide which surface a box is about."""

from dataclasses import dataclass
from itertools import islice
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from stereo.measuring.box import CLEAR_STEP, REACH, Box
from stereo.measuring.correlation import RADIUS_PX
from stereo.measuring.matching import is_unique, match_box
from stereo.measuring.patches import Pair
from stereo.measuring.planes import (
    LAYER_PX,
    MIN_SAMPLES,
    Floats,
    Layer,
    Samples,
    Slope,
    closeness,
    fit_slope,
    layers,
)
from stereo.measuring.relief import find_step

MIN_MATCHED_SHARE = 0.25
RUNS_ON_WEIGHT = 0.15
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


def find_surface(pair: Pair, xyxy: Floats, mask: NDArray[np.uint8] | None) -> Surface:
    """Find the plane of the thing in a box, from its own texture if it has any, and else from the edges around it."""
    box = Box(pair, xyxy, mask)
    if len(box.around) < MIN_SAMPLES:
        raise UnmeasurableError("Nothing in or around it has depth.")
    common = fit_slope(box.around, box.nearness(box.around, REACH * pair.focal_px), pair.focal_px)
    rough = pair.confirmed(box.pixels, box.centre)
    guide = rough if len(rough) >= MIN_SAMPLES else box.around
    main = next(layers(guide, common.value, np.ones(len(guide))), None)
    level = main.level if main else float(np.median(guide.disparity))

    own = match_box(pair, box.pixels, box.centre, level, common.value, box.around)
    if len(own) >= MIN_MATCHED_SHARE * len(box.pixels):
        slope = _own_slope(own, common, pair.focal_px)
        if candidates := list(islice(layers(own, slope.value, box.centrality(own)), 4)):
            surface = _own_surface(box, own, candidates, slope)
            # Patches miss a surface whose tilt is far from the one tried, where the depth map may not.
            if np.sum(rough.levels(slope.value) > (1 + 10 * CLEAR_STEP) * surface.level[0]) > len(box.pixels) / 6:
                raise UnmeasurableError("Parts of it match at very different distances.")
            return surface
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
        return float(closeness(samples.levels(slope)).mean(axis=1).max())

    if (as_it_is := flatness(common.value)) > 2 / 3:
        return common
    own = fit_slope(samples, np.ones(len(samples)), focal_px)
    return own if flatness(own.value) > max(0.7, 1.5 * as_it_is) else common


def _own_surface(box: Box, own: Samples, candidates: list[Layer], slope: Slope) -> Surface:
    """Choose the layer that the box contains. A background, or a cable in front, runs on beyond the box."""
    ring_levels = box.ring.levels(slope.value)
    floors = [layer.level for layer in candidates if len(layer.samples) > len(own) / 6]
    crosses = [any(CLEAR_STEP < layer.level / floor - 1 < 5 * CLEAR_STEP for floor in floors) for layer in candidates]
    runs_on = [
        np.sum(np.abs(ring_levels - layer.level) < LAYER_PX)
        >= max(MIN_SAMPLES, len(layer.samples) / (10 if ahead else 4))
        for layer, ahead in zip(candidates, crosses, strict=True)
    ]
    merits = np.array([layer.share for layer in candidates]) * RUNS_ON_WEIGHT ** (np.add(crosses, 1) * runs_on)
    chosen = candidates[int(merits.argmax())]
    if runs_on[int(merits.argmax())] and _is_cable(box, chosen, slope.value):
        raise UnmeasurableError("Only something that crosses in front of it has depth.")
    odds = (merits / merits.max()) ** 2 * (merits > merits.max() / 5)
    doubt = np.average([(layer.level - chosen.level) ** 2 for layer in candidates], weights=odds)
    lever = chosen.level * chosen.samples.offsets.mean(axis=0)
    sigma = float(np.sqrt(chosen.sigma**2 + doubt + lever @ slope.covariance @ lever))
    behind = [layer for layer in candidates if layer.level < chosen.level * (1 - 2 * CLEAR_STEP) - LAYER_PX]
    return Surface(
        method="surface",
        level=(chosen.level, sigma),
        slope=slope,
        step=find_step(box, own, chosen.level, sigma, slope.value),
        foreground=_foreground(box, chosen, behind[0], slope) if behind else None,
    )


def _is_cable(box: Box, layer: Layer, slope: Floats) -> bool:
    """Whether a layer is a thin band that runs through the box, clear of the nearest surface around it."""
    beyond = box.ring[np.abs(box.ring.levels(slope) - layer.level) < LAYER_PX]
    across, along = np.linalg.eigvalsh(np.cov((layer.samples + beyond).offsets.T))
    behind = box.around.levels(slope) < layer.level * (1 - CLEAR_STEP / 2)
    return bool(across < along / 16 and behind.mean() > 0.6)


def _foreground(box: Box, chosen: Layer, behind: Layer, slope: Slope) -> Floats | None:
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


def _innermost(samples: Samples, outside_px: Floats) -> Floats:
    """1 for the first sample in each direction from the box, and falling to 0 for those beyond it."""
    sectors = (np.arctan2(samples.offsets[:, 1], samples.offsets[:, 0]) // (np.pi / 3)).astype(int) % 6
    first_px = np.full(6, np.inf)
    np.minimum.at(first_px, sectors, outside_px)
    return np.asarray(np.exp(-(((outside_px - first_px[sectors]) / 12) ** 2)) + 1e-6)


def _surrounding_surface(box: Box, slope: Slope) -> Surface:
    """Glass and plain paint have no depth of their own: take the plane of the nearest edges that enclose the box."""
    around = box.around[box.outside_px(box.around) > 0]
    nearness = box.nearness(around, 10.0) * _innermost(around, box.outside_px(around))
    candidates = list(islice(layers(around, slope.value, nearness), 6))
    for layer in sorted(candidates, key=lambda layer: -layer.level):
        tilt = layer.level * slope.value
        if layer.share > 0.3 and layer.samples.encloses_centre and is_unique(box.pair, layer.samples, box.centre, tilt):
            # What lies well behind an enclosing edge is the wall that it is mounted on.
            rivals = [other for other in candidates if other.level > layer.level * (1 - 2 * CLEAR_STEP)]
            doubt = np.average(
                [(one.level - layer.level) ** 2 for one in rivals], weights=[one.share for one in rivals]
            )
            sigma = np.sqrt(layer.sigma**2 + doubt + (UNSEEN_STEP * layer.level) ** 2)
            return Surface(method="surroundings", level=(layer.level, float(sigma)), slope=slope)
    raise UnmeasurableError("It has no depth of its own, and the edges around it form no plane.")
