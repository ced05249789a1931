"""Checks for what may stand before a box's surface without showing in the depth map."""

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.measuring.regions import Region
from stereo.measuring.samples import Patch, Samples

# An edge within 14 degrees of the baseline, or paint with a quarter of the contrast that was matched, gives no depth.
_TOO_FAINT = 0.25
# The middle of a box, as shares of its half sides along the baseline and across it, and at the least.
_MIDDLE, _LEAST_MIDDLE_PX = np.array([0.8, 0.1]), 2
# Contrast is averaged along a matching window, so that grain doesn't break a band.
_RUN_PX = 9
# Edges run through a window if they show in this share of its length.
_THROUGH_SHARE = 0.9
# Edges this many times stronger than what was matched should have a depth too, or half of them should.
_BOLDER, _MAX_LOST_SHARE = 3.0, 0.5
# What lies up to this many times nearer passes over the surface. Anything nearer may be part of a frame.
_PASSING = 1.2


def is_on_level_band(patch: Patch, region: Region, window: NDArray[np.intp], samples: Samples) -> bool:
    """Whether the middle of a box is plain, and lies by edges that run right through a window along the baseline.

    A level cable looks so. It shows no parallax, and may hang anywhere before what was matched beside it.
    """
    if len(patch.axes) != 1:
        return False
    order = np.s_[:: -1 if 1 in patch.axes else 1]
    middle_px = np.maximum(region.half_px * _MIDDLE[order], _LEAST_MIDDLE_PX)
    if (np.abs(samples.pixels - region.centre) < middle_px).all(axis=1).any():
        return False
    left, top, right, bottom = window - np.tile(patch.window[:2], 2)
    layers = patch.along[top:bottom, left:right], patch.across[top:bottom, left:right], region.drawn_in(window)
    along, across, inside = (np.ascontiguousarray(layer.transpose((0, 1)[order])) for layer in layers)
    along, across = (np.asarray(cv2.blur(contrast, (_RUN_PX, 1)), np.uint8) for contrast in (along, across))
    faint = _TOO_FAINT * np.median(samples.contrast)
    is_plain = along < np.maximum(faint, _TOO_FAINT * across)
    labels = cv2.connectedComponents(is_plain.view(np.uint8), connectivity=4)[1]
    x, y = (region.centre - window[:2]).round().astype(int)[order]
    band = cv2.dilate((is_plain & (labels == labels[y, x])).view(np.uint8), np.ones((5, 5), np.uint8))
    edges = (band > 0) & (across / 2 > np.maximum(along, faint))
    return bool(edges.any(axis=0).mean() > _THROUGH_SHARE and inside[edges].any())


def lost_edges(patch: Patch, samples: Samples) -> NDArray[np.float64]:
    """The (N, 2) pixels of a patch's bold edges, if most have no depth. A matcher can miss a frame or a mesh so."""
    contrast = _BOLDER * np.median(samples.contrast)
    pixels, has_depth = patch.edges(contrast, (samples.disparity.max() + 1, _PASSING * samples.disparity.max()))
    return pixels[~has_depth] if np.sum(~has_depth) > _MAX_LOST_SHARE * len(pixels) else pixels[:0]
