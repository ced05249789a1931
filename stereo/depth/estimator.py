"""From raw frames to metric depth."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stereo.depth.checks import check_boxes
from stereo.depth.depth_map import DepthMap
from stereo.depth.fusion import PairDepth, fuse
from stereo.depth.halving import add_rough
from stereo.depth.matchers import Matcher, SemiGlobalMatcher
from stereo.depth.matching.matcher import MAX_LEVELS, Matches, keep_boxes
from stereo.depth.matching.tiles import rows_reached
from stereo.depth.multiview_edges import sharpen_edges
from stereo.depth.rectification import Rectification, transfer_boxes
from stereo.depth.rectified import RectifiedFrames, RectifiedPair, Rectifier
from stereo.depth.reliability import SEMI_GLOBAL
from stereo.formats.images import Image
from stereo.geometry import Camera, Rig
from stereo.geometry.arrays import Floats
from stereo.support.compiling import kernel
from stereo.support.errors import InputError

# Less parallax than this can't be told from none.
_LEAST_PARALLAX_PX = 0.25
# Of the pixels that are moved across a depth edge, 45 to 90% end within a pixel of the truth.
_MOVED_CONFIDENCE = 0.6


class DepthEstimator:
    """Turns a rig's frame sets into depth maps. It can be called from several threads at once.

    Args:
        range_m: The nearest and the farthest distance to search. Without the nearest, each frame is surveyed for it.
        preset: "fast" or "accurate".
        cameras: The reference camera, then those to match against it. By default all, in the rig's order.
        threads: For matching one frame set; by default, up to four.
        matcher: Takes the place of the built-in matcher, and of its `preset` and `threads`.

    Attributes:
        rectify: Rectifies a frame set, for a caller that needs the image before the depth.
    """

    def __init__(
        self,
        rig: Rig,
        range_m: tuple[float | None, float | None] | None = None,
        *,
        preset: str = "fast",
        cameras: Sequence[str] | None = None,
        threads: int | None = None,
        matcher: Matcher | None = None,
    ) -> None:
        near_m, far_m = range_m or (None, None)
        self._near_m, self._far_m = near_m, math.inf if far_m is None else far_m
        if not (self._far_m > 0 if near_m is None else 0 < near_m < self._far_m):
            raise InputError(
                f"The range must run from a nearer to a farther distance above 0, not {near_m} to {far_m} m."
            )
        self.matcher = SemiGlobalMatcher(preset, threads) if matcher is None else matcher
        self.rig, self.range_m, self.preset, self.threads = rig, range_m, preset, threads
        self.rectify = Rectifier(rig, cameras)
        for rectification in self.rectify.rectifications:
            self._disparities(rectification)

    @property
    def rectification(self) -> Rectification:
        """That of the first two cameras, for frames as they were calibrated."""
        return self.rectify.rectifications[0]

    @property
    def camera(self) -> Camera:
        """The rectified reference camera, in whose view depth is given."""
        return self.rectification.camera

    def __call__(
        self, frames: Mapping[str, Image] | RectifiedFrames, boxes: ArrayLike | None = None, *, rough: ArrayLike = ()
    ) -> DepthMap:
        """Measure depth, everywhere or only in (N, 4) boxes in the edge coordinates of the rectified image.

        Args:
            rough: More boxes, around those, where matching at half size will do.
        """
        rectified = frames if isinstance(frames, RectifiedFrames) else self.rectify(frames)
        regions = None if boxes is None else check_boxes(boxes)
        around = check_boxes(rough)
        depths = [self._measure(pair, regions, around, rectified.camera) for pair in rectified.to_match]
        z_m, confidence = depths[0].z_m, depths[0].confidence
        reliability = SEMI_GLOBAL if isinstance(self.matcher, SemiGlobalMatcher) and not len(around) else None
        if len(depths) > 1:
            fused_m, confidence = fuse(depths, reliability)
            z_m = sharpen_edges(fused_m, rectified.to_match)
            confidence[np.abs(z_m - fused_m) > 0] = _MOVED_CONFIDENCE
            if regions is not None:
                keep_boxes(np.vstack([regions, around]), z_m, confidence)
        return DepthMap(
            z_m=z_m,
            image=rectified.image,
            camera=rectified.camera,
            baseline_m=rectified.pair.rectification.baseline_m,
            confidence=confidence,
            reliability=reliability,
            pair=rectified.pair,
            matched=rectified.to_match,
            range_m=(min(each.range_m[0] for each in depths), max(each.range_m[1] for each in depths)),
            boxes=None if regions is None else np.vstack([regions, around]),
            key=rectified.key,
        )

    def _disparities(self, geometry: Rectification) -> tuple[int, int | None]:
        scale, width = geometry.focal_px * geometry.baseline_m, geometry.camera.image_size[geometry.axis]
        least = math.floor(scale / self._far_m + geometry.offset_px)
        if least >= width and geometry is self.rectification:
            raise InputError(
                f"Within {self._far_m:g} m, {' and '.join(map(repr, geometry.names))} see nothing in common: they are "
                f"{geometry.baseline_m:.3g} m apart. Check the units of the range and of the rig."
            )
        if self._near_m is None:
            return least, None
        greatest = math.ceil(scale / self._near_m + geometry.offset_px)
        if min(greatest, width) - least >= MAX_LEVELS:
            nearest_m = scale / (least + MAX_LEVELS - 2 - geometry.offset_px)
            raise InputError(f"This range needs over {MAX_LEVELS} disparities. Start it at {nearest_m:.3g} m or more.")
        return least, greatest

    def _measure(self, pair: RectifiedPair, boxes: Floats | None, rough: Floats, reference: Camera) -> PairDepth:
        geometry = pair.rectification

        def for_matcher(xyxy: Floats) -> Floats:
            return geometry.boxes_to_matcher(
                xyxy if geometry.camera is reference else transfer_boxes(xyxy, reference, geometry.camera)
            )

        images, valid = (geometry.to_matcher(pair.first), geometry.to_matcher(pair.second)), geometry.matcher_masks
        boxes, rough = (None, rough) if boxes is None else (for_matcher(boxes), for_matcher(rough))
        found = self.matcher(*images, *self._disparities(geometry), valid=valid, boxes=boxes)
        disparity, confidence = (
            np.require(each, np.float32, ["C", "W"]) for each in (found.disparity_px, found.confidence)
        )
        if not disparity.shape == confidence.shape == (shape := geometry.matcher_masks[0].shape):
            raise InputError(f"The matcher gave arrays of {disparity.shape} and {confidence.shape}, not of {shape}.")
        if boxes is not None and len(rough):
            add_rough(self.matcher, images, valid, Matches(disparity, confidence, found.searched), boxes, rough)
        scale = geometry.focal_px * geometry.baseline_m
        far_m, near_m = (scale / max(bound - geometry.offset_px, _LEAST_PARALLAX_PX) for bound in found.searched)
        range_m = max(near_m, self._near_m or 0.0), min(far_m, self._far_m)
        # Memory that is never touched costs nothing, and outside the boxes there is no match.
        rows = np.s_[:] if boxes is None else rows_reached(np.vstack([boxes, rough]), shape)
        _to_metres(
            disparity[rows].ravel(),
            confidence[rows].ravel(),
            *np.array([scale, geometry.offset_px, *range_m], np.float32),
        )
        return PairDepth(geometry.from_matcher(disparity), geometry.from_matcher(confidence), geometry, range_m)


@kernel
def _to_metres(
    values: NDArray[np.float32],
    confidence: NDArray[np.float32],
    scale: float,
    offset_px: float,
    near_m: float,
    far_m: float,
) -> None:
    """Turn disparities into depths, in place."""
    for index in range(len(values)):
        z_m = scale / (values[index] - offset_px)
        inside = (z_m >= near_m) & (z_m <= far_m)
        values[index] = z_m if inside else np.float32(np.nan)
        confidence[index] *= inside
