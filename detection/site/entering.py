"""Entering a visit in its asset's history: which known defect each finding is, and what is worth keeping."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.optimize import linear_sum_assignment

from detection.findings import Finding
from detection.inspection.memory import Round
from detection.reporting.evidence import Evidence, Visit
from detection.reporting.pictures import Crop
from detection.site.baselines import joined
from detection.site.comparing import BaselineView
from detection.site.history import History, is_another_kind
from detection.site.likeness import SecondOpinions
from detection.site.records import Pictures, Sighting, VisitRecord
from detection.site.store import PICTURES, now
from stereo.geometry.arrays import Floats

# How far two visits may disagree on where a spot lies: a real calibration warps each view by a few millimetres.
_SLACK_M = 0.008
# What has under this share of an earlier defect's length is another thing, unless the view's edge cuts it.
_LEAST_SHARE = 0.5
_UNRELATED = 1e6


def enter(history: History, visit: Visit, evidence: Evidence, round_: Round) -> dict[str, str]:
    """Store a visit, or add to it if it was stored before. Gives the defect's id for each of its findings' ids."""
    record = _visit_record(history, visit, round_)
    history.put_visit(record)
    findings = [one for one in evidence.findings if one.id in visit.exhibits and one.severity is not None]
    load = cache(BaselineView.from_bytes)
    views = {one.id: load(visit.exhibits[one.id].view) for one in findings}
    sightings = [_sighting(one, visit, views[one.id]) for one in findings]
    times = {one.id: one.time for one in history.visits}
    known = [
        min(own.values(), key=lambda one: (abs(times[one.visit] - record.time), one.visit != visit.id))
        for own in history.sightings.values()
    ]
    ids = _identify(sightings, known, [times[one.visit] > record.time for one in known])

    opinions, put = SecondOpinions(history), history.records.put_file
    for finding, sighting in zip(findings, sightings, strict=True):
        defect, exhibit, view = ids[finding.id], visit.exhibits[finding.id], views[finding.id]
        if defect in history.sightings:
            repeated = history.sightings[defect].get(visit.id)
            is_known_part = repeated is not None and repeated.is_known_part
        else:
            beside = (one for one in known if times[one.visit] < record.time and _touch(one, sighting))
            is_known_part = any(opinions.was_there(view, finding, one) for one in beside)
        pictures = Pictures(
            view=put(PICTURES, exhibit.view, ".npz"),
            photo=put(PICTURES, exhibit.photo, ".jpg"),
            close_up=put(PICTURES, evidence.crops[finding.id].photo, ".jpg"),
            before=put(PICTURES, exhibit.before, ".jpg"),
            marked=tuple(replace(one, id=ids.get(one.id, one.id)) for one in exhibit.marked),
        )
        finding = replace(finding, id=defect)
        history.put_sighting(replace(sighting, finding=finding, is_known_part=is_known_part, pictures=pictures))
        _settle_doubts(history, defect, visit.id, view, opinions)
        _drop_repeats(history, defect)
    return ids


def _settle_doubts(history: History, defect: str, visit: str, view: BaselineView, opinions: SecondOpinions) -> None:
    """Look at the earlier pictures of a defect that seems to have grown or changed its class, or was set aside."""
    stage = history.course(defect).at(visit)
    assert stage is not None and stage.sighting.pictures is not None
    sighting, pictures, against = stage.sighting, stage.sighting.pictures, stage.against
    doubted = [against] if against and (stage.growth or is_another_kind(against, sighting)) else []
    doubted += [stage.ruling[1]] if stage.ruling and stage.is_set_aside else []
    for earlier in (one for one in doubted if one.pictures and one.visit != visit):
        has_spread = earlier is against and stage.growth and stage.growth.dimension != "relief"
        if has_spread and opinions.adds_nothing(view, sighting.finding, earlier):
            sighting = replace(sighting, no_larger_than=earlier.visit)
        likeness = opinions.likeness(view, earlier)
        if (same := likeness.looks_the_same(sighting.finding)) is not None:
            before = Crop.of(sighting.finding, likeness.comparison.before, None, outlined=False).photo
            name = history.records.put_file(PICTURES, before, ".jpg")
            pictures = replace(pictures, before=name, before_visit=earlier.visit)
            sighting = replace(sighting, same_as={**sighting.same_as, earlier.visit: same}, pictures=pictures)
        history.put_sighting(sighting)


def _touch(first: Sighting, second: Sighting) -> bool:
    return bool(np.linalg.norm(first.centre_m - second.centre_m) < first.reach_m + second.reach_m + 2 * _SLACK_M)


def _visit_record(history: History, visit: Visit, round_: Round) -> VisitRecord:
    known = next((one for one in history.visits if one.id == visit.id), None)
    time = round_.visited or (known.time if known else visit.captured) or now()
    if known is None:
        return VisitRecord(id=visit.id, time=time, seen=visit.seen, labels=round_.labels, classes=round_.classes)
    labels = None if known.labels is None or round_.labels is None else _together(known.labels, round_.labels)
    classes = _together(known.classes, round_.classes)
    return VisitRecord(id=visit.id, time=time, seen=joined(known.seen, visit.seen), labels=labels, classes=classes)


def _together(first: Sequence[str], second: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*first, *second]))


def _sighting(finding: Finding, visit: Visit, view: BaselineView) -> Sighting:
    if finding.position_in_asset_m is not None and finding.size_m is not None:
        centre_m, reach_m = finding.position_in_asset_m, float(finding.size_m.max()) / 2
    else:
        centre_m, reach_m = _on_the_surface_around(finding, view)
    differs = visit.exhibits[finding.id].differs
    return Sighting(finding=finding, visit=visit.id, centre_m=centre_m, reach_m=reach_m, differs=differs, pictures=None)


def _on_the_surface_around(finding: Finding, view: BaselineView) -> tuple[Floats, float]:
    """Too rough to report, but good enough to find the spot again."""
    keyframe = view.keyframe
    corners = finding.xyxy.reshape(2, 2) / keyframe.shrink
    x, y = corners.mean(axis=0).clip(0, np.subtract(keyframe.camera.image_size, 1)).astype(int)
    parallax_px = float(keyframe.surface_px[y, x])
    [in_camera] = keyframe.points_in_camera(np.array([[x, y, parallax_px]]))
    reach_m = np.ptp(corners, axis=0).max() / 2 * keyframe.baseline_m / parallax_px
    return view.asset_from_rig.pose.apply(keyframe.camera.camera_from_rig.inverse().apply(in_camera)), float(reach_m)


def _identify(sightings: Sequence[Sighting], known: Sequence[Sighting], is_later: Sequence[bool]) -> dict[str, str]:
    """Pair findings with known defects, one to one. Of a pair, the larger reaches over the centre of the smaller."""
    ids = {one.finding.id: one.finding.id for one in sightings}
    if not (sightings and known):
        return ids
    centres, known_centres = (np.array([one.centre_m for one in some]) for some in (sightings, known))
    reach, known_reach = (np.array([one.reach_m for one in some]) for some in (sightings, known))
    gaps = np.linalg.norm(centres[:, None] - known_centres, axis=-1) / (np.maximum.outer(reach, known_reach) + _SLACK_M)
    ratios = (reach[:, None] + _SLACK_M / 2) / (known_reach + _SLACK_M / 2)
    cut_off = np.logical_or.outer(*([one.finding.cut_off for one in some] for some in (sightings, known)))
    shrunk = ~cut_off & (np.where(is_later, 1 / ratios, ratios) < _LEAST_SHARE)
    costs = np.where((gaps < 1) & ~shrunk, gaps + np.abs(np.log(ratios)), _UNRELATED)
    for row, column in zip(*linear_sum_assignment(costs), strict=True):
        if costs[row, column] < _UNRELATED:
            ids[sightings[row].finding.id] = known[column].finding.id
    return ids


def _drop_repeats(history: History, defect: str) -> None:
    """Keep the pictures that show a change, those that were judged or may be compared with, and the latest."""
    course = history.course(defect)
    decisions = history.records.decisions(history.plan.asset)
    kept = {course.latest.sighting.visit, *(one.sightings[defect] for one in decisions if defect in one.sightings)}
    kept |= {course.stages[0].visit.id, *(stage.against.visit for stage in course.stages if stage.against)}
    for stage in course.stages:
        if stage.change == "unchanged" and stage.sighting.pictures and stage.visit.id not in kept:
            bare = replace(stage.sighting.finding, outline_px=None)
            history.put_sighting(replace(stage.sighting, finding=bare, pictures=None))
