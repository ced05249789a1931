"""Joining the depths that several pairs give for one reference camera."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth.rectification import Rectification, turn_between
from stereo.depth.reliability import Reliability
from stereo.support.compiling import kernel

Floats32 = NDArray[np.float32]

_AGREEING_PX = 1.0
_LEAST_VOTE = 0.1
_FARTHER_ADVANTAGE = 6.0


class PairDepth(NamedTuple):
    """Depth in a pair's own rectified view of the reference camera."""

    z_m: Floats32
    confidence: Floats32
    rectification: Rectification
    range_m: tuple[float, float]


def fuse(depths: Sequence[PairDepth], reliability: Reliability | None) -> tuple[Floats32, Floats32]:
    """Give depth and confidence in the first pair's view: at each pixel, the mean of the pairs that agree best.

    The pairs share an image and so err together. Agreement makes a depth no surer than the surest of them.
    """
    view = depths[0].rectification
    nearness, confidence = np.stack([_in_view(depth, view) for depth in depths], axis=-1).reshape(2, -1, len(depths))
    px_per_nearness = np.array(
        [each.rectification.focal_px * each.rectification.baseline_m for each in depths], np.float32
    )
    for pair, factor in enumerate(px_per_nearness[0] / px_per_nearness):
        if reliability and factor > 1:
            confidence[:, pair] = reliability.magnified(confidence[:, pair], factor)
    z_m, fused_confidence = np.empty((2, *depths[0].z_m.shape), np.float32)
    _agree(nearness, confidence, px_per_nearness, z_m.ravel(), fused_confidence.ravel())
    unseen = ~view.valid(view.names[0])
    z_m[unseen], fused_confidence[unseen] = np.nan, 0
    return z_m, fused_confidence


def _in_view(depth: PairDepth, view: Rectification) -> Floats32:
    """Give inverse depth and confidence in another rectified view of the same camera."""
    source, target = depth.rectification.camera, view.camera
    source_from_target = source.matrix @ turn_between(target, source) @ np.linalg.inv(target.matrix)
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    z_m, confidence = (
        cv2.warpPerspective(layer, source_from_target, target.image_size, flags=flags, borderValue=blank)
        for layer, blank in ((depth.z_m, np.nan), (depth.confidence, 0))
    )
    by_x, by_y, at_origin = source_from_target[2].astype(np.float32)
    x, y = (np.arange(side, dtype=np.float32) for side in target.image_size)
    return np.stack([(by_x * x + (by_y * y + at_origin)[:, None]) / z_m, confidence])


@kernel
def _agree(
    nearness: Floats32, confidence: Floats32, px_per_nearness: Floats32, z_m: Floats32, fused_confidence: Floats32
) -> None:
    pairs = len(px_per_nearness)
    for pixel in range(len(z_m)):
        best_votes, best_nearness, best_sure = 0.0, np.nan, 0.0
        for pair in range(pairs):
            if not nearness[pixel, pair] > 0:
                continue
            votes, total, weights, sure = 0.0, 0.0, 0.0, 0.0
            for other in range(pairs):
                apart_px = abs(nearness[pixel, other] - nearness[pixel, pair]) * min(
                    px_per_nearness[pair], px_per_nearness[other]
                )
                if apart_px <= _AGREEING_PX:
                    vote = confidence[pixel, other] + _LEAST_VOTE
                    # A longer baseline measures more finely.
                    weight = vote * px_per_nearness[other] ** 2
                    votes, total, weights = votes + vote, total + weight * nearness[pixel, other], weights + weight
                    sure = max(sure, confidence[pixel, other])
            # A matcher's usual fault is to spread a near surface over the far one beside it.
            advantage = _FARTHER_ADVANTAGE if total / weights < best_nearness else 1 / _FARTHER_ADVANTAGE
            if votes * advantage > best_votes:
                best_votes, best_nearness, best_sure = votes, total / weights, sure
        z_m[pixel], fused_confidence[pixel] = 1 / best_nearness, best_sure
