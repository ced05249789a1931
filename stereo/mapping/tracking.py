"""Following a rig from one frame set to the next."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from stereo.depth import DepthMap, RectifiedFrames
from stereo.formats.images import to_grey, to_uint8
from stereo.geometry import Pose
from stereo.geometry.arrays import Floats, as_vectors
from stereo.mapping.bends import Route
from stereo.mapping.estimates import PoseEstimate
from stereo.mapping.graph import Link
from stereo.mapping.index import Signature, ViewIndex
from stereo.mapping.keyframes import Keyframe
from stereo.mapping.reducing import reduced
from stereo.mapping.registration import REPEATS, Registration, refine, register

SUPPLIED = "supplied poses"
"""The anchor of the poses that come with a source."""
SUPPLIED_SIGMA_M, SUPPLIED_SIGMA_RAD = 0.002, 0.002

_THUMBNAIL_WIDTH = 160
# Grey levels, in a thumbnail: a sharp edge that moves by a fifth of a full-size pixel changes it by more.
_STILL_LEVELS = 3
_FOLLOW_REACH_PX = 10
_FOLLOW_AGREEMENT = 0.8
_KEEP_OVERLAP, _REUSE_OVERLAP = 0.7, 0.9
_MOST_KEYFRAMES = 32
_TRIES = 3
_SHORT_CUT_OVERLAP = 0.4


@dataclass(frozen=True, eq=False, kw_only=True)
class Placement:
    """Where the rig was for one frame set.

    Attributes:
        number: Counts the frame sets given to the tracker, from 0.
        origin: The number of the view whose frame the pose is in. A view that is lost starts a new origin.
        origin_from_rig: Placements with the same origin can be compared.
        refusal: Why the view is lost, as a sentence; None if it is placed in the first view's frame.
        still: Whether it shows the same as the frame set before.
        links: What was measured, between view numbers and anchor names.
        keyframe: The view, if its depth was needed to place it.
        route: The keyframes through which it was placed.
    """

    number: int
    key: str
    origin: int
    origin_from_rig: PoseEstimate
    refusal: str | None = None
    still: bool = False
    links: tuple[Link, ...] = ()
    keyframe: Keyframe | None = None
    route: Route | None = None

    @property
    def first_from_rig(self) -> PoseEstimate | None:
        """The pose in the first view's frame, or None if the rig is lost."""
        return None if self.origin else self.origin_from_rig

    def to_origin(self, points_in_rig: ArrayLike) -> Floats:
        """Move (..., 3) points that this view measured to where the earliest keyframe that saw them would have.

        Unlike the pose alone, this takes out the slight warp between views that an imperfect calibration leaves, so
        sightings of one spot agree more closely.
        """
        points = as_vectors(points_in_rig, 3, "points_in_rig")
        if self.route is None:
            return self.origin_from_rig.pose.apply(points)
        return self.route.to_origin(points.reshape(-1, 3)).reshape(points.shape)


@dataclass(frozen=True, eq=False)
class _Station:
    view: Keyframe
    at: Placement

    @cached_property
    def repeats(self) -> bool:
        """Whether the view fits itself at another pose. A jump there would then look like no motion."""
        return register(self.view, self.view).ambiguous

    @cached_property
    def signature(self) -> Signature:
        return Signature.of(self.view)


class Tracker:
    """Gives each frame set of one rig its pose, as it comes. It keeps the last 32 keyframes that it used.

    A frame that shows what the last one did costs a thumbnail. One that moved a little is followed by its patches,
    without depth. Only the rest are matched and registered.
    """

    def __init__(self) -> None:
        self._count = 0
        self._stations: list[_Station] = []  # The one in use comes last.
        self._anchors: dict[tuple[int, str], PoseEstimate] = {}
        self._last: tuple[Placement, NDArray[np.uint8]] | None = None
        self._motion = Pose.identity()

    def __call__(
        self,
        frames: RectifiedFrames,
        *,
        anchors: Mapping[str, PoseEstimate | Pose] | None = None,
        measure_depth: Callable[[], DepthMap] | None = None,
        bit_depth: int | None = None,
    ) -> Placement:
        """Place the next frame set.

        Args:
            anchors: `anchor_from_rig` for anything that stays put, by name: a tag, or the frame of supplied poses.
                They place a view that its texture can't, and overrule one that only looks like another. A plain `Pose`
                is taken as good to 2 mm and 2 mrad.
            measure_depth: Gives the depth of this frame set, if the caller would measure it anyway.
        """
        given = {
            name: PoseEstimate.within(pose, SUPPLIED_SIGMA_M, SUPPLIED_SIGMA_RAD) if isinstance(pose, Pose) else pose
            for name, pose in (anchors or {}).items()
        }
        number, self._count = self._count, self._count + 1
        thumbnail = _thumbnail(frames, bit_depth)
        if self._last and self._is_still(thumbnail, given):
            before, thumbnail = self._last
            link = Link(before.number, number, PoseEstimate.exact(Pose.identity()))
            placement = replace(before, number=number, key=frames.key, still=True, links=(link,), keyframe=None)
            self._motion = Pose.identity()
        else:
            placement = self._follow(number, frames, given, bit_depth) or self._locate(
                number,
                frames.key,
                Keyframe.of(measure_depth() if measure_depth else frames, bit_depth=bit_depth),
                given,
            )
            self._last = placement, thumbnail
        for name, anchor_from_rig in given.items():
            self._anchors.setdefault((placement.origin, name), placement.origin_from_rig @ anchor_from_rig.inverse())
        ties = tuple(Link(name, number, anchor_from_rig) for name, anchor_from_rig in given.items())
        return replace(placement, links=placement.links if placement.still else placement.links + ties)

    def _is_still(self, thumbnail: NDArray[np.uint8], given: Mapping[str, PoseEstimate]) -> bool:
        assert self._last is not None
        last, before = self._last
        if before.shape != thumbnail.shape or cv2.norm(before, thumbnail, cv2.NORM_INF) > _STILL_LEVELS:
            return False
        # A blank door looks the same from anywhere, so an anchor that tells anything else wins.
        anchored = self._by_anchor(last.origin, given)
        return anchored.squared_distance(last.origin_from_rig) < 1 if anchored else not given

    def _by_anchor(self, origin: int, given: Mapping[str, PoseEstimate]) -> PoseEstimate | None:
        poses = [self._anchors[origin, name] @ pose for name, pose in given.items() if (origin, name) in self._anchors]
        return min(poses, key=lambda pose: np.trace(pose.covariance), default=None)

    def _expected(self, station: _Station, given: Mapping[str, PoseEstimate]) -> PoseEstimate | None:
        anchored = self._by_anchor(station.at.origin, given)
        return anchored and station.at.origin_from_rig.inverse() @ anchored

    def _follow(
        self, number: int, frames: RectifiedFrames, given: Mapping[str, PoseEstimate], bit_depth: int | None
    ) -> Placement | None:
        if self._last is None or not self._stations or self._stations[-1].at.origin != self._last[0].origin:
            return None
        station, last = self._stations[-1], self._last[0].origin_from_rig.pose
        view, before = Keyframe.without_depth(frames, bit_depth), station.at.origin_from_rig.pose.inverse() @ last
        found = refine(view, station.view, before @ self._motion, _FOLLOW_REACH_PX)
        found = found or refine(view, station.view, before, _FOLLOW_REACH_PX)
        if found.estimate is None or found.agreement < _FOLLOW_AGREEMENT or found.overlap < _KEEP_OVERLAP:
            return None
        expected = self._expected(station, given)
        if expected.contradicts(found.estimate) if expected else station.repeats:
            return None
        return self._placed(number, frames.key, station, found)

    def _placed(self, number: int, key: str, station: _Station, found: Registration) -> Placement:
        assert found.estimate is not None
        at, pose = station.at, station.at.origin_from_rig @ found.estimate
        last = self._last[0] if self._last else at
        self._motion = last.origin_from_rig.pose.inverse() @ pose.pose if last.origin == at.origin else Pose.identity()
        camera, baseline_m = station.view.camera, station.view.baseline_m
        route = Route(camera, baseline_m, found.bend, found.estimate.pose, at.origin_from_rig.pose, at.route)
        return Placement(
            number=number,
            key=key,
            origin=at.origin,
            origin_from_rig=pose,
            refusal=at.refusal,
            links=(Link(at.number, number, found.estimate),),
            route=route,
        )

    def _short_cut(self, view: Keyframe, station: _Station, found: Registration) -> tuple[_Station, Registration]:
        """Register to the oldest keyframe that shows much of the view, so that drift is undone when the rig returns."""
        assert found.estimate is not None
        pose = station.at.origin_from_rig @ found.estimate
        for older in sorted(self._stations, key=lambda each: each.at.number):
            if older.at.origin == station.at.origin and older.at.number < station.at.number:
                expected = older.at.origin_from_rig.inverse() @ pose
                if view.overlap(older.view, expected.pose) > _SHORT_CUT_OVERLAP:
                    direct = refine(view, older.view, expected.pose) or register(view, older.view, near=expected)
                    return (older, direct) if direct else (station, found)
        return station, found

    def _locate(self, number: int, key: str, view: Keyframe, given: Mapping[str, PoseEstimate]) -> Placement:
        placement, refusal, reused = None, None, None
        for station in self._candidates(view):
            expected = self._expected(station, given)
            found = register(view, station.view, near=expected)
            refusal = refusal or found.refusal
            if found and (expected or not station.repeats):
                station, found = self._short_cut(view, station, found)
                placement = self._placed(number, key, station, found)
                reused = station if found.overlap > _REUSE_OVERLAP else None
                break
        for origin in sorted({origin for origin, name in self._anchors if name in given}):
            pose = self._by_anchor(origin, given)
            if pose and (placement is None or origin < placement.origin):
                refusal = refusal if origin else None
                links = placement.links if placement else ()
                placement = Placement(
                    number=number, key=key, origin=origin, origin_from_rig=pose, refusal=refusal, links=links
                )
        if placement is None:
            here, self._motion = PoseEstimate.exact(Pose.identity()), Pose.identity()
            refusal = (refusal or REPEATS.refusal) if number else None
            placement = Placement(number=number, key=key, origin=number, origin_from_rig=here, refusal=refusal)
        current = reused if reused and reused.at.origin == placement.origin else _Station(view, placement)
        self._stations = [*(each for each in self._stations if each is not current), current][-_MOST_KEYFRAMES:]
        return replace(placement, keyframe=view)

    def _candidates(self, view: Keyframe) -> list[_Station]:
        """The keyframe in use and those most like the view. While the rig is lost, the earliest origin comes first."""
        older, current = self._stations[:-1], self._stations[-1:]
        if len(older) > _TRIES:
            like = ViewIndex([station.signature for station in older]).like(Signature.of(view))
            older = [older[index] for index, _ in like[:_TRIES]]
        return sorted(current + older, key=lambda station: station.at.origin)


def _thumbnail(frames: RectifiedFrames, bit_depth: int | None) -> NDArray[np.uint8]:
    grey = to_grey(frames.image)
    while grey.shape[1] >= 1.5 * _THUMBNAIL_WIDTH:
        grey = reduced(grey, 2)
    return to_uint8(grey, bit_depth)
