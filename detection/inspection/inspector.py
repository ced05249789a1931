"""From frame sets to findings, one frame set at a time: check, detect, measure."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

import numpy as np
from numpy.typing import NDArray

from detection.findings import Finding, Problem, storable
from detection.inference.detector import Detector
from detection.inspection.adapter import AnyDetector, as_detectors
from detection.inspection.checking import Spoiled, Usable, check, problem_of
from detection.inspection.detecting import Detected, Search, detect, with_baselines
from detection.inspection.measuring import Measurer, make_finding
from detection.inspection.memory import Compared, Memory, Round
from detection.inspection.overlap import Newest, overlapped
from detection.inspection.quality import FreezeWatch
from detection.inspection.rules import Rules
from detection.inspection.spots import find_spots
from detection.inspection.viewpoints import Viewpoint, Viewpoints
from detection.views import View
from stereo.capture import FrameSet, as_source
from stereo.depth import DepthEstimator, DepthMap, RectifiedFrames
from stereo.formats.images import Image
from stereo.geometry import Camera
from stereo.measuring import ASSUMED_BOX_ERROR
from stereo.support.errors import InputError

UNNAMED = "unnamed asset"


@dataclass(frozen=True, eq=False, kw_only=True)
class FrameResult:
    """What one frame set showed. No findings mean that there were none to find only if `problem` is None.

    Attributes:
        problem: Why it was not inspected in full. If only some detectors could not judge, the others' findings stand.
        viewpoint: The assets in view, and where they stand.
        image: The 8-bit image that the boxes refer to, or the faulty one.
        camera: The rectified camera of that image. None without a rig, or if the frame set was spoiled.
        view: What the detectors were shown. None if the frame set was spoiled.
        depth: Unless a detector needs depth, it covers only the boxes' surroundings, and is None without boxes.
        unseen: Where a defect could not have been seen: a small mask, to be stretched over the image.
        m_per_px: What a pixel spans at the distance of most of the scene.
        compared: By asset, what a site's baseline made of it.
    """

    key: str
    findings: tuple[Finding, ...] = ()
    equipment: tuple[Finding, ...] = ()
    problem: Problem | None = None
    viewpoint: Viewpoint
    image: Image | None = None
    camera: Camera | None = None
    view: View | None = None
    depth: DepthMap | None = None
    unseen: NDArray[np.bool_] | None = None
    unseen_share: float | None = None
    m_per_px: float | None = None
    frames: FrameSet | None = None
    rectified: RectifiedFrames | None = None
    compared: Mapping[str, Compared] = field(default_factory=dict)


class Inspector:
    """Checks each frame set's quality, detects, and measures what was detected.

    Args:
        estimator: None for one camera, whose findings have no measures.
        detector: One, or a list. Each is a `Detector`, a `ShapeDetector`, a `Site`, any other `ViewDetector`, or a
            callable from an RGB or grey image to an object with `xyxy`, `scores` and `class_names`, one entry a box,
            and perhaps `outlines`. A callable with `needs_depth = True` gets the `DepthMap`.
        box_error: The RMS error of the boxes' edges, as a share of their sides. By default, each detector's own.
    """

    def __init__(
        self,
        estimator: DepthEstimator | None,
        detector: AnyDetector | Sequence[AnyDetector],
        rules: Rules | None = None,
        *,
        box_error: float | None = None,
    ) -> None:
        self.estimator, self.detector, self.rules, self.box_error = estimator, detector, rules or Rules(), box_error
        every = as_detectors(detector)
        if estimator is None and any(one.scope.needs_depth for one in every):
            raise InputError("A detector needs depth, which one camera can't give. Give a rig.")
        sites = [one for one in every if isinstance(one, Memory)]
        if len(sites) > 1:
            raise InputError("A defect has one history. Give one site.")
        self.site = next(iter(sites), None)
        self._detectors = [one for one in every if one is not self.site]
        self._needs_depth = any(one.scope.needs_depth for one in self._detectors)
        # A model of stereo input takes its image from the depth map, so its stretch comes first.
        models = sorted((one for one in every if isinstance(one, Detector)), key=lambda one: not one.needs_depth)
        self._stretch = next(filter(None, (one.card.stretch for one in models)), None)
        self._measurer = Measurer(estimator, depth_at_hand=any(one.scope.needs_depth for one in every))
        self.search = Search.of([one.scope for one in every], self.rules)
        """What the detectors look for, together."""
        self.frames_dropped = 0
        """How many live frame sets the latest stream passed over."""

    def __call__(self, frames: Mapping[str, Image], asset: str = UNNAMED) -> FrameResult:
        """Inspect one frame set. Raises `InputError` if it is unreadable or doesn't fit the rig."""
        frames = frames if isinstance(frames, FrameSet) else FrameSet(frames)
        viewpoints = Viewpoints(asset, is_stated=asset != UNNAMED)
        return self._measure(viewpoints, self._detect(self._check(FreezeWatch(live=False), frames)))

    def stream(
        self,
        source: Iterable[Mapping[str, Image]],
        asset: str = UNNAMED,
        *,
        live: bool = False,
        recognise: bool = False,
    ) -> Generator[FrameResult, None, None]:
        """Inspect a source in order, with capture, detection and depth overlapped.

        A live source's older frame sets give way to its newest, and are counted in `frames_dropped`. A recorded
        source loses none. An unreadable frame set gives a result with a problem, and the stream goes on.

        Args:
            live: Whether a plain iterable is live. A `Source` knows.
            recognise: Whether a site may recognise the asset although a name is given, unless it has one of that name.
        """
        source = as_source(source, live=live)
        sets, watch = source.with_incomplete(), FreezeWatch(source.live)
        newest = Newest(sets) if source.live else None

        def check_or_spoil(frames: FrameSet) -> Usable | Spoiled:
            try:
                return self._check(watch, frames)
            except (InputError, OSError) as error:
                return Spoiled(frames=frames, problem=problem_of(frames, "unreadable", error))

        steps: list[Callable[..., object]] = [
            check_or_spoil,
            self._detect,
            partial(self._measure, Viewpoints(asset, source.posed, is_stated=asset != UNNAMED and not recognise)),
        ]
        self.frames_dropped = 0
        try:
            for result in overlapped(newest or sets, steps):
                self.frames_dropped = newest.dropped if newest else 0
                yield result
        finally:
            if newest is not None:
                newest.close()
                self.frames_dropped = newest.dropped

    def whole_depth(self, result: FrameResult) -> DepthMap:
        """The depth of an inspected frame set's whole image."""
        if result.view is None:
            raise InputError(f"Frame set {result.key} was not inspected, so it has no depth. See its `problem`.")
        return result.view.depth

    def round(self, visited: datetime | None, *, is_whole: bool) -> Round:
        """Describe a run for the site."""
        scopes = [one.scope for one in self._detectors]
        labels = tuple(dict.fromkeys(label for scope in scopes for label in scope.classes or ()))
        return Round(
            rules=self.rules,
            labels=None if any(scope.classes is None for scope in scopes) else labels,
            classes=tuple(label for label in labels if label not in self.search.catch_alls),
            visited=visited and visited.astimezone(),
            is_whole=is_whole,
        )

    def _check(self, watch: FreezeWatch, frames: FrameSet) -> Usable | Spoiled:
        return check(frames, self.estimator, self.rules, watch, keep_colour=self._needs_depth, stretch=self._stretch)

    def _detect(self, checked: Usable | Spoiled) -> Detected | Spoiled:
        return (
            checked if isinstance(checked, Spoiled) else detect(checked, self._detectors, self.search, self.box_error)
        )

    def _measure(self, viewpoints: Viewpoints, seen: Detected | Spoiled) -> FrameResult:
        if isinstance(seen, Spoiled):
            viewpoint = viewpoints.of_spoiled(seen.tags)
            return FrameResult(
                key=storable(seen.frames.key), problem=seen.problem, viewpoint=viewpoint, image=seen.image
            )

        usable = seen.usable
        tags = self._measurer.posed_tags(usable)
        viewpoint = viewpoints.follow(usable.sight.thumbnail, usable.size, tags, usable.frames.asset_from_rig)
        compared: list[Compared] = []
        if self.site is not None:
            claims = viewpoints.claims(viewpoint)
            answers = zip(claims, self.site.compare(usable, claims), strict=True)
            # A neighbour whose tag shows at the rim may be too little in view to line up.
            counted = [one for claim, one in answers if isinstance(one, Compared) or viewpoint.faces(claim.asset)]
            box_error = self.box_error or self.site.scope.box_error or ASSUMED_BOX_ERROR
            seen = with_baselines(seen, counted, self.search, len(self._detectors), box_error)
            compared = [one for one in counted if isinstance(one, Compared)]
            viewpoint = viewpoint.lined_up(compared)
        spots = find_spots(seen.marks, viewpoint.tags.values(), usable.size)
        places, depth = self._measurer.places(spots, usable)
        made = (make_finding(*each, usable, viewpoint, self.rules) for each in zip(spots, places, strict=True))
        found = {finding.id: finding for finding in made if finding is not None}.values()
        return FrameResult(
            key=storable(usable.frames.key),
            findings=tuple(finding for finding in found if finding.severity is not None),
            equipment=tuple(finding for finding in found if finding.severity is None),
            problem=seen.problem,
            viewpoint=viewpoint,
            image=usable.image,
            camera=usable.rectified.camera if usable.rectified else None,
            view=usable.view,
            depth=depth,
            unseen=seen.unseen,
            unseen_share=seen.unseen_share,
            m_per_px=usable.m_per_px,
            frames=usable.frames,
            rectified=usable.rectified,
            compared={one.asset: one for one in compared},
        )
