"""From raw frames to metric depth."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from stereo.depth.depth_map import DepthMap
from stereo.depth.matching.matcher import match_with_confidence
from stereo.depth.rectification import Rectification
from stereo.depth.rectified import RectifiedFrames, Rectifier
from stereo.formats.images import Image
from stereo.geometry import Camera, Rig


class DepthEstimator:
    def __init__(
        self,
        rig: Rig,
        range_m: tuple[float, float] | None = None,
        *,
        preset: str = "fast",
        cameras: Sequence[str] | None = None,
        threads: int | None = None,
    ) -> None:
        self.rig, self.range_m, self.preset, self.threads = rig, range_m, preset, threads
        self.rectify = Rectifier(rig, cameras)

    @property
    def rectification(self) -> Rectification:
        return self.rectify.rectifications[0]

    @property
    def camera(self) -> Camera:
        return self.rectification.camera

    def __call__(self, frames: Mapping[str, Image] | RectifiedFrames, boxes: ArrayLike | None = None) -> DepthMap:
        rectified = frames if isinstance(frames, RectifiedFrames) else self.rectify(frames)
        pair = rectified.to_match[0]
        geometry = pair.rectification
        scale = geometry.focal_px * geometry.baseline_m
        near_m, far_m = self.range_m or (None, None)
        near_m, far_m = near_m or scale / (min(geometry.camera.image_size) / 2), far_m or math.inf
        found = match_with_confidence(
            geometry.to_matcher(pair.first),
            geometry.to_matcher(pair.second),
            math.floor(scale / far_m + geometry.offset_px),
            math.ceil(scale / near_m + geometry.offset_px),
            self.preset,
            valid=tuple(geometry.to_matcher(geometry.valid(name).view(np.uint8)) for name in geometry.names),
            boxes=None if boxes is None else geometry.boxes_to_matcher(np.reshape(boxes, (-1, 4))),
            threads=self.threads,
        )
        parallax = geometry.from_matcher(found.disparity_px) - np.float32(geometry.offset_px)
        parallax[parallax <= 0] = np.nan
        return DepthMap(
            z_m=np.float32(scale) / parallax,
            image=rectified.image,
            camera=rectified.camera,
            baseline_m=geometry.baseline_m,
            confidence=geometry.from_matcher(found.confidence),
            pair=rectified.pair,
            range_m=(near_m, far_m),
            key=rectified.key,
        )
