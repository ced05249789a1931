"""Placing depth edges by the colours that three or more cameras see.

Every pair spreads a near surface a little over the far one. A point just behind an edge is hidden from the cameras on
one side at most, so with more cameras its own colour can tell which surface it is on. The last pixel of an edge is a
blend in every view, so it then joins the side that it looks most like.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth.rectified import RectifiedPair
from stereo.formats.images import to_grey, to_rgb8
from stereo.geometry import Camera
from stereo.support.compiling import kernel

Floats32 = NDArray[np.float32]

_REACHES_PX = (1, 3, 8)
_EDGE_PX = 1.5
_MAX_COLOUR_DIFFERENCE = 8
_SUPPORT_RADIUS = 3
_SUPPORT_VARIANCE = 10.0
_NEARER_COST = 0.08
_SAME_SIDE_COSINE = 0.5
# A neighbour's vote falls by a factor of e for each so many levels of difference in colour.
_VOTE_LEVELS = 10.0
_VOTE_RADIUS, _VOTE_ROUNDS = 4, 2
# A neighbour that is itself on the edge may be on the wrong side of it.
_EDGE_VOTE = 0.5


def sharpen_edges(z_m: Floats32, pairs: Sequence[RectifiedPair]) -> Floats32:
    """Move a pixel to the nearest or farthest surface around it, if the cameras on one side see it better there."""
    view = pairs[0].rectification
    nearness = np.nan_to_num(np.reciprocal(z_m))
    known = nearness > 0
    witnesses = [_Witness(pair, pairs[0], nearness) for pair in pairs]
    directions = np.array([witness.direction for witness in witnesses])
    sides = np.unique(directions @ directions.T > _SAME_SIDE_COSINE, axis=0)
    colours, edge = to_rgb8(pairs[0].first), _EDGE_PX / (view.focal_px * view.baseline_m)
    support = cv2.ximgproc.createGuidedFilter(colours, _SUPPORT_RADIUS, _SUPPORT_VARIANCE)

    def cost(guess: Floats32) -> Floats32:
        differences = np.array([witness.difference(guess) for witness in witnesses])
        least = np.minimum.reduce([differences[side].mean(axis=0) for side in sides])
        return np.asarray(support.filter(least * known), np.float32)

    chosen, least_cost = nearness.copy(), cost(nearness)
    for reach in _REACHES_PX:
        for guess, handicap in zip(_extremes(nearness, reach), (0, _NEARER_COST), strict=True):
            guess_cost = cost(guess) + handicap
            better = (guess_cost < least_cost) & (np.abs(guess - nearness) > edge)
            np.copyto(chosen, guess, where=better)
            np.copyto(least_cost, guess_cost, where=better)
    chosen *= known
    for _ in range(_VOTE_ROUNDS):
        chosen = _join_like_side(chosen, *_extremes(chosen, 1), colours, edge)
    return np.divide(1, chosen, out=z_m.copy(), where=chosen != nearness)


def _extremes(nearness: Floats32, reach: int) -> tuple[Floats32, Floats32]:
    """Give the farthest and the nearest that is known around each pixel."""
    square = np.ones((2 * reach + 1,) * 2, np.uint8)
    farthest = cv2.erode(np.where(nearness > 0, nearness, nearness.max()), square)
    return np.asarray(farthest, np.float32), np.asarray(cv2.dilate(nearness, square), np.float32)


@kernel
def _join_like_side(
    nearness: Floats32, farthest: Floats32, nearest: Floats32, colours: NDArray[np.uint8], edge: float
) -> Floats32:
    """Put each pixel of an edge on the side where most of the neighbours of its own colour are."""
    height, width = nearness.shape
    joined, by_difference = nearness.copy(), np.exp(np.arange(3 * 256) / (-3 * _VOTE_LEVELS))
    for y in range(height):
        for x in range(width):
            if nearness[y, x] == 0 or nearest[y, x] - farthest[y, x] <= edge:
                continue
            middle, for_nearer = (nearest[y, x] + farthest[y, x]) / 2, 0.0
            for v in range(max(y - _VOTE_RADIUS, 0), min(y + _VOTE_RADIUS + 1, height)):
                for u in range(max(x - _VOTE_RADIUS, 0), min(x + _VOTE_RADIUS + 1, width)):
                    difference = 0
                    for channel in range(3):
                        one, other = colours[v, u, channel], colours[y, x, channel]
                        difference += max(one, other) - min(one, other)
                    vote = by_difference[int(difference)] * (nearness[v, u] > 0)
                    vote *= _EDGE_VOTE if nearest[v, u] - farthest[v, u] > edge else 1.0
                    for_nearer += vote if nearness[v, u] > middle else -vote
            if (for_nearer > 0) != (nearness[y, x] > middle):
                joined[y, x] = nearest[y, x] if for_nearer > 0 else farthest[y, x]
    return joined


class _Witness:
    """Another camera's image, to compare with the reference under guesses of inverse depth."""

    def __init__(self, pair: RectifiedPair, reference: RectifiedPair, nearness: Floats32) -> None:
        own: Camera = reference.rectification.camera
        other_from_own = pair.second_camera.camera_from_rig @ own.camera_from_rig.inverse()
        self.direction = (pair.second_camera.position_in_rig_m - own.position_in_rig_m) / pair.rectification.baseline_m
        homography = (pair.second_camera.matrix @ other_from_own.rotation @ np.linalg.inv(own.matrix)).astype(
            np.float32
        )
        x, y = (np.arange(side, dtype=np.float32) for side in own.image_size)
        self._at_infinity = [by_x * x + (by_y * y + origin)[:, None] for by_x, by_y, origin in homography]
        self._parallax = (pair.second_camera.matrix @ other_from_own.translation).astype(np.float32)
        images = reference.first, pair.second
        colours = [to_rgb8(image if images[0].ndim == images[1].ndim else to_grey(image)) for image in images]
        self._image = colours[1]

        # Cameras differ in exposure, so the reference takes on this one's. A mean would count what is hidden from it.
        theirs, ours, sampled = (each[::4, ::4] for each in (self._warp(nearness), colours[0], nearness))
        shared = (sampled > 0) & theirs.any(axis=-1)
        gains = np.median((theirs[shared] + 0.5) / (ours[shared] + 0.5), axis=0) if shared.any() else np.ones(3)
        self._reference = cv2.transform(colours[0], np.diag(gains))

    def _warp(self, nearness: Floats32) -> NDArray[np.uint8]:
        # The baseline lies in the other camera's image plane, so it leaves the third coordinate alone.
        x, y = ((self._at_infinity[axis] + self._parallax[axis] * nearness) / self._at_infinity[2] for axis in (0, 1))
        return np.asarray(cv2.remap(self._image, x, y, cv2.INTER_LINEAR), np.uint8)

    def difference(self, nearness: Floats32) -> Floats32:
        """From 0 to 1, how unlike the reference each pixel looks."""
        by_channel = cv2.absdiff(self._warp(nearness), self._reference).astype(np.float32)
        return np.minimum(cv2.transform(by_channel, np.full((1, 3), 1 / 3 / _MAX_COLOUR_DIFFERENCE)), np.float32(1))
