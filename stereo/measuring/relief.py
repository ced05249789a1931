"""How far a thing stands out of, or sinks into, the surface around it.

A step is a difference in level, with its standard deviation.
"""

from itertools import islice

import numpy as np

from stereo.measuring.box import CLEAR_STEP, Box
from stereo.measuring.correlation import RADIUS_PX
from stereo.measuring.planes import LAYER_PX, MIN_SAMPLES, Floats, Samples, layers

Step = tuple[float, float]

MIN_HOLLOW_PX = 12
SHEEN_PX = 0.18
"""Shading on glossy paint moves with the viewpoint, and that passes for depth."""
_HOLLOW_PIXELS = 500
_CORRELATED_PIXELS = 12


def find_step(box: Box, own: Samples, level: float, sigma: float, slope: Floats) -> Step | None:
    """Compare a box's surface with the ring around it or, where that is blank, with its own rim."""
    depths = own.levels(slope) - level
    near = np.abs(depths) < CLEAR_STEP * level + LAYER_PX
    step = _against_ring(box, level, float(np.sqrt(sigma**2 + np.mean(depths[near] ** 2))), slope)
    return step or (_against_rim(box, level, slope) if near.all() and box.pair.has_images else None)


def _against_ring(box: Box, level: float, sigma: float, slope: Floats) -> Step | None:
    base = next(layers(box.ring, slope, box.nearness(box.ring, 8.0)), None)
    if base is None or base.share < 0.5 or len(base.samples) < 2 * MIN_SAMPLES or not base.samples.encloses_centre:
        return None
    step, sigma = level - base.level, float(np.hypot(sigma, base.sigma))
    # A mark on glass seems to stand out of the dial behind it. A bezel at its own level gives that away.
    bezel = box.around[(np.abs(box.around.levels(slope) - level) < step / 2) & (box.outside_px(box.around) > RADIUS_PX)]
    if step < CLEAR_STEP * level and len(bezel) >= 2 * MIN_SAMPLES and bezel.encloses_centre:
        return 0.0, float(np.hypot(sigma, step / 2))
    return step, sigma


def _against_rim(box: Box, level: float, slope: Floats) -> Step | None:
    """Fit a bowl that fills the box to the two images' shading, which is too smooth for small patches."""
    if 2 * box.half.min() < MIN_HOLLOW_PX:
        return None
    stride = max(1, round(float(np.sqrt(4 * box.half.prod() / _HOLLOW_PIXELS))))
    left, top, right, bottom = box.xyxy.astype(int)
    pixels = np.mgrid[left:right:stride, top:bottom:stride].reshape(2, -1).T
    offsets = pixels - box.centre
    bowl = np.maximum(1 - ((offsets / box.half) ** 2).sum(axis=1), 0)
    difference = box.pair.differences(pixels, level * (1 + offsets @ slope))

    fitted = np.zeros(2)
    for _ in range(6):
        residual, by_disparity, brightness = difference(fitted[0] + fitted[1] * bowl)
        by_lighting = np.column_stack([np.ones(len(bowl)), brightness, offsets])
        design = np.column_stack([by_disparity, by_disparity * bowl, by_lighting])
        # Weights that fall with contrast keep one strong edge from outvoting the shading.
        design, residual = (values.T / np.hypot(1, by_disparity / 3) for values in (design, residual))
        inverse = np.linalg.inv(design @ design.T + 1e-6 * np.eye(len(design)))
        update = -inverse @ design @ residual
        fitted += update[:2].clip(-1, 1)
        if np.abs(update[:2]).max() < 0.03:
            break
    variance = inverse[1, 1] * np.mean((residual + update @ design) ** 2) * max(1, _CORRELATED_PIXELS / stride**2)
    step, sigma = float(fitted[1]), float(np.sqrt(variance + SHEEN_PX**2))
    if abs(update[1]) > sigma or not 0 < variance < LAYER_PX**2:
        return None
    # A flat fit shows only that the thing is flat. It is flush if nothing near it lies deeper.
    panel = [layer.level for layer in islice(layers(box.around, slope, np.ones(len(box.around))), 5)]
    flush = min(panel, default=0) > level + fitted[0] - 2 * LAYER_PX
    return (step, float(np.hypot(sigma, step / 3))) if flush or abs(step) > 2.5 * sigma else None
