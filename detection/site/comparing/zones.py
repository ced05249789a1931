"""Parts of a baseline that are set apart: what changes by design, and repairs that were accepted."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from detection.site.comparing.baseline import BaselineView
from detection.site.comparing.cues import departure
from detection.site.comparing.light import brightness
from detection.site.comparing.lining_up import Alignment, line_up, overlays
from detection.site.comparing.maps import Map, square, widened
from detection.site.comparing.overlay import Overlay
from detection.site.comparing.regions import find_regions
from stereo.mapping import Keyframe
from stereo.mapping.bends import Bend

_MOST_VIEWS = 3
_LARGEST_FACE_M = 0.16  # Panel meters come in sizes up to 144 mm.
_MARKINGS_PX = 5  # Needles, ticks and digits are thinner than this.
_FACE_EDGE = 0.15  # in the logarithm of brightness, across three pixels
_MARGIN_PX = 4


def learn_zones(new: BaselineView, earlier: Sequence[BaselineView]) -> BaselineView:
    """Give the new view of an asset in good order, set to ignore whatever differs in look from earlier ones.

    A needle may point anywhere next time, so each zone takes in the whole dial or display on which something moved.
    """
    view = new.keyframe
    alignment = line_up(view, earlier, new.asset_from_rig)
    if not isinstance(alignment, Alignment):
        return new
    varied = np.zeros(view.valid.shape, np.uint8)
    faces = _faces(view)
    for overlay in islice(overlays(view, earlier, alignment), _MOST_VIEWS):
        old = next(each for each in earlier if each.keyframe is overlay.reference)
        for region in find_regions(_differences(overlay, new, old), view, 0.0):
            changed = np.zeros_like(view.valid)
            changed[region.window] = region.mask
            zone = changed | np.isin(faces, np.setdiff1d(faces[changed], [0]))
            cv2.fillConvexPoly(varied, cv2.convexHull(cv2.findNonZero(zone.view(np.uint8))), (1,))
    return new.ignoring(widened(varied.view(bool), _MARGIN_PX)) if varied.any() else new


def _differences(overlay: Overlay, new: BaselineView, old: BaselineView) -> Map:
    """Compare both ways, since a stroke that has appeared is noticed sooner than one that has gone."""
    found = departure(overlay)
    look = found.look
    if isinstance(alignment := line_up(old.keyframe, [new], old.asset_from_rig), Alignment):
        for back in map(departure, overlays(old.keyframe, [new], alignment)):
            look = np.maximum(look, overlay.warp(back.look * back.judged))
    return look * found.judged


def accept(baseline: Sequence[BaselineView], view: BaselineView, polygon: ArrayLike) -> list[BaselineView]:
    """Give the baseline's views and then the new one, which alone vouches for a spot, and for nothing else.

    Args:
        polygon: (M, 2), around the spot, in edge coordinates of the new view at its full size.
    """
    spot = view.mask_of(np.asarray(polygon, float) / view.keyframe.shrink)
    views = []
    for old in baseline:
        new_from_old = view.asset_from_rig.pose.inverse() @ old.asset_from_rig.pose
        outdated = Overlay(old.keyframe, view.keyframe, new_from_old, Bend()).warp(spot)
        vouches = ~outdated if old.vouches is None else old.vouches & ~outdated
        views.append(replace(old, vouches=vouches) if outdated.any() else old)
    return [*views, replace(view, vouches=widened(spot, _MARGIN_PX))]


def _faces(view: Keyframe) -> NDArray[np.int32]:
    """Number the even patches that an edge encloses, and that are small enough for an instrument. The rest is 0."""
    plain = cv2.morphologyEx(brightness(view.image), cv2.MORPH_CLOSE, square(_MARKINGS_PX))
    even = cv2.morphologyEx(plain, cv2.MORPH_GRADIENT, square(3)) < _FACE_EDGE
    _, labels, boxes, centres = cv2.connectedComponentsWithStats(even.view(np.uint8), connectivity=4)
    columns, rows = np.nan_to_num(centres).astype(int).T
    sides_m = boxes[:, 2:4].max(axis=1) * view.baseline_m / view.surface_px[rows, columns]
    return np.where(sides_m[labels] < _LARGEST_FACE_M, labels, 0).astype(np.int32)
