"""A defect's course through an asset's visits, worked out from its sightings and the decisions on them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from detection.findings import Change, Finding, Growth, Review, SizeAtVisit
from detection.site.baselines import Baseline, Plan, was_shown
from detection.site.comparing import CHANGE_LABELS
from detection.site.growth import growth_between, length_of
from detection.site.records import Decision, Kind, Sighting, VisitRecord
from detection.site.store import Records

_REVIEWS: Mapping[Kind, Review] = {
    "confirm": "confirmed",
    "relabel": "confirmed",
    "dismiss": "dismissed",
    "zone": "dismissed",
    "accept": "accepted",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Stage:
    """A defect as of one visit.

    Attributes:
        sighting: That visit's, or else the last before it.
        against: The sighting that this one was set against: the last that was new or had grown. Setting it against
            the visit before would miss a growth that is slower than the intervals.
        ruling: The decision that stands, with the sighting that it judged.
        label: As relabelled.
    """

    visit: VisitRecord
    change: Change
    sighting: Sighting
    against: Sighting | None = None
    growth: Growth | None = None
    ruling: tuple[Decision, Sighting] | None = None
    label: str

    @property
    def was_sighted(self) -> bool:
        return self.sighting.visit == self.visit.id

    @property
    def review(self) -> Review | None:
        return _REVIEWS[self.ruling[0].kind] if self.ruling else None

    @property
    def is_set_aside(self) -> bool:
        return self.review in ("dismissed", "accepted")


@dataclass(frozen=True, eq=False)
class Course:
    """A defect's stages, from the visit that first showed it. Once it is gone, it has none until it is back."""

    id: str
    stages: Sequence[Stage]

    @property
    def latest(self) -> Stage:
        return self.stages[-1]

    def at(self, visit: str) -> Stage | None:
        return next((stage for stage in self.stages if stage.visit.id == visit), None)

    def finding(self, stage: Stage, measured: Finding | None = None) -> Finding:
        """The defect as it is reported at a stage."""
        finding = measured or stage.sighting.finding
        sizes = []
        for one in (one for one in self.stages if one.was_sighted):
            length_m, interval_m = length_of(one.sighting.finding) or (None, None)
            sizes.append(SizeAtVisit(visited=one.visit.time, length_m=length_m, length_interval_m=interval_m))
        return replace(
            finding,
            id=self.id,
            label=stage.label,
            other_labels=tuple(sorted({finding.label, *finding.other_labels} - {stage.label})),
            change=stage.change,
            growth=stage.growth,
            review=stage.review,
            history=tuple(sizes),
        )


class History:
    """All that a site holds on one asset, within one transaction."""

    def __init__(self, records: Records, plan: Plan) -> None:
        self.records, self.plan = records, plan
        self.visits = records.visits(plan.asset, plan.origin)
        self.sightings: dict[str, dict[str, Sighting]] = {}
        """By defect, and then by visit."""
        for sighting in records.sightings(plan.asset, plan.origin):
            self.sightings.setdefault(sighting.finding.id, {})[sighting.visit] = sighting

    @classmethod
    def of(cls, records: Records, asset: str) -> "History | None":
        plan = Plan.of(records.decisions(asset))
        return cls(records, plan) if plan else None

    @cached_property
    def baseline(self) -> Baseline:
        return Baseline.load(self.records.store, self.plan)

    def put_visit(self, visit: VisitRecord) -> None:
        self.records.put_visit(self.plan.asset, self.plan.origin, visit)
        visits = {one.id: one for one in self.visits} | {visit.id: visit}
        self.visits = sorted(visits.values(), key=lambda one: one.time)

    def put_sighting(self, sighting: Sighting) -> None:
        self.records.put_sighting(self.plan.origin, sighting)
        self.sightings.setdefault(sighting.finding.id, {})[sighting.visit] = sighting

    def course(self, defect: str) -> Course:
        decisions = [one for one in self.plan.decisions if defect in one.sightings]
        sightings = self.sightings[defect]
        judged = [(one, sightings[one.sightings[defect]]) for one in decisions]
        return Course(defect, trace(self.visits, sightings, judged, self.would_show))

    def courses(self) -> list[Course]:
        return [self.course(defect) for defect in self.sightings]

    def would_show(self, visit: VisitRecord, sighting: Sighting) -> bool:
        """Whether a visit saw a defect's spot, with a detector that had found it."""
        looked = sighting.differs or visit.labels is None or not sighting.labels.isdisjoint(visit.labels)
        return looked and was_shown(self.records.store, visit.seen, sighting.centre_m, sighting.reach_m)


def trace(
    visits: Sequence[VisitRecord],
    sightings: Mapping[str, Sighting],
    judged: Sequence[tuple[Decision, Sighting]],
    would_show: Callable[[VisitRecord, Sighting], bool],
) -> list[Stage]:
    """Follow one defect through visits in the order of their time.

    A decision holds from the sighting that it judged, forwards and backwards, for as long as the spot is the same.
    """
    stages = list(_forwards(visits, sightings, judged, would_show))
    for index in reversed(range(len(stages) - 1)):
        stage, following = stages[index : index + 2]
        is_same = following.change != "new" and (following.change != "grown" or following.review == "confirmed")
        if following.ruling and not stage.ruling and is_same:
            stages[index] = replace(stage, ruling=following.ruling, label=following.ruling[0].label or stage.label)
    return stages


def _forwards(
    visits: Sequence[VisitRecord],
    sightings: Mapping[str, Sighting],
    judged: Sequence[tuple[Decision, Sighting]],
    would_show: Callable[[VisitRecord, Sighting], bool],
) -> Iterator[Stage]:
    times = {visit.id: visit.time for visit in visits}
    last: Stage | None = None
    reference: Sighting | None = None
    relabelled: str | None = None

    for visit in visits:
        sighting = sightings.get(visit.id)
        if sighting is None:
            if last is not None and last.change != "gone":
                absence: Change = "gone" if would_show(visit, last.sighting) else "not seen"
                yield (last := replace(last, visit=visit, change=absence, against=None, growth=None))
            continue

        ruling = last.ruling if last else None
        change: Change = "unchanged" if last is None and sighting.is_known_part else "new"
        growth, is_fuller = None, reference is not None and sighting.no_larger_than == reference.visit
        if last is not None and reference is not None and (last.change != "gone" or last.is_set_aside):
            growth = None if is_fuller else growth_between(reference, sighting, times[reference.visit])
            change = "grown" if growth else "unchanged"
            if ruling and last.is_set_aside:
                if growth or sighting.same_as.get(ruling[1].visit) is False:
                    ruling, change = None, "grown" if growth and last.review == "dismissed" else "new"
            elif is_another_kind(reference, sighting) and sighting.same_as.get(reference.visit) is False:
                change = "new"
        if change == "new":
            ruling, relabelled, growth = None, None, None
        against = None if change == "new" else reference
        if reference is None or change != "unchanged" or is_fuller or _measures_better(sighting, reference):
            reference = sighting

        for decision in (one for one, its in judged if its is sighting):
            ruling, relabelled = (decision, sighting), decision.label or relabelled
        label = relabelled or sighting.finding.label
        if last and change != "new" and not relabelled and label in CHANGE_LABELS:
            label = last.label if last.label not in CHANGE_LABELS else label  # A model named it at an earlier visit.
        last = Stage(
            visit=visit, change=change, sighting=sighting, against=against, growth=growth, ruling=ruling, label=label
        )
        yield last


def is_another_kind(earlier: Sighting, later: Sighting) -> bool:
    """Whether the two have classes, and none in common."""
    named = [one.labels - set(CHANGE_LABELS) for one in (earlier, later)]
    return all(named) and named[0].isdisjoint(named[1])


def _measures_better(sighting: Sighting, reference: Sighting) -> bool:
    def worth(finding: Finding) -> tuple[bool, bool]:
        return finding.size_m is not None, not finding.cut_off

    return worth(sighting.finding) > worth(reference.finding)
