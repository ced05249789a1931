"""The sightings of one thing."""

from collections import Counter
from dataclasses import replace

from detection.findings import Finding, Severity
from detection.inspection.detecting import Search
from detection.inspection.tracking.fusing import fuse

MAX_FUSED = 40
"""A track keeps this many sightings, spread over its viewpoints. More would add nothing: they share their errors."""
_NOTABLY_NEARER = 0.8


class Track:
    """One defect or piece of equipment, over the frame sets that show it.

    Attributes:
        best: The sighting to show, whose viewpoint is `home`. The box and the position in the rig's frame are its.
        latest: The last sighting, whose viewpoint is `viewpoint`.
        missed: How many frame sets showed its spot without it.
        scene: Numbers the frame of its position on the asset, if only the scene gave it.
    """

    def __init__(self, first: Finding, viewpoint: int, search: Search, scene: int | None = None) -> None:
        self.id, self.label, self._search = first.id, first.label, search
        self.best = self.latest = first
        self.home = self.viewpoint = viewpoint
        self.scene = scene
        self.seen = self.missed = 0
        self.confirmed = False
        self._sightings: list[tuple[int, Finding]] = []
        self._labels: Counter[str] = Counter()
        self._scores: dict[str, float] = {}
        self._finding: Finding | None = None
        self.add(first, viewpoint, scene)

    def add(self, sighting: Finding, viewpoint: int, scene: int | None = None) -> None:
        if scene is None and self.scene is not None:  # A pose has turned up, and its frame outranks the scene's.
            self._sightings = [(number, _unplaced(one)) for number, one in self._sightings]
            self.scene, self.best = None, sighting
        elif scene != self.scene:
            sighting = _unplaced(sighting)

        # Pictures are kept from the moment that it is confirmed, and later ones only if they are better.
        better = (
            _merit(sighting) > _merit(self.best) if viewpoint == self.home else _is_better_view(sighting, self.best)
        )
        if better or not self.confirmed:
            self.best, self.home = sighting, viewpoint
        self.latest, self.viewpoint, self._finding = sighting, viewpoint, None
        self.seen += 1
        self.confirmed |= self.seen >= self._needed(sighting.label)

        self._labels.update([sighting.label, *sighting.other_labels])
        self._scores[sighting.label] = max(sighting.score, self._scores.get(sighting.label, sighting.score))
        self.label = max(
            self._scores, key=lambda label: (self._labels[label] >= self._needed(label), self._search.precedence(label))
        )

        self._sightings.append((viewpoint, sighting))
        if len(self._sightings) > MAX_FUSED:
            counts = Counter(number for number, _ in self._sightings)
            self._sightings.remove(max(self._sightings, key=lambda kept: counts[kept[0]]))

    def _needed(self, label: str) -> int:
        return self._search.rules.for_class(label).confirm_frames

    @property
    def is_defect(self) -> bool:
        return self.best.severity is not None

    @property
    def severity(self) -> Severity | None:
        return self._search.rules.for_class(self.label).severity if self.is_defect else None

    @property
    def ruled_out(self) -> bool:
        return not self.confirmed and self.missed >= self._needed(self.label)

    @property
    def finding(self) -> Finding:
        """All its sightings as one."""
        if self._finding is None:
            others = [(number, sighting) for number, sighting in self._sightings if sighting is not self.best]
            # What the edge of a view cuts off has another size, and another centre.
            others = [(number, sighting) for number, sighting in others if sighting.cut_off <= self.best.cut_off]
            at_home = [self.best, *(sighting for number, sighting in others if number == self.home)]
            self._finding = replace(
                fuse(self.best, at_home, [self.best, *(sighting for _, sighting in others)]),
                id=self.id,
                label=self.label,
                other_labels=tuple(sorted(self._labels.keys() - {self.label})),
                score=self._scores[self.label],
                severity=self.severity,
                frames_seen=self.seen,
            )
        return self._finding


def _merit(sighting: Finding) -> tuple[bool, bool, bool, float]:
    return sighting.size_m is not None, not sighting.cut_off, sighting.outline_px is not None, sighting.score


def _is_better_view(sighting: Finding, best: Finding) -> bool:
    """Measured before unmeasured, whole before cut off, and then the notably nearer."""
    if _merit(sighting)[:2] != _merit(best)[:2] or sighting.distance_m is None or best.distance_m is None:
        return _merit(sighting)[:2] > _merit(best)[:2]
    return sighting.distance_m < _NOTABLY_NEARER * best.distance_m


def _unplaced(sighting: Finding) -> Finding:
    return replace(sighting, position_in_asset_m=None, position_in_asset_interval_m=None)
