"""One source's results, in order: each goes to the tracker, the account and the album of the assets that it shows."""

from collections.abc import Iterable
from dataclasses import replace

from detection.findings import Alert, Cause, Finding, Problem, stable_id
from detection.inspection.album import Album
from detection.inspection.detecting import Search
from detection.inspection.following import Follower
from detection.inspection.inspector import FrameResult
from detection.inspection.judging import Account
from detection.inspection.logbook import Logbook
from detection.inspection.tags import AssetPose
from detection.inspection.tracking import Coverage, Track, Tracker
from detection.inspection.viewpoints import Viewpoint
from detection.reporting.evidence import Evidence


class _Dossier:
    """All that is known of one asset."""

    def __init__(self, asset: str, search: Search) -> None:
        self.tracker, self.account, self.album = Tracker(search), Account(asset, search), Album(asset)
        self.follower, self.logbook = Follower(), Logbook()
        self.ongoing: set[Cause] = set()
        self._alerted: dict[str, set[str]] = {}  # By finding's id, the severities that went out.

    def finding_of(self, track: Track) -> Finding:
        """A position from the scene says something only in the first viewpoint's frame, once the rig has left it."""
        if track.scene is None or (track.scene == 0 and self.follower.has_moved):
            return track.finding
        return replace(track.finding, position_in_asset_m=None, position_in_asset_interval_m=None)

    def news_of(self, track: Track) -> Alert | None:
        """A defect raises one alert when it is confirmed, and another if it turns out to have another severity."""
        if not (track.confirmed and track.severity) or track.severity in self._alerted.get(track.id, ()):
            return None
        alert = Alert.of_finding(self.finding_of(track))
        earlier = self._alerted.setdefault(track.id, set())
        earlier.add(track.severity)
        return alert if len(earlier) == 1 else replace(alert, id=stable_id(track.id, track.severity))


class Survey:
    """Gathers the results of one source's frame sets, and gives the news that each brings.

    Args:
        asset: The name of whatever no tag names.
        signature: Tells this source from every other, for the ids of alerts that no image stands behind.
        is_named: Whether the user gave the asset's name, and not its folder.
    """

    def __init__(self, search: Search, asset: str, signature: str, *, is_named: bool = False) -> None:
        self._search, self.asset, self._signature, self.is_named = search, asset, signature, is_named
        self._dossiers: dict[str, _Dossier] = {}
        self._latest: Viewpoint | None = None
        self._spoiled_since: dict[tuple[frozenset[str], Cause], tuple[Problem, set[str]]] = {}
        self._causes: set[Cause] = set()
        self._problems_raised = 0

    @property
    def nothing_readable(self) -> bool:
        """Whether frame sets have come, and each was damaged or didn't fit the rig."""
        return self._latest is None and self._causes == {"unreadable"}

    def add(self, result: FrameResult) -> list[Alert]:
        if result.view is None:
            return self._add_spoiled(result)
        self._latest, alerts = result.viewpoint, []
        for (faced, _), (problem, charged) in self._spoiled_since.items():
            alerts += self._charge(problem, (one for one in _may_show(faced, result.viewpoint) if one not in charged))
        self._spoiled_since.clear()
        for asset in result.viewpoint.assets:
            alerts += self._track(asset, result)
        return alerts + (self._charge(result.problem, result.viewpoint.assets) if result.problem else [])

    def add_problem(self, problem: Problem) -> list[Alert]:
        """Count a problem against the assets last in view."""
        return self._charge(problem, self._latest.assets if self._latest else [self.asset])

    def add_problem_of_all(self, problem: Problem) -> list[Alert]:
        """Count a problem against every asset so far: a file that was not read may show any of them."""
        return self._charge(problem, list(self._dossiers) or [self.asset])

    def close(self) -> list[Alert]:
        """A source that gave no frame set at all is not inspected."""
        return [] if self._dossiers else self.add_problem(Problem(cause="not seen", reason="No frame set arrived."))

    def evidence(self) -> Evidence:
        """Everything so far."""
        dossiers = self._dossiers.values()
        return Evidence(
            assets=tuple(one.account.verdict(one.tracker.tracks) for one in dossiers),
            findings=tuple(
                one.finding_of(track) for one in dossiers for track in one.tracker.tracks if track.confirmed
            ),
            crops={key: crop for one in dossiers for key, crop in one.album.crops.items()},
            views=tuple(view for one in dossiers for view in one.album.overviews()),
            visits=tuple(visit for one in dossiers for visit in one.logbook.visits()),
        )

    def _dossier(self, asset: str) -> _Dossier:
        if asset not in self._dossiers:
            self._dossiers[asset] = _Dossier(asset, self._search)
        return self._dossiers[asset]

    def _track(self, asset: str, result: FrameResult) -> list[Alert]:
        dossier, viewpoint, alerts = self._dossier(asset), result.viewpoint, []
        sightings = [one for one in (*result.findings, *result.equipment) if one.asset == asset]
        pose = viewpoint.poses.get(asset)
        if pose is None and (pose := dossier.follower.pose(result, shows_anything=bool(sightings))):
            sightings = [pose.place(one) for one in sightings]
        scene = pose.scene if pose else None
        tracks = dossier.tracker.update(sightings, viewpoint.number, _coverage(result, pose), scene)
        dossier.account.add_seen_together(dossier.tracker.seen_from_here)
        sighted = list(zip(tracks, sightings, strict=True))
        dossier.album.add(result, sighted)
        if asset in result.compared:
            dossier.logbook.add(result, result.compared[asset], sighted)
        if viewpoint.faces(asset):
            inspected = result.problem is None
            dossier.account.add_view(inspected=inspected, m_per_px=result.m_per_px, unseen_share=result.unseen_share)
        if result.problem is None:
            dossier.ongoing.clear()
        for track, sighting in sighted:
            if alert := dossier.news_of(track):
                alerts += [alert, *self._charge(_disputed(sighting), viewpoint.neighbours_at(sighting.xyxy))]
        return alerts

    def _add_spoiled(self, result: FrameResult) -> list[Alert]:
        """It counts against the tags that it shows, and against what it may show of the assets before and after."""
        assert result.problem is not None
        problem, own = result.problem, result.viewpoint
        faced = frozenset(filter(own.faces, own.tags))
        before = _may_show(faced, self._latest) if self._latest else []
        assets = list(dict.fromkeys([*own.tags, *before])) or [self.asset]
        for asset in assets:
            self._dossier(asset).album.add(result)

        earlier, charged = self._spoiled_since.get((faced, problem.cause), (replace(problem, frames=0), set(assets)))
        together = replace(earlier, last_frame=problem.last_frame, frames=earlier.frames + problem.frames)
        self._spoiled_since[faced, problem.cause] = together, charged
        return self._charge(problem, assets)

    def _charge(self, problem: Problem, assets: Iterable[str]) -> list[Alert]:
        """A run of frame sets with one cause raises one alert."""
        self._causes.add(problem.cause)
        alerts = []
        for asset in assets:
            dossier = self._dossier(asset)
            dossier.account.add_problem(problem)
            if problem.cause not in dossier.ongoing:
                dossier.ongoing.add(problem.cause)
                self._problems_raised += 1
                alert_id = stable_id(self._signature, asset, problem.cause, self._problems_raised)
                alerts.append(Alert.of_problem(alert_id, asset, problem))
        return alerts


def _may_show(faced: frozenset[str], neighbour: Viewpoint) -> list[str]:
    """The assets of the viewpoint before or after a spoiled frame set, unless its tags show that it faced others."""
    return neighbour.assets if not faced or any(map(neighbour.faces, faced & set(neighbour.tags))) else []


def _disputed(finding: Finding) -> Problem:
    reason = f"A {finding.label} between two tags is listed under {finding.asset}, but may lie on this asset."
    return Problem(cause="unconfirmed", reason=reason, first_frame=finding.frame)


def _coverage(result: FrameResult, pose: AssetPose | None) -> Coverage | None:
    if result.problem is not None or result.image is None or result.unseen is None:
        return None
    camera, on_asset = result.camera, None
    if camera is not None and pose is not None:
        on_asset = replace(camera, camera_from_rig=camera.camera_from_rig @ pose.asset_from_rig.inverse())
    return Coverage(size=result.image.shape[1::-1], unseen=result.unseen, camera=on_asset)
