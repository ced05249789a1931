"""The third step: give each spot its place and size, and make it a finding."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from detection.findings import Finding, stable_id, storable
from detection.inspection.checking import Usable
from detection.inspection.outlines import as_polygon
from detection.inspection.rules import Rules
from detection.inspection.spots import Spot
from detection.inspection.tags import Tag
from detection.inspection.viewpoints import Viewpoint
from stereo.depth import DepthEstimator, DepthMap
from stereo.geometry.arrays import Floats
from stereo.measuring import Place, depth_around, locate

_WITHOUT_RIG = Place(method="unmeasurable", reason="One camera can't measure.")
_EDGE_PX = 3  # A box that ends this near the edge of the scene may go on beyond it.


@dataclass(frozen=True)
class Measurer:
    """Measures things in usable frame sets, and matches no more of the images than that takes.

    Attributes:
        depth_at_hand: Whether a detector has had the whole view's depth measured already.
    """

    estimator: DepthEstimator | None
    depth_at_hand: bool

    def posed_tags(self, usable: Usable) -> Sequence[Tag]:
        boxes = np.array([tag.xyxy for tag in usable.tags])
        if (depth := self._depth_around(boxes, usable)) is None:
            return usable.tags
        places = locate(boxes, depth, rig=depth.matched[0].rectification.raw)
        return [tag.posed(place, depth.camera) for tag, place in zip(usable.tags, places, strict=True)]

    def places(self, spots: Sequence[Spot], usable: Usable) -> tuple[list[Place], DepthMap | None]:
        """Give each spot's place, and the depth that they came from."""
        shapes = [spot.shape for spot in spots]
        boxes = np.array([shape.xyxy for shape in shapes])
        places = dict.fromkeys(shapes, _WITHOUT_RIG)
        if (depth := self._depth_around(boxes, usable)) is not None:
            for box_error in {shape.box_error for shape in shapes}:
                alike = [shape for shape in shapes if shape.box_error == box_error]
                located = locate(
                    [shape.xyxy for shape in alike],
                    depth,
                    outlines=[shape.outline for shape in alike],
                    rig=depth.matched[0].rectification.raw,
                    box_error=box_error,
                )
                places.update(zip(alike, located, strict=True))
        return list(places.values()), depth

    def _depth_around(self, boxes: Floats, usable: Usable) -> DepthMap | None:
        if self.estimator is None or usable.rectified is None:
            return None
        if self.depth_at_hand:
            return usable.view.depth
        if not len(boxes):
            return None
        return depth_around(boxes, self.estimator, usable.rectified)


def _is_cut_off(xyxy: Floats, usable: Usable) -> bool:
    left, top, right, bottom = (xyxy + _EDGE_PX * np.array([-1, -1, 1, 1])).round().astype(int)
    if min(left, top) < 0 or right > usable.size[0] or bottom > usable.size[1]:
        return True
    return usable.view.valid is not None and not usable.view.valid[top:bottom, left:right].all()


def make_finding(spot: Spot, place: Place, usable: Usable, viewpoint: Viewpoint, rules: Rules) -> Finding | None:
    """Name a spot by the first of its marks whose rule admits its size. None if no rule does."""
    admitted = [mark for mark in spot.marks if rules.for_class(mark.label).admits_size(place)]
    if not admitted:
        return None
    mark, shape, frames = admitted[0], spot.shape, usable.frames
    asset, key = viewpoint.asset_at(shape.xyxy), storable(frames.key)
    fingerprint = hashlib.blake2b(usable.sight.thumbnail.tobytes()).hexdigest()
    finding = Finding(
        **vars(place),
        id=stable_id(viewpoint.untagged, key, fingerprint, mark.label, shape.xyxy.round(1).tolist()),
        label=mark.label,
        other_labels=tuple(sorted({other.label for other in admitted} - {mark.label})),
        score=mark.score,
        severity=None if mark.equipment else rules.for_class(mark.label).severity,
        asset=asset,
        recording=frames.origin.name and storable(frames.origin.name),
        frame=key,
        captured=frames.captured,
        xyxy=shape.xyxy,
        outline_px=None if shape.outline is None else as_polygon(shape.outline, usable.size),
        cut_off=_is_cut_off(shape.xyxy, usable),
    )
    return viewpoint.poses[asset].place(finding) if asset in viewpoint.poses else finding
