"""One defect is one finding, however many frames show it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from detection.findings import Finding
from detection.inspection.rules import Rules

MIN_OVERLAP = 0.2
UNRELATED = 1e6
IN_RIG = {"position_in_rig_m": "position_interval_m", "distance_m": "distance_interval_m"}
OF_THE_DEFECT = {
    "position_in_asset_m": "position_in_asset_interval_m",
    "size_m": "size_interval_m",
    "relief_m": "relief_interval_m",
    "length_m": "length_interval_m",
    "width_m": "width_interval_m",
    "area_m2": "area_interval_m2",
}
SIZES = {"size_m", "length_m", "width_m", "area_m2"}


class _Mean:
    """A weighted mean whose interval doesn't shrink with repeats, since frames share most of their error."""

    def __init__(self) -> None:
        self.sums: Any = 0.0

    def add(self, value: Any, interval: Any, doubt: Any) -> None:
        weight = np.maximum(doubt, 1e-12) ** -2.0 * np.ones_like(value)
        self.sums = self.sums + np.array([weight * value, weight * interval, weight])

    def result(self) -> Any:
        both = self.sums[:2] / self.sums[2]
        return both.tolist() if both.ndim == 1 else both


class Track:
    """The sightings of one thing. Its position in the rig's frame, box and picture belong to one viewpoint."""

    def __init__(self, first: Finding, viewpoint: int) -> None:
        self.finding = self.best = self.latest = first
        self.home = self.viewpoint = viewpoint
        self.seen = self.missed = 0
        self.confirmed = False
        self._means: dict[str, _Mean] = {}
        self.add(first, viewpoint)

    def add(self, sighting: Finding, viewpoint: int) -> None:
        self.seen += 1
        self.latest, self.viewpoint = sighting, viewpoint
        if _merit(sighting) > _merit(self.best) and (viewpoint == self.home or self.best.size_m is None):
            self.best, self.home = sighting, viewpoint
        fused = {}
        for name, interval_name in (IN_RIG | OF_THE_DEFECT).items():
            if getattr(sighting, name) is not None and (name in OF_THE_DEFECT or viewpoint == self.home):
                value, interval = getattr(sighting, name), getattr(sighting, interval_name)
                # A size's interval depends on the size, so weighing by it would bias the mean. Nearer is better.
                doubt = sighting.distance_m if name in SIZES else interval
                self._means.setdefault(name, _Mean()).add(value, interval, doubt)
            if name in self._means:
                fused[name], fused[interval_name] = self._means[name].result()
        score = max(self.finding.score, sighting.score)
        self.finding = replace(self.best, id=self.finding.id, score=score, frames_seen=self.seen, **fused)

    def mismatch(self, sighting: Finding, viewpoint: int) -> float:
        """Below 1 if the sighting can be of this thing."""
        known = self.finding
        if sighting.label != known.label:
            return UNRELATED
        costs = [_gap(known, sighting, "position_in_asset_m", "position_in_asset_interval_m")]
        if viewpoint == self.viewpoint:
            costs.append(_gap(self.latest, sighting, "position_in_rig_m", "position_interval_m"))
            costs.append((1 - _overlap(self.latest.xyxy, sighting.xyxy)) / (1 - MIN_OVERLAP))
        return min(costs) if min(costs) < 1 else UNRELATED


def _merit(finding: Finding) -> tuple[bool, float]:
    return finding.size_m is not None, finding.score


def _gap(first: Finding, second: Finding, position: str, interval: str) -> float:
    """The distance between two sightings, over what their size and uncertainty allow."""
    here, there = getattr(first, position), getattr(second, position)
    if here is None or there is None or first.size_m is None or second.size_m is None:
        return UNRELATED
    allowed = np.hypot(getattr(first, interval), getattr(second, interval)) + min(*first.size_m, *second.size_m) / 2
    return float(np.linalg.norm((here - there) / allowed))


def _overlap(first: NDArray[np.float64], second: NDArray[np.float64]) -> float:
    shared = (np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])).clip(0).prod()
    return float(shared / max((first[2:] - first[:2]).prod() + (second[2:] - second[:2]).prod() - shared, 1e-12))


class Tracker:
    """Follows the findings of one asset.

    A viewpoint is a stretch of frames in which the rig stood still. Sightings from two viewpoints are fused only if
    both have a position in the asset's frame.
    """

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._open: list[Track] = []
        self._closed: list[Track] = []

    @property
    def tracks(self) -> list[Track]:
        """What is confirmed, and what the frames so far have neither confirmed nor ruled out."""
        return self._closed + self._open

    def update(
        self, sightings: Sequence[Finding], viewpoint: int, in_view: Callable[[NDArray[np.float64]], bool]
    ) -> list[Track]:
        """Take in one usable frame, and return the track of each sighting.

        Args:
            in_view: Whether this frame is known to show a position in the asset's frame.
        """
        reachable: list[Track] = []
        closed: list[Track] = []
        for track in self._open:
            out_of_reach = track.viewpoint != viewpoint and track.finding.position_in_asset_m is None
            (closed if out_of_reach else reachable).append(track)
        costs = np.array([[track.mismatch(sighting, viewpoint) for track in reachable] for sighting in sightings])
        costs = costs.reshape(len(sightings), len(reachable))
        matches = {
            row: column for row, column in zip(*linear_sum_assignment(costs), strict=True) if costs[row, column] < 1
        }

        touched = []
        for index, sighting in enumerate(sightings):
            if index in matches:
                reachable[matches[index]].add(sighting, viewpoint)
            else:
                reachable.append(Track(sighting, viewpoint))
            touched.append(reachable[matches.get(index, -1)])

        kept = []
        for track in reachable:
            position = track.finding.position_in_asset_m
            if track not in touched and (track.viewpoint == viewpoint or (position is not None and in_view(position))):
                track.missed += 1
            needed = self._rules.for_class(track.finding.label).confirm_frames
            track.confirmed = track.seen >= needed
            if track.confirmed or track.missed < needed:
                kept.append(track)
        self._closed += closed
        self._open = kept
        return touched
