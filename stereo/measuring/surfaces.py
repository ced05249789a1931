"""Decide which surface a box is about."""

from dataclasses import dataclass
from itertools import compress
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from stereo.depth import DepthMap
from stereo.geometry.arrays import Floats
from stereo.measuring.ghosts import matches_better, matches_once
from stereo.measuring.hidden import is_on_level_band, lost_edges
from stereo.measuring.layers import MIN_SAMPLES, Layer, Slope, find_layers, fit_slope, sigma_among
from stereo.measuring.regions import BLEED_PX, Region
from stereo.measuring.samples import Patch, Samples

MAX_DOUBT = 0.1
"""A distance is given only if its interval is within this share of it."""

# How far around a box its tilt and its surroundings are sought, as a share of the focal length.
_REACH = 0.15
# The cells that a box, its ring and its neighbourhood are sampled in, and the most samples that a fit takes.
_BOX_CELLS, _RING_CELLS, _FAR_CELLS, _MAX_SAMPLES = 100, 250, 900, 160
# A box with texture in fewer of its cells is plain. So is one that has it only in margins of this centrality or less.
_MIN_TEXTURED_SHARE, _CENTRAL = 0.04, 0.5
# With texture in this share of a ring's cells, matching windows cover all of it.
_TEXTURED_RING_SHARE = 1 / 3
# A handful of samples match somewhere else by chance, so a layer is checked with at least this many neighbours.
_MIN_TO_CHECK = 16
# Surfaces further apart than this share of the distance are different things.
_CLEAR_STEP = 0.025
# A detector draws its box around a thing, so a layer that runs on beyond the box is this much less likely to be meant.
_RUNS_ON_ODDS = 0.15
# A layer with less than this share of the best one's merit is no rival to it.
_RIVAL_SHARE = 0.25
# It runs on if the ring holds this many of its samples for each one in the box. A cable leaves about so many.
_RUNS_ON_SHARE = 1 / 6
# How far a plain surface lies off the edges around it, as a share of the distance: one standard deviation. Glass is
# flush with its bezel, but the back of a real shelf looks just the same.
_UNSEEN_STEP = 0.04
# Samples enclose a box if no wider angle around it is without one. Level edges have none, so it must be generous.
_WIDEST_GAP_RAD = 0.8 * np.pi
# A frame of four edges leaves little more than a right angle, and two posts leave more.
_FRAME_GAP_RAD = 0.6 * np.pi
_SECTORS = 8
# A hollow shows a wall: at least this share of the samples in and around it lie halfway down.
_MIN_WALL_SHARE = 0.03


class UnmeasurableError(Exception):
    """The images don't fix the box's depth. The message says why."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Surface:
    """A plane about the centre of a box, in disparity.

    Attributes:
        step: The level of its highest or deepest layer, that of its rim, and the standard deviation of their gap.
        has_textured_ring: Whether the depth map around it is measured, and not spread from the box's own edges.
        may_be_on_glass: Whether edges further out share its level, as a bezel would. It may then lie before a dial.
        foreground: The box less its margins of background, if it has any.
    """

    method: Literal["surface", "surroundings"]
    level: float
    sigma_px: float
    slope: Slope
    step: tuple[float, float, float] | None = None
    has_textured_ring: bool = False
    may_be_on_glass: bool = False
    foreground: Floats | None = None


def neighbourhood(region: Region, focal_px: float, image_size: tuple[int, int]) -> NDArray[np.intp]:
    """The window of the depth map that `find_surface` reads."""
    return region.grown(max(2 * region.ring_px, _REACH * focal_px), image_size)


def find_surface(depth: DepthMap, region: Region) -> Surface:
    """Find the plane of the thing in a box, from its own texture if it has any, and else from the edges around it."""
    focal_px, size = depth.camera.matrix[0, 0], depth.camera.image_size
    patch, ring_window = Patch(depth, neighbourhood(region, focal_px, size)), region.grown(region.ring_px, size)
    far = patch.sample(patch.window, _FAR_CELLS)[0].thinned(_MAX_SAMPLES)
    if len(far) < MIN_SAMPLES:
        raise UnmeasurableError("Nothing in or around it has depth.")
    near, near_cells = patch.sample(ring_window, _RING_CELLS)
    ring, around = (samples[region.outside_px(samples.pixels) > BLEED_PX] for samples in (near, far))
    nearness = 1 / (1 + (region.outside_px(far.pixels).clip(0) / (_REACH * focal_px)) ** 2)
    slope, layers = _own_layers(patch, region, fit_slope(far, nearness, region.centre, focal_px), focal_px)
    first_met = _first_met(region, around + ring.thinned(_MAX_SAMPLES // 2), slope)

    if layers:
        layers = [layer for layer in layers if not _is_ghost(depth, layer, layers[0])]
        chosen, sigma_px, parts, is_contained = _choose(layers, slope.levels(ring))
        is_meant = is_contained or bool(region.outlines(chosen.samples.pixels).all())
        is_plain = not (is_meant or (region.centrality(chosen.samples.pixels) > _CENTRAL).any())
    elif frames := [layer for layer in first_met if _encloses(layer.samples.pixels, region.centre)]:
        chosen, is_meant, is_plain = frames[0], False, True
        sigma_px = sigma_among(chosen, first_met, np.square([layer.share for layer in first_met]))
    else:
        raise UnmeasurableError("It has no depth of its own, and the edges around it form no plane.")

    if not is_meant and is_on_level_band(patch, region, ring_window, chosen.samples):
        raise UnmeasurableError("It lies on something plain that runs along the baseline, which shows no parallax.")
    alike = around + near.thinned(_MAX_SAMPLES // 2)
    alike = alike[np.abs(slope.levels(alike) / chosen.level - 1) < _CLEAR_STEP]
    alike = alike.thinned(max(len(chosen.samples), _MIN_TO_CHECK))
    if not matches_once(depth, chosen.samples + alike):
        raise UnmeasurableError("Its texture matches the second image in no place, or in several.")
    if _is_seen_through(region, slope, chosen.level, around, near):
        raise UnmeasurableError("It lies far behind a frame around it, so it may be a reflection in glass.")
    if _encloses(lost_edges(patch, chosen.samples), region.centre, _FRAME_GAP_RAD):
        raise UnmeasurableError("Bold edges around it have no depth, so it may be seen through a mesh, or in glass.")

    lever = chosen.level * (chosen.samples.pixels.mean(axis=0) - slope.centre)
    variance = sigma_px**2 + lever @ slope.covariance @ lever + is_plain * (_UNSEEN_STEP * chosen.level) ** 2
    if is_plain:
        return Surface(method="surroundings", level=chosen.level, sigma_px=float(np.sqrt(variance)), slope=slope)
    ring_share = 1 - region.half_px.prod() / (region.half_px + region.ring_px).prod()
    return Surface(
        method="surface",
        level=chosen.level,
        sigma_px=float(np.sqrt(variance)),
        slope=slope,
        step=_step(parts, near[region.outside_px(near.pixels) > -BLEED_PX], first_met, slope),
        has_textured_ring=len(ring) > _TEXTURED_RING_SHARE * ring_share * near_cells,
        may_be_on_glass=is_contained and _count_on(chosen, slope.levels(around)) >= 2 * MIN_SAMPLES,
        foreground=_foreground(depth, region, chosen, layers, slope),
    )


def _is_ghost(depth: DepthMap, layer: Layer, main: Layer) -> bool:
    """Whether a layer far from the main one matches as well on that. A repeating pattern slips so, in patches."""
    gap_px = layer.level - main.level
    return abs(gap_px) > MAX_DOUBT * main.level and not matches_better(depth, layer.samples, gap_px)


def _choose(layers: list[Layer], ring_levels: Floats) -> tuple[Layer, float, list[Layer], bool]:
    """Prefer the layer that the box contains. A background, or a cable in front, runs on beyond it.

    Returns:
        The layer, the standard deviation of its level, the layers that rival it, and whether it is contained.
    """
    levels = np.array([layer.level for layer in layers])
    beyond = [_count_on(layer, ring_levels) for layer in layers]
    runs_on = beyond >= np.maximum(MIN_SAMPLES, [_RUNS_ON_SHARE * len(layer.samples) for layer in layers])
    merits = np.array([layer.share for layer in layers]) * _RUNS_ON_ODDS**runs_on
    best = merits.argmax()
    is_rival = merits > _RIVAL_SHARE * merits[best]
    odds = merits**2 * (is_rival | (np.abs(levels / levels[best] - 1) < MAX_DOUBT))
    return layers[best], sigma_among(layers[best], layers, odds), list(compress(layers, is_rival)), not runs_on[best]


def _own_layers(patch: Patch, region: Region, common: Slope, focal_px: float) -> tuple[Slope, list[Layer]]:
    """Keep the neighbourhood's slope, which is known better, unless only the box's own gathers most of its samples."""
    own, cells = patch.sample(region.whole_pixels, _BOX_CELLS)
    if len(on_mask := own[region.outlines(own.pixels)]) >= 2 * MIN_SAMPLES:
        own, cells = on_mask, len(on_mask)
    centrality = region.centrality(own.pixels)
    layers = find_layers(own, common, centrality)
    if len(own) >= 4 * MIN_SAMPLES and (gathered := layers[0].share if layers else 0) < 2 / 3:
        slope = fit_slope(own, centrality, region.centre, focal_px)
        if (others := find_layers(own, slope, centrality)) and others[0].share > max(2 / 3, 1.5 * gathered):
            return slope, others
    return common, layers if len(own) >= _MIN_TEXTURED_SHARE * cells else []


def _count_on(layer: Layer, levels: Floats) -> int:
    return int(np.count_nonzero(np.abs(levels - layer.level) < layer.tolerance_px))


def _is_seen_through(region: Region, slope: Slope, level: float, around: Samples, near: Samples) -> bool:
    """Whether a flat frame stands far before a surface, with no wall between them as a hollow has."""
    frames = _first_met(region, around[slope.levels(around) > level * (1 + MAX_DOUBT)], slope)
    if not (frames and frames[0].share > 0.5 and _encloses(frames[0].samples.pixels, region.centre, _FRAME_GAP_RAD)):
        return False
    halfway = np.abs(2 * slope.levels(near) - frames[0].level - level) < (frames[0].level - level) / 2
    return bool(halfway.mean() < _MIN_WALL_SHARE)


def _step(parts: list[Layer], rim: Samples, first_met: list[Layer], slope: Slope) -> tuple[float, float, float] | None:
    """Compare a box's layers with what its rim touches. Plain paint beyond the rim may lie as deep as any edge near."""
    # What lies clearly in front of the thing, and not on both sides of it, probably only passes by.
    clear = max(layer.level for layer in parts) * (1 + _CLEAR_STEP)
    touched = find_layers(rim, slope, np.ones(len(rim)))
    bases = [one for one in touched if one.level < clear or _encloses(one.samples.pixels, slope.centre)]
    if not bases:
        return None
    base = bases[0]
    extreme = max(parts, key=lambda layer: abs(layer.level - base.level))
    deeper = [layer for layer in first_met if layer.level < base.level]
    rivals = [layer for layer in touched + deeper if abs(layer.level / base.level - 1) < MAX_DOUBT]
    sigmas_px = sigma_among(extreme, parts), sigma_among(base, rivals)
    return extreme.level, base.level, float(np.sqrt(np.dot(sigmas_px, sigmas_px) - extreme.sigma_px * base.sigma_px))


def _foreground(depth: DepthMap, region: Region, chosen: Layer, layers: list[Layer], slope: Slope) -> Floats | None:
    """Cut the margins of a box in which the depth map shows a background."""
    behind = [one for one in layers if one.level < chosen.level * (1 - 2 * _CLEAR_STEP) - one.tolerance_px]
    if not behind or region.mask is not None:
        return None
    left, top, right, bottom = region.whole_pixels
    x, y = np.arange(left, right) - slope.centre[0], np.arange(top, bottom) - slope.centre[1]
    on_plane = chosen.level * (1 + np.add.outer(y * slope.value[1], x * slope.value[0]))
    disparity = depth.camera.matrix[0, 0] * depth.baseline_m / depth.z_m[top:bottom, left:right]
    shown = np.abs(disparity - on_plane) < (chosen.level - behind[0].level) / 2
    # A row or column counts if it holds a fifth of the fullest one, so that stray matches don't.
    columns, rows = (np.flatnonzero(counts >= counts.max() / 5) for counts in (shown.sum(axis=0), shown.sum(axis=1)))
    found = np.array([left + columns[0], top + rows[0], left + columns[-1] + 1, top + rows[-1] + 1])
    is_margin = np.abs(found - region.xyxy) > np.maximum(np.tile(region.half_px, 2) / 8, BLEED_PX)
    return np.where(is_margin, found, region.xyxy) if is_margin.any() else None


def _first_met(region: Region, around: Samples, slope: Slope) -> list[Layer]:
    """The planes of the first edges that one meets in each direction from a box. Nearer edges count for more."""
    offsets, outside_px = around.pixels - region.centre, region.outside_px(around.pixels)
    sectors = np.floor(np.arctan2(offsets[:, 1], offsets[:, 0]) * _SECTORS / (2 * np.pi)).astype(int) % _SECTORS
    first_px = np.full(_SECTORS, np.inf)
    np.minimum.at(first_px, sectors, outside_px)
    weights = np.exp(-(((outside_px - first_px[sectors]) / (2 * BLEED_PX)) ** 2))
    weights /= np.bincount(sectors, weights, _SECTORS)[sectors] * np.sqrt(first_px[sectors] + region.ring_px)
    counts = weights > weights.max(initial=0) / 1000
    return find_layers(around[counts], slope, weights[counts])


def _encloses(pixels: Floats, centre: Floats, widest_gap_rad: float = _WIDEST_GAP_RAD) -> bool:
    if len(pixels) < MIN_SAMPLES:
        return False
    bearings = np.sort(np.arctan2(*(pixels - centre).T))
    return bool(np.diff(bearings, append=bearings[0] + 2 * np.pi).max() < widest_gap_rad)
