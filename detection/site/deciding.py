"""A reviewer's decisions. Each is kept with its time, and can be undone."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import ArrayLike

from detection.site.baselines import box_on
from detection.site.comparing import CHANGE_LABELS, BaselineView
from detection.site.history import Course, History
from detection.site.records import Decision, Kind, Polygon
from detection.site.store import BASELINES, PICTURES, Records, now
from stereo.support.errors import InputError

MAX_NAME_CHARACTERS = 200
MAX_ZONE_CORNERS = 1000
_SHORTEST_ID = 4
# A zone or a repair reaches this far past its finding's outline, as a share of its size: a needle swings on.
_ZONE_MARGIN, _REPAIR_MARGIN = 1.0, 0.25


def checked_name(name: str, what: str) -> str:
    name = name.strip()
    if not 0 < len(name) <= MAX_NAME_CHARACTERS or not name.isprintable():
        raise InputError(f"{what} must be one line of 1 to {MAX_NAME_CHARACTERS} characters, not {name[:60]!r}.")
    return name


def judge(records: Records, kind: Kind, defect: str, *, label: str | None = None, visit: str | None = None) -> Decision:
    """Decide on a defect as its latest picture shows it. `visit` is that of the picture that the reviewer saw."""
    label = checked_name(label or "", "A class") if kind == "relabel" else None
    history, course = _find(records, defect)
    sighting = course.latest.sighting
    if visit not in (None, sighting.visit):
        raise InputError(f"A later visit has shown {course.id} since. Look at it again.")
    decision = replace(_decision(history, kind), sightings={course.id: sighting.visit}, label=label)
    if kind == "zone":
        boxes = (
            (name, box_on(view, sighting.centre_m, (1 + _ZONE_MARGIN) * sighting.reach_m))
            for name, view in history.baseline.recorded.items()
        )
        name, box = next(((name, box) for name, box in boxes if box is not None), (None, None))
        if name is None or box is None:
            raise InputError(f"The baseline doesn't show the spot of {course.id}, so no zone is needed. Dismiss it.")
        decision = replace(decision, views=(name,), polygon=_corners(*box))
    if kind == "accept":
        if course.latest.change == "gone":
            raise InputError(f"{course.id} is gone: its spot looks like the baseline again, so that can stay as it is.")
        if sighting.pictures is None:
            raise InputError(f"The latest picture of {course.id} was not kept. Inspect the asset again.")
        view = records.put_file(BASELINES, records.store.read(PICTURES, sighting.pictures.view), ".npz")
        margin = _REPAIR_MARGIN * np.ptp(sighting.finding.xyxy.reshape(2, 2), axis=0).max()
        box = np.concatenate([sighting.finding.xyxy[:2] - margin, sighting.finding.xyxy[2:] + margin])
        decision = replace(decision, views=(view,), polygon=_corners(*box))
    return records.decide(decision)


def mark_zone(records: Records, asset: str, view: int, polygon: ArrayLike) -> Decision:
    history = History.of(records, asset)
    if history is None:
        raise InputError(f"{asset!r} has no baseline. Check the name.")
    recorded = list(history.baseline.recorded.items())
    if not 0 <= view < len(recorded):
        raise InputError(f"The baseline of {asset!r} has the views 0 to {len(recorded) - 1}, not {view}.")
    corners = np.asarray(polygon, float)
    if corners.ndim != 2 or corners.shape[1] != 2 or not 3 <= len(corners) <= MAX_ZONE_CORNERS:
        raise InputError(f"A zone is a polygon of 3 to {MAX_ZONE_CORNERS} (x, y) points.")
    name, picture = recorded[view]
    covered = replace(picture, ignored=None).ignoring(corners).ignored
    if covered is None or not covered.any():
        raise InputError("The zone lies outside the baseline's picture. Give pixels of that picture.")
    within = {course.id: course.latest.sighting.visit for course in _within(history, picture, corners)}
    zone: Polygon = tuple((x, y) for x, y in corners.tolist())
    return records.decide(replace(_decision(history, "zone"), views=(name,), polygon=zone, sightings=within))


def undo(records: Records, number: int | None) -> Decision:
    """By default, the last decision on a finding or a zone that still stands."""
    standing = [one for one in records.decisions() if not one.undone]
    chosen = [one for one in standing if one.number == number or (number is None and one.kind != "baseline")]
    if not chosen:
        which = "no decision to undo" if number is None else f"no decision {number}, or it is undone already"
        raise InputError(f"There is {which}. `stereo-detect review SITE --decisions` lists them.")
    return records.decide(replace(chosen[-1], undone=now()))


def _decision(history: History, kind: Kind) -> Decision:
    return Decision(kind=kind, asset=history.plan.asset, origin=history.plan.origin, time=now())


def _find(records: Records, defect: str) -> tuple[History, Course]:
    prefix = defect.strip().lower()
    like = records.defects_like(prefix) if len(prefix) >= _SHORTEST_ID else []
    if len(like) > 1:
        raise InputError(f"Several defects' ids begin with {prefix}. Give more of it.")
    history = History.of(records, like[0][1]) if like else None
    if history is None or like[0][0] not in history.sightings:
        raise InputError(f"The site has no defect {defect[:40]!r}. `stereo-detect review SITE --list` gives their ids.")
    return history, history.course(like[0][0])


def _within(history: History, view: BaselineView, corners: np.ndarray) -> Iterator[Course]:
    """The open defects in a zone that only the baseline found. A zone doesn't blind the other detectors."""
    for course in history.courses():
        stage, sighting = course.latest, course.latest.sighting
        box = box_on(view, sighting.centre_m, sighting.reach_m)
        if box is not None and stage.change != "gone" and not stage.ruling and sighting.labels <= set(CHANGE_LABELS):
            centre = tuple(box.reshape(2, 2).mean(axis=0).tolist())
            if cv2.pointPolygonTest(corners.astype(np.float32), centre, measureDist=False) >= 0:
                yield course


def _corners(left: float, top: float, right: float, bottom: float) -> Polygon:
    return tuple((float(x), float(y)) for x, y in [(left, top), (right, top), (right, bottom), (left, bottom)])
