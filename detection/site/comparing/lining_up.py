"""Finding where a view was taken from, in its asset's frame."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from detection.site.comparing.baseline import BaselineView
from detection.site.comparing.overlay import Overlay
from stereo.mapping import Keyframe, PoseEstimate, Registration, Signature, register
from stereo.mapping.index import ViewIndex
from stereo.mapping.registration import refine

_TRIES = 4
_LEAST_OVERLAP = 0.05


@dataclass(frozen=True, eq=False)
class Alignment:
    """A view, registered to the baseline view at `index`."""

    index: int
    registration: Registration
    asset_from_rig: PoseEstimate


def line_up(
    view: Keyframe,
    baseline: Sequence[BaselineView],
    near: PoseEstimate | None = None,
    order: Sequence[int] | None = None,
) -> Alignment | Registration:
    """Register a view to one of a baseline's views, the likeliest first; or give the registration that failed."""
    if order is None and near:
        order = _by_overlap(view, baseline, near)
    elif order is None and len(baseline) > 1:
        order = [index for index, _ in ViewIndex([each.signature for each in baseline]).like(Signature.of(view))]
    found = Registration(refusal="The baseline has no view of this part of the asset. Record one.")
    for index in (range(len(baseline)) if order is None else order)[:_TRIES]:
        own = baseline[index]
        found = register(view, own.keyframe, near=near and own.asset_from_rig.inverse() @ near)
        if found.estimate:
            return Alignment(index, found, own.asset_from_rig @ found.estimate)
        if found.ambiguous:  # Another view might show only one of the like parts, and be sure of the wrong one.
            break
    return found


def overlays(
    view: Keyframe,
    baseline: Sequence[BaselineView],
    alignment: Alignment,
    wanted: Callable[[int], bool] = lambda index: True,
) -> Iterator[Overlay]:
    """Lay the view over each baseline view that is wanted when its turn comes, those that show most of it first."""
    order = _by_overlap(view, baseline, alignment.asset_from_rig) or [alignment.index]
    for turn, index in enumerate(order):
        if turn and not wanted(index):
            continue
        own, found = baseline[index], alignment.registration
        if index != alignment.index:
            expected = own.asset_from_rig.inverse() @ alignment.asset_from_rig
            found = refine(view, own.keyframe, expected.pose) or register(view, own.keyframe, near=expected)
        if found.estimate:
            yield Overlay(view, own.keyframe, found.estimate.pose, found.bend, own.vouches)


def _by_overlap(view: Keyframe, baseline: Sequence[BaselineView], asset_from_rig: PoseEstimate) -> list[int]:
    overlaps = [
        view.overlap(each.keyframe, each.asset_from_rig.pose.inverse() @ asset_from_rig.pose) for each in baseline
    ]
    return [
        int(index) for index in np.argsort(np.negative(overlaps), kind="stable") if overlaps[index] > _LEAST_OVERLAP
    ]
