"""Recording an asset in good order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from detection.findings import Problem, storable
from detection.inspection.checking import Spoiled, Usable, check, problem_of
from detection.inspection.measuring import Measurer
from detection.inspection.memory import fingerprint
from detection.inspection.quality import FreezeWatch
from detection.inspection.reading import unread_files
from detection.inspection.rules import Rules
from detection.site.baselines import Baseline, Plan, box_on, rough
from detection.site.comparing import Alignment, BaselineView, learn_zones, line_up
from detection.site.history import History
from detection.site.records import Anchor, Decision
from detection.site.store import BASELINES, Store, now
from stereo.capture import Source
from stereo.depth import DepthEstimator
from stereo.geometry import Pose
from stereo.mapping import SUPPLIED, Placement, PoseEstimate, Scan, Tracker
from stereo.support.errors import InputError
from stereo.support.progress import progress

MAX_VIEWS = 200
_TAG = "tag"


@dataclass(frozen=True, kw_only=True)
class Recorded:
    """What a visit added to a baseline.

    Attributes:
        views: How many it added. None are added by a visit that was recorded before.
        total_views: How many the baseline has now.
        varying_share: The largest share of a new view that differed from earlier visits, and is ignored from now on.
        left_out: Why each frame set or file that gave no part of it didn't, by its key or path.
    """

    asset: str
    views: int
    total_views: int
    varying_share: float = 0.0
    left_out: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        lines = [f"{self.asset}: {self.views} view(s) added to its baseline, which has {self.total_views}."]
        if self.varying_share:
            lines.append(f"{self.varying_share:.1%} of a view differed from before, and is ignored from now on.")
        return "\n".join([*lines, *(f"Left out {key}: {reason}" for key, reason in self.left_out.items())])


@dataclass(frozen=True)
class _Walk:
    """A source's distinct views, placed."""

    visit: str
    scan: Scan
    left_out: dict[str, str]

    @property
    def anchor(self) -> Anchor:
        known = self.scan.first_from_anchor
        return "poses" if SUPPLIED in known else "tag" if _TAG in known else "view"

    @property
    def anchor_from_first(self) -> PoseEstimate:
        known = self.scan.first_from_anchor
        first_from_anchor = known.get(SUPPLIED) or known.get(_TAG)
        # The frame is what the views say that it is, so its own doubt is no doubt of theirs.
        return PoseEstimate.exact(first_from_anchor.pose.inverse() if first_from_anchor else Pose.identity())


def add_baseline(
    store: Store, estimator: DepthEstimator, source: Source, asset: str, rules: Rules, *, replace: bool
) -> Recorded:
    walk = _walk(estimator, source, asset, rules)
    with store.writing() as records:
        plan = Plan.of(records.decisions(asset))
        if plan and not replace and any(one.visit == walk.visit for one in plan.in_force):
            return Recorded(asset=asset, views=0, total_views=len(plan.recorded), left_out=walk.left_out)

        earlier = Baseline.load(store, plan) if plan else None
        asset_from_first = _tie(walk, earlier) if earlier else None
        if plan and asset_from_first is None and not replace:
            raise InputError(
                f"These views don't line up with the baseline of {asset!r}. Check the name, and include a view that "
                "the baseline shows too. If the asset itself was changed, give --replace (replace=True in Python)."
            )
        pose = asset_from_first or walk.anchor_from_first
        views = [BaselineView.of(one, pose @ walk.scan.first_from_rig[key]) for key, one in walk.scan.keyframes.items()]
        if earlier and not replace:
            views = [learn_zones(view, earlier.views) for view in views]
            _refuse_to_hide_defects(History(records, earlier.plan), views)

        names = tuple(records.put_file(BASELINES, view.to_bytes(), ".npz") for view in views)
        for name, view in zip(names, views, strict=True):
            records.put_signature(name, view.signature.to_bytes())
        origin, anchor = (plan.origin, plan.anchor) if plan and asset_from_first else (names[0], walk.anchor)
        records.decide(
            Decision(
                kind="baseline",
                asset=asset,
                origin=origin,
                time=now(),
                views=names,
                anchor=anchor,
                visit=walk.visit,
                replaces=replace,
            )
        )
    return Recorded(
        asset=asset,
        views=len(views),
        total_views=len(views) + (len(plan.recorded) if plan and not replace else 0),
        varying_share=max((float(view.ignored.mean()) for view in views if view.ignored is not None), default=0.0),
        left_out=walk.left_out,
    )


def _refuse_to_hide_defects(history: History, views: Sequence[BaselineView]) -> None:
    """Whatever differs at a baseline visit is ignored for good, which must not befall a defect."""
    for course in history.courses():
        stage, sighting = course.latest, course.latest.sighting
        for view in views if stage.review == "confirmed" and stage.change != "gone" else ():
            box = box_on(view, sighting.centre_m, sighting.reach_m)
            if box is None or view.ignored is None:
                continue
            left, top, right, bottom = box.clip(0).astype(int)
            if view.ignored[top : bottom + 1, left : right + 1].any():
                raise InputError(
                    f"The spot of the confirmed {stage.label} {course.id} still differs from the baseline, and would "
                    "be ignored from now on. If it was repaired, inspect it and accept that with `review --accept`."
                )


def _walk(estimator: DepthEstimator, source: Source, asset: str, rules: Rules) -> _Walk:
    tracker, watch, measurer = Tracker(), FreezeWatch(source.live), Measurer(estimator, depth_at_hand=False)
    placements: list[Placement] = []
    problems: list[Problem] = []
    visit, views = "", 0
    for frames in progress(source.with_incomplete(), f"Recording {asset}", source.count):
        try:
            checked = check(frames, estimator, rules, watch, keep_colour=False)
        except (InputError, OSError) as error:
            checked = Spoiled(frames=frames, problem=problem_of(frames, "unreadable", error))
        if isinstance(checked, Spoiled):
            problems.append(checked.problem)
            continue
        assert checked.rectified is not None
        visit = visit or fingerprint(frames)
        anchors = _anchors(checked, measurer, asset)
        depth = checked.view.measure_depth
        placements.append(tracker(checked.rectified, anchors=anchors, measure_depth=depth, bit_depth=frames.bit_depth))
        if (views := views + (placements[-1].keyframe is not None)) > MAX_VIEWS:
            raise InputError(
                f"By frame {frames.key}, {asset!r} has over {MAX_VIEWS} views. Record it as several assets."
            )
    if not placements:
        why = f"Frame set {problems[0].first_frame}: {problems[0].reason}" if problems else "No frame set arrived."
        raise InputError(f"Nothing can be recorded of {asset!r}. {why}")

    scan = Scan.of(placements)
    left_out = {str(one.first_frame): one.reason for one in problems} | dict(scan.lost)
    left_out |= {storable(one.path): one.reason for one in unread_files(source, ())}
    return _Walk(visit, scan, left_out)


def _anchors(usable: Usable, measurer: Measurer, asset: str) -> dict[str, PoseEstimate | Pose]:
    if usable.frames.asset_from_rig is not None:
        return {SUPPLIED: usable.frames.asset_from_rig}
    tags = measurer.posed_tags(usable) if any(tag.asset == asset for tag in usable.tags) else ()
    pose = next((tag.pose for tag in tags if tag.asset == asset), None)
    return {_TAG: pose.estimate} if pose else {}


def _tie(walk: _Walk, earlier: Baseline) -> PoseEstimate | None:
    """Find `asset_from_first` from the first view that lines up with the baseline."""
    anchored = walk.anchor == earlier.plan.anchor != "view"
    for key, keyframe in walk.scan.keyframes.items():
        first_from_rig = walk.scan.first_from_rig[key]
        found = line_up(keyframe, earlier.views)
        if not isinstance(found, Alignment) and anchored:
            found = line_up(keyframe, earlier.views, rough(walk.anchor_from_first.pose @ first_from_rig.pose))
        if isinstance(found, Alignment):
            return found.asset_from_rig @ first_from_rig.inverse()
    return None
