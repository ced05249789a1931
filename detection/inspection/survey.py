"""The running account of an inspection: what each asset showed, and what could not be looked at."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from detection.findings import Alert, Asset, Cause, Finding, Problem, stable_id
from detection.inspection.inspector import FrameResult, Inspector
from detection.inspection.poses import AssetPose, Tag, nearest_asset
from detection.inspection.quality import same_view
from detection.inspection.tracking import Track, Tracker
from detection.reporting.evidence import Evidence
from detection.reporting.pictures import Crop, View
from stereo.geometry import Camera, Pose
from stereo.support.errors import InputError

MAX_VIEWS_PER_ASSET = 4


@dataclass
class _Account:
    name: str
    tracker: Tracker
    frames_inspected: int = 0
    problems: dict[Cause, Problem] = field(default_factory=dict)
    ongoing: set[Cause] = field(default_factory=set)
    views: dict[int, View] = field(default_factory=dict)
    plain_view: View | None = None
    crops: dict[str, Crop] = field(default_factory=dict)
    alerted: set[str] = field(default_factory=set)


class Survey:
    """Gathers the results of one source's frame sets, in order.

    Args:
        asset: The name of whatever no tag names.
        origin: Tells this source from every other, for the ids of alerts that no image stands behind.
        poses: `asset_from_rig` by frame key.
    """

    def __init__(self, inspector: Inspector, asset: str, origin: str, poses: Mapping[str, Pose] | None = None) -> None:
        self._rules, self.asset, self._origin = inspector.rules, asset, origin
        self._whole_depth, self.poses = inspector.whole_depth, poses or {}
        self._accounts: dict[str, _Account] = {}
        self._viewpoint = 0
        self._anchor: NDArray[np.uint8] | None = None
        self._tags: dict[str, Tag] = {}
        self._supplied: Pose | None = None
        self._unusable_frames = 0
        self._any_posed = False
        self._latest_key: str | None = None

    @property
    def nothing_readable(self) -> bool:
        """Whether frame sets have come, and each was damaged or didn't fit the rig."""
        causes = {cause for account in self._accounts.values() for cause in account.problems}
        return self._anchor is None and causes == {"unreadable"}

    def _in_view(self) -> list[_Account]:
        names = list(self._tags) or [self.asset]
        for name in names:
            if name not in self._accounts:
                self._accounts[name] = _Account(name, Tracker(self._rules))
        return [self._accounts[name] for name in names]

    def add(self, result: FrameResult) -> list[Alert]:
        """Take in one frame set, and return the news that it brings."""
        if result.problem is not None:
            for account in self._in_view():
                if result.image is not None and not account.problems:
                    account.plain_view = View.of_image(account.name, result.key, result.image)
            return self.add_problem(result.problem)

        self._follow_rig(result)
        sightings = [self._assigned(finding) for finding in (*result.findings, *result.equipment)]
        return [
            alert
            for account in self._in_view()
            for alert in self._track(account, [one for one in sightings if one.asset == account.name], result)
        ]

    def add_problem(self, problem: Problem) -> list[Alert]:
        """Count a problem against the assets last in view. A run of frames with one cause raises one alert."""
        self._unusable_frames += 1
        alerts = []
        for account in self._in_view():
            known = account.problems.get(problem.cause, replace(problem, frames=0))
            total = replace(known, last_frame=problem.last_frame, frames=known.frames + problem.frames)
            account.problems[problem.cause] = total
            if problem.cause not in account.ongoing:
                account.ongoing.add(problem.cause)
                alert_id = stable_id(self._origin, account.name, problem.cause, self._unusable_frames)
                alerts.append(Alert.of_problem(alert_id, account.name, problem))
        return alerts

    def _follow_rig(self, result: FrameResult) -> None:
        """Start a new viewpoint after a move. Until then, a tag or pose holds in frames that lack it."""
        supplied = self.poses.get(result.key)
        self._any_posed, self._latest_key = self._any_posed or supplied is not None, result.key
        # Cabinets in a row look alike, so the image alone can miss a move that tags and poses show.
        other_tags = bool(result.tags and self._tags) and not any(tag.asset in self._tags for tag in result.tags)
        other_pose = supplied and self._supplied and not np.allclose(supplied.matrix, self._supplied.matrix, atol=0.002)
        if self._anchor is None or other_tags or other_pose or not same_view(self._anchor, result.thumbnail):
            self._viewpoint, self._anchor, self._tags, self._supplied = self._viewpoint + 1, result.thumbnail, {}, None
        self._supplied = self._supplied or supplied
        self._tags |= {tag.asset: tag for tag in result.tags if tag.pose or tag.asset not in self._tags}

    def _pose(self, asset: str) -> AssetPose | None:
        if self.poses:
            return AssetPose(self._supplied) if self._supplied else None
        return self._tags[asset].pose if asset in self._tags else None

    def _assigned(self, finding: Finding) -> Finding:
        asset = nearest_asset(finding.xyxy, self._tags.values(), self.asset)
        finding = replace(finding, asset=asset, position_in_asset_m=None, position_in_asset_interval_m=None)
        return pose.place(finding) if (pose := self._pose(asset)) else finding

    def _track(self, account: _Account, sightings: list[Finding], result: FrameResult) -> list[Alert]:
        assert result.image is not None and result.rectified is not None
        account.frames_inspected += 1
        account.ongoing.clear()
        in_view = partial(_shows, result.rectified.camera, self._pose(account.name))
        alerts = []
        for track, sighting in zip(account.tracker.update(sightings, self._viewpoint, in_view), sightings, strict=True):
            finding = track.finding
            if track.confirmed and (track.best is sighting or finding.id not in account.crops):
                account.crops[finding.id] = Crop.of(sighting, result.image, result.depth)
            if track.confirmed and finding.severity is not None and finding.id not in account.alerted:
                account.alerted.add(finding.id)
                alerts.append(Alert.of_finding(finding))
        if alerts and (self._viewpoint in account.views or len(account.views) < MAX_VIEWS_PER_ASSET):
            account.views[self._viewpoint] = View.of_depth(account.name, result.key, self._whole_depth(result))
        elif account.plain_view is None:
            account.plain_view = View.of_image(account.name, result.key, result.image)
        return alerts

    def close(self) -> list[Alert]:
        """A source that gave no frame set at all is not inspected."""
        if self.poses and self._latest_key is not None and not self._any_posed:
            raise InputError(
                f"No pose is given for any frame of {self.asset}. Poses go by keys such as {self._latest_key!r}, "
                f"not {next(iter(self.poses))!r}."
            )
        return [] if self._accounts else self.add_problem(Problem(cause="not seen", reason="No frame set arrived."))

    def evidence(self) -> Evidence:
        """Everything so far."""
        assets, confirmed, views = [], [], []
        crops: dict[str, Crop] = {}
        for account in self._accounts.values():
            tracks = account.tracker.tracks
            assets.append(self._verdict(account, tracks))
            confirmed += [track.finding for track in tracks if track.confirmed]
            crops |= account.crops
            for viewpoint, view in account.views.items():
                shown = tuple(track.finding.id for track in tracks if track.confirmed and track.home == viewpoint)
                views.append(replace(view, finding_ids=shown))
            if account.plain_view is not None and not account.views:
                views.append(account.plain_view)
        return Evidence(assets=tuple(assets), findings=tuple(confirmed), crops=crops, views=tuple(views))

    def _verdict(self, account: _Account, tracks: list[Track]) -> Asset:
        defects = [track for track in tracks if track.finding.severity is not None]
        problems = list(account.problems.values())
        if undecided := [track.finding for track in defects if not track.confirmed]:
            first = undecided[0]
            reason = (
                f"A possible {first.label} was seen in {first.frames_seen} of the "
                f"{self._rules.for_class(first.label).confirm_frames} frame sets that confirm it, and too few others "
                "show that spot to rule it out."
            )
            problems.append(Problem(cause="unconfirmed", reason=reason, first_frame=first.frame))
        return Asset.judged(account.name, len(undecided) < len(defects), account.frames_inspected, problems)


def _shows(camera: Camera, pose: AssetPose | None, position_in_asset_m: NDArray[np.float64]) -> bool:
    if pose is None:
        return False
    camera_from_asset = camera.camera_from_rig @ pose.asset_from_rig.inverse()
    return bool(camera.sees(camera.project(camera_from_asset.apply(position_in_asset_m))))
