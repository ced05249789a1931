"""Whether a defect is larger than it was, by more than the two measurements' doubt."""

import math
from datetime import datetime

from detection.findings import Dimension, Finding, Growth
from detection.site.records import Sighting

Measured = tuple[float, float]
"""A value and its interval, in metres."""
# The interval of an unmeasurable finding's length, as a share of it. Its distance is only that of the surface around.
_ROUGH = 0.1


def length_of(finding: Finding) -> Measured | None:
    """Along its outline, or else its longer side."""
    return _dimensions(finding, outlined=finding.length_m is not None).get("length")


def growth_between(earlier: Sighting, later: Sighting, since: datetime) -> Growth | None:
    """Give the growth in length or, failing that, in width or relief. None if none is beyond its intervals."""
    for dimension, (before_m, before_interval_m), (after_m, after_interval_m) in _pairs(earlier, later):
        interval_m = math.hypot(before_interval_m, after_interval_m)
        if after_m - before_m > interval_m:
            return Growth(
                dimension=dimension,
                since=since,
                before_m=before_m,
                after_m=after_m,
                by_m=after_m - before_m,
                interval_m=interval_m,
            )
    return None


def _pairs(first: Sighting, second: Sighting) -> list[tuple[Dimension, Measured, Measured]]:
    earlier, later = first.finding, second.finding
    if earlier.size_m is None or later.size_m is None:
        before_m, after_m = 2 * first.reach_m, 2 * second.reach_m
        return [("length", (before_m, _ROUGH * before_m), (after_m, _ROUGH * after_m))]
    # A winding crack is longer than its box, so an outline is set only against an outline.
    outlined = earlier.length_m is not None and later.length_m is not None
    before, after = _dimensions(earlier, outlined), _dimensions(later, outlined)
    if outlined and not _has_more_area(earlier, later):  # Wider alone may be another outline of the same thing.
        del before["width"]
    if (earlier.relief_m or 0) * (later.relief_m or 0) <= 0:
        before.pop("relief", None)
    return [(name, before[name], after[name]) for name in before if name in after]


def _has_more_area(earlier: Finding, later: Finding) -> bool:
    interval_m2 = math.hypot(earlier.area_interval_m2 or 0, later.area_interval_m2 or 0)
    return (later.area_m2 or 0) - (earlier.area_m2 or 0) > interval_m2


def _dimensions(finding: Finding, outlined: bool) -> dict[Dimension, Measured]:
    found: dict[Dimension, tuple[float | None, float | None]] = {}
    if outlined:
        found["length"] = finding.length_m, finding.length_interval_m
        found["width"] = finding.width_m, finding.width_interval_m
    elif finding.size_m is not None and finding.size_interval_m is not None:
        found["width"], found["length"] = sorted(zip(finding.size_m, finding.size_interval_m, strict=True))
    if finding.volume_m3 is not None:  # Without a hollow or a bulge, relief is the matcher's noise on a flat mark.
        found["relief"] = finding.relief_m, finding.relief_interval_m
    order: tuple[Dimension, ...] = "length", "width", "relief"
    rows = ((name, *found[name]) for name in order if name in found)
    return {name: (abs(float(value)), float(doubt)) for name, value, doubt in rows if value is not None and doubt}
