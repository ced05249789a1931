"""Which parts of one view another showed, on a coarse grid."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from detection.site.comparing.baseline import BaselineView
from detection.site.comparing.maps import Mask, narrowed
from detection.site.comparing.overlay import LEAST_RESOLUTION
from stereo.geometry import Pose
from stereo.mapping import Keyframe
from stereo.mapping.keyframes import transfer

CELL_PX = 8
_HIDDEN = 1.1  # times the parallax of a point: what is this much nearer hides it


def seen_share(baseline: Sequence[BaselineView], seen: Sequence[Mask]) -> float:
    """Give the share of a baseline that was seen, from `Comparison.seen`, or from several views' joined by |."""
    shown = whole = 0
    for view, own in zip(baseline, seen, strict=True):
        wanted = cells(narrowed(view.keyframe.valid, CELL_PX) & (True if view.vouches is None else view.vouches))
        shown, whole = shown + int(np.sum(wanted & own)), whole + int(np.sum(wanted))
    return shown / max(whole, 1)


def cells(values: NDArray) -> NDArray:
    return values[CELL_PX // 2 :: CELL_PX, CELL_PX // 2 :: CELL_PX]


def covered(own: Keyframe, other: Keyframe, other_from_own: Pose, where: Mask | None = None) -> Mask:
    """Tell which cells of one view another shows: in its frame, not hidden, and finely enough."""
    parallax_px = cells(own.surface_px)
    rows, columns = CELL_PX * np.indices(parallax_px.shape).reshape(2, -1) + CELL_PX // 2
    landed = transfer(own.transfer_to(other, other_from_own), np.column_stack([columns, rows, parallax_px.ravel()]))
    fine = landed[:, 2] / other.baseline_m > LEAST_RESOLUTION * parallax_px.ravel() / own.baseline_m
    inside = other.camera.sees(landed[:, :2].round()) & fine
    x, y = landed[inside, :2].round().astype(int).T
    hidden = other.parallax_px[y, x] > _HIDDEN * landed[inside, 2] + 1
    inside[inside] = (other.valid if where is None else where)[y, x] & ~hidden
    return inside.reshape(parallax_px.shape) & cells(own.valid)
