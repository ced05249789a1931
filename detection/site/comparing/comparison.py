"""A view against all that its asset's baseline shows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.detections import Detections
from detection.site.comparing.baseline import BaselineView
from detection.site.comparing.coverage import CELL_PX, cells, covered
from detection.site.comparing.cues import departure
from detection.site.comparing.lining_up import Alignment, line_up, overlays
from detection.site.comparing.maps import Map, Mask, narrowed, stretched, widened
from detection.site.comparing.overlay import Overlay
from detection.site.comparing.regions import Region, find_regions, traced
from stereo.depth import DepthMap
from stereo.formats.images import to_rgb8
from stereo.geometry import Pose
from stereo.mapping import Keyframe, PoseEstimate
from stereo.mapping.bends import Bend

CHANGE_LABELS = ("change", "hollow", "bulge")
MIN_SIZE_M = 0.005

_MOST_VIEWS = 6
_WORTH_A_VIEW = 0.02  # the share of the image that another baseline view must add, if nothing is in doubt
_MOVED = 0.5  # of the threshold, for a label of shape; and of a change's peak, for an outline by shape
_RIM_PX = 30
_ZONE_MARGIN_PX = 2


@dataclass(frozen=True, eq=False, kw_only=True)
class Comparison:
    """What differs between a view and a baseline. If they couldn't be lined up, `changes.refusal` says why.

    Attributes:
        changes: With a mask as each outline, and with `unseen` where the baseline can't vouch for the view.
        alignment: Where the view was taken from, or None.
        seen: For each baseline view, which parts this view showed well enough: a mask with a cell for every 8 pixels.
        ignored: The zones that were left out, as a mask of the view's size.
    """

    changes: Detections
    alignment: Alignment | None
    seen: tuple[Mask, ...]
    ignored: Mask
    shown: tuple[Overlay, ...] = ()

    @property
    def asset_from_rig(self) -> PoseEstimate | None:
        return self.alignment.asset_from_rig if self.alignment else None

    @cached_property
    def before(self) -> NDArray[np.uint8]:
        """The baseline as it would look from the view's place, in RGB. Black where it shows nothing."""
        if not self.shown:
            return np.zeros((*self.ignored.shape, 3), np.uint8)
        return _full_size(_mosaic(self.shown), self.shown[0].view.shrink, self.ignored.shape)


def compare(
    view: DepthMap | Keyframe,
    baseline: Sequence[BaselineView],
    *,
    alignment: Alignment | None = None,
    near: PoseEstimate | None = None,
    unseen: Mask | None = None,
    min_size_m: float = MIN_SIZE_M,
) -> Comparison:
    """Find what a view shows that none of the baseline's views does, in look or in shape.

    Args:
        alignment: From recognising the view, to save lining it up again.
        near: `asset_from_rig`, from a tag or supplied poses. It settles a scene that repeats.
        unseen: A mask of any size, stretched over the view, of where not to judge.
        min_size_m: Changes that are shorter are passed over.
    """
    view = Keyframe.of(view)
    size, shape = view.view_size[::-1], view.valid.shape
    found = alignment or line_up(view, baseline, near)
    if not isinstance(found, Alignment):
        refusal = f"The view can't be lined up with the baseline. {found.refusal}"
        changes = replace(Detections.empty(), refusal=refusal, unseen=np.ones(size, bool))
        seen = tuple(np.zeros_like(cells(each.keyframe.valid)) for each in baseline)
        return Comparison(changes=changes, alignment=None, seen=seen, ignored=np.zeros(size, bool))

    poses = [each.asset_from_rig.pose.inverse() @ found.asset_from_rig.pose for each in baseline]
    ignored = _zones(view, baseline, poses)
    usable = view.valid if unseen is None else view.valid & ~stretched(np.asarray(unseen, bool), shape)
    verdict, shown, regions = _Verdict(shape), [], list[Region]()

    def worth_trying(index: int) -> bool:
        """Whether a baseline view might explain a change away, or shows much that no other has."""
        shows = covered(view, baseline[index].keyframe, poses[index], baseline[index].vouches)
        fresh = np.count_nonzero(shows & cells(narrowed(usable, CELL_PX) & ~verdict.judged))
        doubted = any(stretched(shows, shape)[each.window][each.mask].any() for each in regions)
        return doubted or bool(fresh > min(_WORTH_A_VIEW * shows.size, np.count_nonzero(shows) / 4))

    most = _MOST_VIEWS + sum(each.vouches is not None for each in baseline)
    for overlay in islice(overlays(view, baseline, found, worth_trying), most):
        verdict.hear(overlay)
        shown.append(overlay)
        score = np.where(verdict.judged & usable & ~ignored, cv2.magnitude(verdict.look, verdict.shape), np.float32(0))
        regions = list(find_regions(score, view, min_size_m))

    judged = verdict.judged & usable
    changes = replace(
        Detections.join(_detections(regions, verdict.shape, judged & ~ignored, shown)),
        unseen=_full_size(view.valid & ~judged & ~ignored, view.shrink, size),
    )
    vouched = judged | ignored
    seen = tuple(
        covered(each.keyframe, view, pose.inverse(), vouched) for each, pose in zip(baseline, poses, strict=True)
    )
    return Comparison(
        changes=changes, alignment=found, seen=seen, ignored=_full_size(ignored, view.shrink, size), shown=tuple(shown)
    )


class _Verdict:
    """Each pixel's least departure from the baseline views so far."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.look, self.shape = np.full(shape, np.inf, np.float32), np.full(shape, np.inf, np.float32)
        self.judged, self._well_within = np.zeros(shape, bool), np.zeros(shape, bool)

    def hear(self, overlay: Overlay) -> None:
        own = departure(overlay)
        # At the rim of a baseline view a mark passes for a shadow from outside, so any other view overrules it there.
        inner = own.judged & narrowed(overlay.shared, _RIM_PX)
        overrules, counts = inner & ~self._well_within, inner | (own.judged & ~self._well_within)
        np.copyto(self.look, own.look, where=overrules | (counts & (own.look < self.look)))
        np.copyto(self.shape, own.shape, where=overrules | (counts & (np.abs(own.shape) < np.abs(self.shape))))
        self._well_within |= inner
        self.judged |= own.judged


def _mosaic(shown: Sequence[Overlay]) -> NDArray[np.uint8]:
    image = np.zeros((*shown[0].shared.shape, 3), np.uint8)
    for overlay in reversed(shown):
        cv2.copyTo(overlay.warp(to_rgb8(overlay.reference.image)), overlay.vouched.view(np.uint8), image)
    return image


def _zones(view: Keyframe, baseline: Sequence[BaselineView], poses: Sequence[Pose]) -> Mask:
    """A zone in any baseline view holds for them all."""
    ignored = np.zeros_like(view.valid)
    for each, pose in zip(baseline, poses, strict=True):
        if each.ignored is not None:
            ignored |= Overlay(view, each.keyframe, pose, Bend()).warp(each.ignored)
    return widened(ignored, _ZONE_MARGIN_PX)


def _detections(regions: Sequence[Region], relief: Map, judged: Mask, shown: Sequence[Overlay]) -> Iterator[Detections]:
    if not regions:
        return
    view = shown[0].view
    images = to_rgb8(view.image), _mosaic(shown)
    for found in sorted(regions, key=lambda each: -each.peak):
        moved = float(np.median(relief[found.window][found.mask]))
        label = 0 if abs(moved) < _MOVED else 1 if moved < 0 else 2
        by_look = np.abs(relief[found.window][found.mask]).max() < _MOVED * found.peak
        region = traced(found, *images, judged) if by_look else found
        outline, (rows, columns) = np.zeros(view.view_size[::-1], bool), region.window
        top, left = view.shrink * rows.start, view.shrink * columns.start
        mask = region.mask.repeat(view.shrink, axis=0).repeat(view.shrink, axis=1)
        outline[top : top + mask.shape[0], left : left + mask.shape[1]] = mask
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        box = [left + x, top + y, left + x + width, top + y + height]
        score = region.peak / (1 + region.peak)
        yield Detections(np.array([box]), np.array([score]), np.array([label]), (CHANGE_LABELS[label],), (outline,))


def _full_size(values: NDArray, shrink: int, shape: tuple[int, ...]) -> NDArray:
    whole = stretched(values, (shrink * values.shape[0], shrink * values.shape[1]))
    spare = [(0, shape[0] - whole.shape[0]), (0, shape[1] - whole.shape[1])] + [(0, 0)] * (values.ndim - 2)
    return np.pad(whole, spare, mode="edge")
