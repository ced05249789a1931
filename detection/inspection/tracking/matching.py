"""Which sightings are of things that were seen before."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from detection.boxes import box_iou
from detection.findings import Finding
from detection.inspection.spots import ALIKE
from detection.inspection.tracking.track import Track
from stereo.geometry.arrays import Floats

MIN_OVERLAP = 0.2
"""The IoU from which two boxes from one viewpoint can be of one thing."""
_UNRELATED = 1e6


def match(sightings: Sequence[Finding], tracks: Sequence[Track], viewpoint: int) -> dict[int, Track]:
    """Give the track of each sighting that has one, by the sighting's index."""
    if not (sightings and tracks):
        return {}
    latest = [track.latest for track in tracks]
    placed = [track.latest if track.latest.position_in_asset_m is not None else track.best for track in tracks]
    on_asset = _gaps(sightings, placed, lambda one: (one.position_in_asset_m, one.position_in_asset_interval_m))
    in_rig = _gaps(sightings, latest, lambda one: (one.position_in_rig_m, one.position_interval_m))
    overlaps = box_iou(np.array([one.xyxy for one in sightings]), np.array([one.xyxy for one in latest]))
    in_view = np.fmin(in_rig, (1 - overlaps) / (1 - MIN_OVERLAP))
    here = np.array([track.viewpoint == viewpoint for track in tracks])
    costs = np.fmin(on_asset, np.where(here, in_view, np.nan))

    # A defect may change its class between frames, if it keeps its size. One of the same class is matched first.
    same_class = np.array([one.label for one in sightings])[:, None] == np.array([one.label for one in latest])
    defects = np.outer([one.severity is not None for one in sightings], [track.is_defect for track in tracks])
    ratios = _diagonals_m(sightings)[:, None] / _diagonals_m(placed)
    alike = np.where(here, overlaps > ALIKE, (ratios > ALIKE) & (ratios < 1 / ALIKE))
    costs = np.where((costs < 1) & (same_class | (defects & alike)), costs + ~same_class, _UNRELATED)
    pairs = zip(*linear_sum_assignment(costs), strict=True)
    return {int(row): tracks[column] for row, column in pairs if costs[row, column] < _UNRELATED}


def _gaps(
    first: Sequence[Finding], second: Sequence[Finding], position: Callable[[Finding], tuple[Floats | None, ...]]
) -> Floats:
    """The (N, M) distances between sightings, over what their sizes and intervals allow. NaN where unknown."""

    def columns(sightings: Sequence[Finding]) -> Floats:
        rows = np.full((len(sightings), 4, 3), np.nan)
        for row, sighting in zip(rows, sightings, strict=True):
            position_m, interval_m = position(sighting)
            if position_m is not None and sighting.size_m is not None:
                row[0], row[1], row[2] = position_m, interval_m, min(sighting.size_m) / 2
                row[3] = max(sighting.size_m) / 2
        return rows.transpose(1, 0, 2)

    (here, here_interval, here_radius, here_reach), (there, there_interval, there_radius, there_reach) = (
        columns(first)[:, :, None],
        columns(second),
    )
    # The part of a thing that shows at the edge of a view may lie anywhere within the whole.
    cut_off = np.logical_or.outer(*([one.cut_off for one in some] for some in (first, second)))[..., None]
    by_size = np.where(cut_off, np.maximum(here_reach, there_reach), np.minimum(here_radius, there_radius))
    allowed = np.hypot(here_interval, there_interval) + by_size
    return np.asarray(np.linalg.norm((here - there) / allowed, axis=-1))


def _diagonals_m(sightings: Sequence[Finding]) -> Floats:
    return np.array([np.nan if one.size_m is None else np.hypot(*one.size_m) for one in sightings])
