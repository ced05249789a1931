"""Placing depth edges by the colours that three or more cameras see.

Every pair spreads a near surface a little over the far one. A point just behind an edge is hidden from the cameras on
one side at most, so with more cameras its own colour can tell which surface it is on.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth.rectified import RectifiedPair
from stereo.formats.images import to_grey, to_rgb8
from stereo.geometry import Camera

Floats32 = NDArray[np.float32]

_REACHES_PX = (3, 8)
_EDGE_PX = 1.5
_MAX_COLOUR_DIFFERENCE = 8
_SUPPORT_RADIUS = 3
_SUPPORT_VARIANCE = 10.0
_NEARER_COST = 0.08
_SAME_SIDE_COSINE = 0.5


def sharpen_edges(z_m: Floats32, pairs: Sequence[RectifiedPair]) -> Floats32:
    """Move a pixel to the nearest or farthest surface around it, if the cameras on one side see it better there."""
    view = pairs[0].rectification
    nearness = np.nan_to_num(np.reciprocal(z_m))
    known = nearness > 0
    witnesses = [_Witness(pair, pairs[0], nearness) for pair in pairs]
    directions = np.array([witness.direction for witness in witnesses])
    sides = np.unique(directions @ directions.T > _SAME_SIDE_COSINE, axis=0)
    support = cv2.ximgproc.createGuidedFilter(to_rgb8(pairs[0].first), _SUPPORT_RADIUS, _SUPPORT_VARIANCE)

    def cost(guess: Floats32) -> Floats32:
        differences = np.array([witness.difference(guess) for witness in witnesses])
        least = np.minimum.reduce([differences[side].mean(axis=0) for side in sides])
        return np.asarray(support.filter(least * known), np.float32)

    chosen, least_cost = nearness.copy(), cost(nearness)
    for reach in _REACHES_PX:
        square = np.ones((2 * reach + 1,) * 2, np.uint8)
        farthest = cv2.erode(np.where(known, nearness, nearness.max()), square)
        guesses = np.asarray([farthest, cv2.dilate(nearness, square)], np.float32)
        for guess, handicap in zip(guesses, (0, _NEARER_COST), strict=True):
            guess_cost = cost(guess) + handicap
            better = (guess_cost < least_cost) & (np.abs(guess - nearness) * view.focal_px * view.baseline_m > _EDGE_PX)
            np.copyto(chosen, guess, where=better)
            np.copyto(least_cost, guess_cost, where=better)
    return np.divide(1, chosen, out=z_m.copy(), where=known & (chosen != nearness))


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

        # Cameras differ in exposure, so the reference takes on this one's.
        warped = self._warp(nearness)
        shared = ((nearness > 0) & warped.any(axis=-1)).view(np.uint8)
        theirs, ours = (np.add(cv2.mean(image, shared)[:3], 0.01) for image in (warped, colours[0]))
        self._reference = cv2.transform(colours[0], np.diag(theirs / ours))

    def _warp(self, nearness: Floats32) -> NDArray[np.uint8]:
        # The baseline lies in the other camera's image plane, so it leaves the third coordinate alone.
        x, y = ((self._at_infinity[axis] + self._parallax[axis] * nearness) / self._at_infinity[2] for axis in (0, 1))
        return np.asarray(cv2.remap(self._image, x, y, cv2.INTER_LINEAR), np.uint8)

    def difference(self, nearness: Floats32) -> Floats32:
        """From 0 to 1, how unlike the reference each pixel looks."""
        by_channel = cv2.absdiff(self._warp(nearness), self._reference).astype(np.float32)
        return np.minimum(cv2.transform(by_channel, np.full((1, 3), 1 / 3 / _MAX_COLOUR_DIFFERENCE)), np.float32(1))
