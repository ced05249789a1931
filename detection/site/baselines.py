"""An asset's baseline as it stands: its views, with the zones and repairs that were decided since."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.site.comparing import BaselineView, accept, seen_share
from detection.site.records import Anchor, Decision
from detection.site.store import BASELINES, Store
from stereo.formats.images import decode_image, encode_image
from stereo.geometry import Pose
from stereo.geometry.arrays import Floats, centres_to_edges
from stereo.mapping import PoseEstimate

Mask = NDArray[np.bool_]

_VIEWS_IN_MEMORY = 48
_ANCHOR_SIGMA_M, _ANCHOR_SIGMA_RAD = 0.005, 0.01
# A spot was seen if this much of the square around it was. Cables and glints hide a little of anything.
_OF_A_SPOT = 0.7


@dataclass(frozen=True)
class Plan:
    """The decisions that make up a baseline. It is known without loading a view."""

    asset: str
    origin: str
    anchor: Anchor | None
    decisions: tuple[Decision, ...]

    @classmethod
    def of(cls, decisions: Sequence[Decision]) -> "Plan | None":
        """From one asset's decisions, oldest first. None if it has no baseline."""
        standing = [one for one in decisions if not one.undone]
        latest = next((one for one in reversed(standing) if one.kind == "baseline"), None)
        if latest is None:
            return None
        own = tuple(one for one in standing if one.origin == latest.origin)
        return cls(latest.asset, latest.origin, latest.anchor, own)

    @property
    def in_force(self) -> tuple[Decision, ...]:
        """Those since the baseline was last replaced."""
        start = max((index for index, one in enumerate(self.decisions) if one.replaces), default=0)
        return self.decisions[start:]

    @property
    def recorded(self) -> list[str]:
        """The views that `baseline` recorded. A repair's view vouches only for its spot, and is not among them."""
        return [name for one in self.in_force if one.kind == "baseline" for name in one.views]


@dataclass(frozen=True, eq=False)
class Baseline:
    """A plan with its views loaded: the recorded ones in order, and then those of repairs."""

    plan: Plan
    views: Sequence[BaselineView]

    @classmethod
    def load(cls, store: Store, plan: Plan) -> "Baseline":
        views = {name: load_view(store, name) for name in plan.recorded}
        for zone in (one for one in plan.in_force if one.kind == "zone" and one.views[0] in views):
            views[zone.views[0]] = views[zone.views[0]].ignoring(zone.polygon)
        loaded = list(views.values())
        for repair in (one for one in plan.in_force if one.kind == "accept"):
            loaded = accept(loaded, load_view(store, repair.views[0]), repair.polygon)
        return cls(plan, loaded)

    @property
    def recorded(self) -> dict[str, BaselineView]:
        return dict(zip(self.plan.recorded, self.views, strict=False))

    def share_of(self, seen: Mapping[str, Mask]) -> float:
        """The share of the baseline that was seen."""
        recorded = self.recorded
        blank = np.zeros((1, 1), bool)
        return seen_share(list(recorded.values()), [seen.get(name, blank) for name in recorded])


def was_shown(store: Store, seen: Mapping[str, bytes], centre_m: Floats, reach_m: float) -> bool:
    """Whether a visit showed a spot well enough for a defect there to have been found."""
    for name, png in seen.items():
        view = load_view(store, name)
        if (box := box_on(view, centre_m, reach_m)) is not None:
            mask = unpacked(png)
            corners = box.reshape(2, 2) / view.keyframe.camera.image_size * mask.shape[::-1]
            (left, top), (right, bottom) = corners.clip(0).astype(int)
            if mask[top : bottom + 1, left : right + 1].mean() >= _OF_A_SPOT:
                return True
    return False


@lru_cache(_VIEWS_IN_MEMORY)
def load_view(store: Store, name: str) -> BaselineView:
    return BaselineView.from_bytes(store.read(BASELINES, name), str(store.path(BASELINES, name)))


def rough(asset_from_rig: Pose) -> PoseEstimate:
    """What a tag or a supplied pose says about a visit on another day."""
    return PoseEstimate.within(asset_from_rig, _ANCHOR_SIGMA_M, _ANCHOR_SIGMA_RAD)


def box_on(view: BaselineView, centre_m: Floats, reach_m: float) -> Floats | None:
    """The square around a spot on a view's picture, or None if its centre is out of the picture."""
    camera = view.keyframe.camera
    in_camera = camera.camera_from_rig.apply(view.asset_from_rig.pose.inverse().apply(centre_m))
    pixel = camera.project(in_camera)
    if not camera.sees(pixel):
        return None
    reach_px = reach_m * camera.matrix[0, 0] / in_camera[2]
    return np.asarray(centres_to_edges(np.concatenate([pixel - reach_px, pixel + reach_px])))


def unpacked(png: bytes) -> Mask:
    return decode_image(png, "A visit's record") > 0


def joined(first: Mapping[str, bytes], second: Mapping[str, bytes]) -> dict[str, bytes]:
    """What either of two visits saw."""
    both = {name: unpacked(first[name]) | unpacked(second[name]) for name in first.keys() & second.keys()}
    return {
        **first,
        **second,
        **{name: encode_image(255 * mask.astype(np.uint8), ".png") for name, mask in both.items()},
    }


def stretched(mask: Mask, view: BaselineView) -> Mask:
    return cv2.resize(mask.view(np.uint8), view.keyframe.camera.image_size, interpolation=cv2.INTER_NEAREST) > 0
