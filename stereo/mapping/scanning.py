"""A whole recording's poses, refined together."""

import json
from collections import deque
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from stereo.capture import FrameSet, as_source
from stereo.capture.poses import POSES_FILE
from stereo.depth import DepthEstimator, Drift, PointCloud, RectifiedFrames, to_mesh, where_rig_fits
from stereo.formats.images import Image
from stereo.mapping.estimates import PoseEstimate
from stereo.mapping.fusion import fuse, neighbours
from stereo.mapping.graph import Link, adjust, chain
from stereo.mapping.index import Signature, ViewIndex
from stereo.mapping.keyframes import Keyframe
from stereo.mapping.registration import refine, register
from stereo.mapping.tracking import SUPPLIED, Placement, Tracker
from stereo.support.errors import InputError
from stereo.support.files import PathLike, atomic_folder
from stereo.support.progress import progress

MAX_KEYFRAMES = 1000
_LOOPS = 6  # tried for each keyframe
_JOINS = 3
_APART = "It shares too little with the views that were placed."


@dataclass(frozen=True, eq=False)
class Scan:
    """Where the rig was throughout a recording. The origin is the rig at the first view that was placed.

    Attributes:
        first_from_rig: By frame key.
        lost: Why each of the other frames has no pose, by key.
        first_from_anchor: By the anchor's name.
        keyframes: The placed views whose depth was kept, by key.
    """

    first_from_rig: Mapping[str, PoseEstimate]
    lost: Mapping[str, str]
    first_from_anchor: Mapping[str, PoseEstimate]
    keyframes: Mapping[str, Keyframe]

    @classmethod
    def of(cls, placements: Sequence[Placement]) -> "Scan":
        """Join what a `Tracker` placed apart, close its loops, and fit all the poses together.

        Of parts that can't be joined, the one with the most frames is kept.
        """
        if not placements:
            raise InputError("There are no frame sets to scan.")
        views = {each.number: each.keyframe for each in placements if each.keyframe}
        links = [link for each in placements for link in each.links]
        links += _joins(views, _parts(placements, links))
        part = max(_parts(placements, links), key=len)
        links += _loops({number: view for number, view in views.items() if number in part}, part, links)
        poses = adjust(links, next(iter(part)))
        return cls(
            {each.key: poses[each.number] for each in placements if each.number in poses},
            {each.key: each.refusal or _APART for each in placements if each.number not in poses},
            {name: pose for name, pose in poses.items() if isinstance(name, str)},
            {each.key: each.keyframe for each in placements if each.keyframe and each.number in poses},
        )

    def to_cloud(self, cell_m: float | None = None) -> PointCloud:
        """Fuse the keyframes into one cloud, in the first view's frame, with a point for each cell."""
        return fuse(list(self.keyframes.values()), [self.first_from_rig[key].pose for key in self.keyframes], cell_m)

    def save(
        self, folder: PathLike, *, cell_m: float | None = None, mesh: bool = False, overwrite: bool = False
    ) -> int:
        """Write `poses.json`, `cloud.ply` and, if asked, `mesh.ply`. Give the number of points."""
        with atomic_folder(folder, overwrite=overwrite) as draft:
            matrices = {key: estimate.pose.matrix.tolist() for key, estimate in self.first_from_rig.items()}
            (draft / POSES_FILE).write_text(json.dumps({"version": 1, "asset_from_rig": matrices}), encoding="utf-8")
            cloud = self.to_cloud(cell_m)
            cloud.save(draft / "cloud.ply")
            if mesh:
                to_mesh(cloud, cell_m=cell_m).save(draft / "mesh.ply")
        return len(cloud)


def scan(frame_sets: Iterable[Mapping[str, Image]], estimator: DepthEstimator, *, check: bool = True) -> Scan:
    """Find where the rig was for each frame set of a source. Poses that the source supplies are used too.

    Args:
        check: Whether to refuse a rig that doesn't fit the frames, and to leave out those taken after it was knocked.
    """
    source, tracker, placements, keyframes = as_source(frame_sets), Tracker(), [], 0
    latest: deque[FrameSet] = deque(maxlen=1)
    unfit: dict[str, Drift] = {}

    def rectify(frames: FrameSet) -> RectifiedFrames:
        latest.append(frames)
        return estimator.rectify(frames)

    every = map(rectify, progress(source, "Scanning", source.count))
    for rectified in where_rig_fits(every, unfit) if check else every:
        frames = latest[0]
        placement = tracker(
            rectified,
            anchors={SUPPLIED: frames.asset_from_rig} if frames.asset_from_rig else None,
            measure_depth=partial(estimator, rectified),
            bit_depth=frames.bit_depth,
        )
        placements.append(placement)
        keyframes += placement.keyframe is not None
        if keyframes > MAX_KEYFRAMES:
            raise InputError(f"By frame {frames.key}, the scan has over {MAX_KEYFRAMES} keyframes. Scan it in parts.")
    found = Scan.of(placements)
    return replace(found, lost={**found.lost, **{key: str(drift.reason) for key, drift in unfit.items()}})


def _parts(placements: Sequence[Placement], links: Sequence[Link]) -> list[dict[Hashable, PoseEstimate]]:
    """Chain each group of linked frames, from its first view."""
    parts: list[dict[Hashable, PoseEstimate]] = []
    placed: set[Hashable] = set()
    for each in placements:
        if each.number not in placed:
            parts.append(chain(links, each.number))
            placed.update(parts[-1])
    return parts


def _joins(views: Mapping[int, Keyframe], parts: Sequence[Mapping[Hashable, PoseEstimate]]) -> list[Link]:
    """Link parts whose views look alike. A view that fits another part in two places joins nothing."""
    if len(parts) < 2:
        return []
    part_of = {frame: index for index, part in enumerate(parts) for frame in part}
    numbers, signatures = list(views), [Signature.of(view) for view in views.values()]
    index, links, joined = ViewIndex(signatures), [], list(range(len(parts)))
    for number, signature in zip(numbers, signatures, strict=True):
        like = [numbers[at] for at, _ in index.like(signature)]
        like = [other for other in like if joined[part_of[other]] != joined[part_of[number]]][:_JOINS]
        fits = [(other, found) for other in like if (found := register(views[number], views[other]).estimate)]
        if not fits or register(views[number], views[number]).ambiguous:
            continue
        part = parts[part_of[fits[0][0]]]
        first, *rest = (part[other] @ found for other, found in fits if other in part)
        if not any(first.contradicts(other) for other in rest):
            links.append(Link(fits[0][0], number, fits[0][1]))
            old, new = joined[part_of[number]], joined[part_of[fits[0][0]]]
            joined = [new if each == old else each for each in joined]
    return links


def _loops(views: Mapping[int, Keyframe], poses: Mapping[Hashable, PoseEstimate], links: Sequence[Link]) -> list[Link]:
    """Register the keyframes that should overlap. One that only looks the same lies elsewhere, so it isn't tried."""
    numbers, tried, found = list(views), {frozenset((link.to, link.of)) for link in links}, []
    near = neighbours(list(views.values()), [poses[number].pose for number in numbers], _LOOPS)
    for own, other in ((numbers[own], numbers[other]) for own, others in enumerate(near) for other in others):
        if frozenset((own, other)) not in tried:
            tried.add(frozenset((own, other)))
            expected = poses[other].inverse() @ poses[own]
            match = refine(views[own], views[other], expected.pose) or register(views[own], views[other], near=expected)
            if match.estimate:
                found.append(Link(other, own, match.estimate))
    return found
