"""One finding from the measures of several sightings."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from detection.findings import Finding
from stereo.measuring import Place

# Each measure, with its interval.
_IN_RIG = {"position_in_rig_m": "position_interval_m", "distance_m": "distance_interval_m"}
_SIZES = {
    "size_m": "size_interval_m",
    "length_m": "length_interval_m",
    "width_m": "width_interval_m",
    "area_m2": "area_interval_m2",
    "volume_m3": "volume_interval_m3",
}
_OF_THE_THING = {"position_in_asset_m": "position_in_asset_interval_m", "relief_m": "relief_interval_m", **_SIZES}

# Of 95% intervals, one in twenty misses by chance. More that miss speak of something else.
_COVERED = 0.95
# As for one sighting, a distance that is in doubt by more than this share is no measure.
_MAX_DOUBT = 0.1


def fuse(best: Finding, from_its_viewpoint: Sequence[Finding], every: Sequence[Finding]) -> Finding:
    """Give the best sighting the measures of them all. Those in the rig's frame hold for one viewpoint only."""
    if len(every) == 1:
        return best
    fused: dict[str, Any] = {}
    for measures, sightings in ((_IN_RIG, from_its_viewpoint), (_OF_THE_THING, every)):
        for name, interval in measures.items():
            if rows := [row for row in map(vars, sightings) if row[name] is not None]:
                values, intervals = (np.array([row[key] for row in rows]) for key in (name, interval))
                # A size's interval grows with the size, so weighing by it would bias the mean. Nearer is better.
                doubts = np.array([row["distance_m"] for row in rows]) if name in _SIZES else intervals
                fused[name], fused[interval] = _mean(values, intervals, doubts)

    if "distance_m" in fused and fused["distance_interval_m"] > _MAX_DOUBT * fused["distance_m"]:
        fused = dict.fromkeys([*(field.name for field in fields(Place)), *fused])
        fused |= {"method": "unmeasurable", "reason": "Its frame sets disagree on how far away it is."}
    return replace(best, **fused)


def _mean(values: Any, intervals: Any, doubts: Any) -> tuple[Any, Any]:
    """A weighted mean whose interval doesn't shrink with repeats, since frames share most of their error.

    Where a sighting's interval misses the mean, nothing says which is right, and the mean's interval takes in both.
    """
    weights = np.maximum(doubts, 1e-12) ** -2.0
    mean, interval = (np.average(each, axis=0, weights=weights) for each in (values, intervals))
    misses = np.abs(values - mean)
    reaches = np.where(misses > intervals, misses + intervals, 0)
    interval = np.maximum(interval, np.quantile(reaches, _COVERED, axis=0, method="higher"))
    return (mean, interval) if mean.ndim else (float(mean), float(interval))
