"""From a run's evidence and the site's history to what is reported: the changes, and each asset's verdict."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import get_args

from detection.findings import Alert, Asset, Change, Finding, Problem, stable_id, storable
from detection.inspection.judging import judged_again, not_inspected
from detection.inspection.memory import Round
from detection.reporting.evidence import Evidence, Visit
from detection.reporting.pictures import Crop, Overview
from detection.site.baselines import Baseline, Mask, joined, stretched, unpacked
from detection.site.entering import enter
from detection.site.history import Course, History, Stage
from detection.site.store import PICTURES, Records, SiteError, Store
from stereo.support.errors import InputError

_MOST_MISSED_VIEWS = 2
_WORTH_SHOWING = 0.12  # of a baseline view, missed: the rim of any view takes less
_SKIPPED = Problem(cause="not seen", reason="It has a baseline, but this round did not show it.")
_REPLACED = Problem(cause="no baseline", reason="Its baseline was replaced during this run. Inspect it again.")


@dataclass
class _Account:
    """The report's parts, as they are gathered."""

    findings: list[Finding] = field(default_factory=list)
    apart: list[Finding] = field(default_factory=list)
    crops: dict[str, Crop] = field(default_factory=dict)
    missed: list[Overview] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    renamed: dict[str, str | None] = field(default_factory=dict)
    """By the id of each finding that was entered, its defect's; or None if another finding stands for that."""

    def extend(self, other: "_Account") -> None:
        self.findings += other.findings
        self.apart += other.apart
        self.crops |= other.crops
        self.missed += other.missed
        self.alerts += other.alerts
        self.renamed |= other.renamed


def record(store: Store, evidence: Evidence, round_: Round) -> tuple[Evidence, list[Alert]]:
    """Enter a run's visits, an asset at a time, and give what to report and what to alert."""
    visits: dict[str, list[Visit]] = {}
    for visit in sorted(evidence.visits, key=lambda one: one.captured.timestamp() if one.captured else float("inf")):
        visits.setdefault(visit.asset, []).append(visit)
    findings: dict[str, list[Finding]] = {}
    for finding in evidence.findings:
        findings.setdefault(finding.asset, []).append(finding)

    account, assets = _Account(), {asset.name: asset for asset in evidence.assets}
    for name, own in visits.items():
        its, stored = replace(evidence, findings=tuple(findings.get(name, ()))), _Account()
        try:
            with store.writing() as records:
                verdict = _record_asset(records, assets[name], own, its, round_, stored)
        except (SiteError, InputError, OSError) as error:  # That must cost neither the report nor an alert.
            problem = Problem(cause="stopped", reason=f"Its visit could not be stored: {storable(error)}")
            verdict = replace(assets[name], problems=(*assets[name].problems, problem))
        else:
            account.extend(stored)
        assets[name] = verdict
    if round_.is_whole:
        with store.reading() as records:
            assets |= {name: not_inspected(name, _SKIPPED) for name in records.assets() if name not in assets}

    # What could not be placed on a baseline has no history.
    for finding in (one for one in evidence.findings if one.id not in account.renamed):
        account.findings.append(replace(finding, change="new") if finding.severity else finding)
        account.alerts += [Alert.of_finding(account.findings[-1])] if finding.severity else []
    defective = {finding.asset for finding in account.findings if finding.severity}
    views = [
        replace(view, finding_ids=tuple(filter(None, (account.renamed.get(key, key) for key in view.finding_ids))))
        for view in evidence.views
    ]
    reported = replace(
        evidence,
        assets=tuple(judged_again(asset, defective=name in defective) for name, asset in assets.items()),
        findings=tuple(account.findings),
        apart=tuple(account.apart),
        crops=evidence.crops | account.crops,
        views=(*views, *account.missed),
    )
    return reported, account.alerts


def _record_asset(
    records: Records, asset: Asset, visits: Sequence[Visit], evidence: Evidence, round_: Round, account: _Account
) -> Asset:
    history = History.of(records, asset.name)
    if history is None or any(visit.origin != history.plan.origin for visit in visits):
        return replace(asset, problems=(*asset.problems, _REPLACED))

    by_id = {finding.id: finding for finding in evidence.findings}
    found: dict[str, dict[str, Finding]] = {}  # By defect, and then by visit.
    for visit in visits:
        for finding_id, defect in enter(history, visit, evidence, round_).items():
            found.setdefault(defect, {})[visit.id] = by_id[finding_id]
            account.renamed[finding_id] = None

    problems, own = list(asset.problems), {visit.id for visit in visits}
    for course in history.courses():
        stages = [stage for stage in course.stages if stage.visit.id in own]
        if course.id in found:
            _report_found(history, course, found[course.id], evidence, round_, account)
        elif stages and not stages[-1].is_set_aside:
            stage = stages[-1] if stages[-1].change == "gone" else replace(stages[-1], change="not seen", growth=None)
            account.apart.append(_rated(course.finding(stage), round_))
            account.crops |= _last_picture(history, course)
            problems += [_not_seen(account.apart[-1])] if stage.change == "not seen" else []

    seen = {name: unpacked(png) for name, png in reduce(joined, (visit.seen for visit in visits)).items()}
    share = history.baseline.share_of(seen)
    if share < round_.rules.min_seen:
        reason = f"Only {share:.0%} of its baseline was seen well enough, and {round_.rules.min_seen:.0%} must be."
        problems.append(Problem(cause="partly seen", reason=reason))
    account.missed += _missed(history.baseline, seen)
    return replace(asset, problems=tuple(problems), seen_share=share)


def _report_found(
    history: History, course: Course, found: Mapping[str, Finding], evidence: Evidence, round_: Round, account: _Account
) -> None:
    """Of several visits in one run, the last gives the measures, and the one with the most news the change."""
    stages = [stage for stage in course.stages if stage.visit.id in found]
    last, measured = stages[-1], found[stages[-1].visit.id]
    news = min(reversed(stages), key=lambda stage: get_args(Change).index(stage.change))
    finding = _rated(course.finding(replace(last, change=news.change, growth=news.growth), measured), round_)
    (account.apart if last.is_set_aside else account.findings).append(finding)
    account.renamed[measured.id] = course.id

    crop = evidence.crops[measured.id]
    if pictures := last.sighting.pictures:
        earlier = next((one.time for one in history.visits if one.id == pictures.before_visit), None)
        crop = replace(crop, before=history.records.store.read(PICTURES, pictures.before), before_visited=earlier)
    account.crops[course.id] = crop
    if finding.change in ("new", "grown") and not last.is_set_aside and not _is_stale(course, last):
        alert = Alert.of_finding(finding)
        account.alerts.append(replace(alert, id=stable_id(course.id, news.visit.id, finding.change, finding.severity)))


def _is_stale(course: Course, stage: Stage) -> bool:
    """A visit that arrives late is no news if a later one has shown the spot since."""
    later = course.stages[course.stages.index(stage) + 1 :]
    return any(one.was_sighted for one in later)


def _rated(finding: Finding, round_: Round) -> Finding:
    return replace(finding, severity=round_.rules.for_class(finding.label).severity)


def _last_picture(history: History, course: Course) -> dict[str, Crop]:
    pictures = course.latest.sighting.pictures
    return {course.id: Crop(history.records.store.read(PICTURES, pictures.close_up), None)} if pictures else {}


def _not_seen(finding: Finding) -> Problem:
    reason = f"A known {finding.label} ({finding.id}) was out of sight, or its detector did not run."
    return Problem(cause="not seen", reason=reason)


def _missed(baseline: Baseline, seen: Mapping[str, Mask]) -> Iterator[Overview]:
    """The baseline's pictures of which the most was not seen."""
    views = baseline.recorded
    masks = {
        name: view.keyframe.valid & ~stretched(seen[name], view) if name in seen else view.keyframe.valid
        for name, view in views.items()
    }
    for name in sorted(masks, key=lambda name: -masks[name].mean())[:_MOST_MISSED_VIEWS]:
        if masks[name].mean() > _WORTH_SHOWING:
            overview = Overview.of_image(baseline.plan.asset, "baseline", views[name].image, masks[name])
            yield replace(overview, of_baseline=True)
