"""Checks that the images bear a depth out, and no other. A mesh or a row of breakers matches at each repeat."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth import DepthMap, RectifiedPair
from stereo.depth.rectification import turn_between
from stereo.formats.images import Image
from stereo.geometry.arrays import Floats
from stereo.measuring.samples import Samples, matched_pairs
from stereo.support.compiling import kernel

_MAX_SAMPLES, _STRIP_RADIUS_PX = 48, 5
# Shifts this small belong to the match's own peak.
_PEAK_RADIUS_PX = 3
# How far a rival plane may lie off a parallel one. With fewer samples than these, any plane could be fitted.
_SLACK_PX, _MIN_TO_FIT = 6, 16
# A match needs this mean correlation, and this lead over any rival.
_MIN_LIKENESS, _MIN_LEAD = 0.35, 0.1


def matches_once(depth: DepthMap, samples: Samples) -> bool:
    """Whether some camera sees the samples at their depth, and at no other."""
    return not matched_pairs(depth) or any(strips.stand_out() for strips in _strips(depth, samples))


def matches_better(depth: DepthMap, samples: Samples, lifted_px: float) -> bool:
    """Whether some camera sees the samples where they are better than on a surface `lifted_px` behind them."""
    if abs(lifted_px) <= _PEAK_RADIUS_PX or not matched_pairs(depth):
        return True
    share = -lifted_px / samples.disparity.mean()
    return any(strips.lead_over(share) > _MIN_LEAD for strips in _strips(depth, samples))


def _strips(depth: DepthMap, samples: Samples) -> Iterator["_Strips"]:
    samples, camera = samples.thinned(_MAX_SAMPLES), depth.camera
    rays = np.column_stack([samples.pixels, np.ones(len(samples))]) @ np.linalg.inv(camera.matrix).T
    points = rays * (camera.matrix[0, 0] * depth.baseline_m / samples.disparity[:, None])
    for pair in matched_pairs(depth):
        yield _Strips(pair, points @ turn_between(camera, pair.rectification.camera).T)


class _Strips:
    """How like each place of its line in the second image a short strip at each point is."""

    def __init__(self, pair: RectifiedPair, points: Floats) -> None:
        geometry = pair.rectification
        self._pixels = (points @ geometry.camera.matrix.T)[:, :2] / points[:, 2:]
        along, across = np.rint(self._pixels.T[:: -1 if geometry.axis else 1]).astype(np.intp)
        first, second = (_line_gradients(image, geometry.axis, across) for image in (pair.first, pair.second))
        parallax = geometry.focal_px * geometry.baseline_m / points[:, 2]
        self._likeness, self._parallax = _correlate(first, second, along), parallax.mean()
        self._places = along - geometry.side * (parallax + geometry.offset_px)
        self._per_shift = -geometry.side * parallax / self._parallax  # A shift moves them to a parallel plane.

    def lead_over(self, share: float) -> float:
        """Their likeness, less that with their parallax grown by a share."""
        shifts = np.add.outer([0, share * self._parallax], np.arange(-_PEAK_RADIUS_PX // 2, _PEAK_RADIUS_PX // 2 + 1))
        own, other = _mean(self._likeness, self._places, self._per_shift, shifts.ravel()).reshape(2, -1).max(axis=1)
        return float(own - other)

    def stand_out(self) -> bool:
        shifts = np.arange(-int(self._parallax), self._likeness.shape[1], dtype=float)
        scores, own = _mean(self._likeness, self._places, self._per_shift, shifts), np.abs(shifts) <= _PEAK_RADIUS_PX
        rival = scores[~own].max(initial=self._tilted_rival(shifts[np.abs(shifts) > 3 * _SLACK_PX]))
        return bool(scores[own].max() > max(_MIN_LIKENESS, rival + _MIN_LEAD))

    def _tilted_rival(self, shifts: Floats) -> float:
        """On a tilted mesh the period varies, so a rival needn't be parallel: find it loosely, then fit its plane."""
        if len(self._places) < _MIN_TO_FIT or not len(shifts):
            return 0.0
        slack = np.asarray(cv2.dilate(self._likeness, np.ones((1, 2 * _SLACK_PX + 1), np.uint8)), np.float32)
        shift = shifts[_mean(slack, self._places, self._per_shift, shifts).argmax()]
        near = np.rint(self._places + shift * self._per_shift).astype(int)[:, None] + np.arange(
            -_SLACK_PX, _SLACK_PX + 1
        )
        best = np.take_along_axis(self._likeness, near.clip(0, slack.shape[1] - 1), axis=1).argmax(axis=1)
        terms = np.column_stack([self._pixels, self._places, np.ones(len(best))])
        fitted = terms @ np.linalg.lstsq(terms, near[:, 0] + best)[0]
        return float(_mean(self._likeness, fitted, self._per_shift, np.zeros(1))[0])


def _line_gradients(image: Image, axis: int, lines: NDArray[np.intp]) -> NDArray[np.float32]:
    """The smoothed gradient along some rows of an image, or columns for axis 1. Green stands in for colour."""
    grey = image[..., 1] if image.ndim == 3 else image
    grey = grey.T if axis else grey
    summed = sum(grey[(lines + step).clip(0, len(grey) - 1)].astype(np.float32) for step in (-1, 0, 1))
    return np.asarray(cv2.filter2D(np.ascontiguousarray(summed), -1, np.array([[-1, -2, 0, 2, 1]], np.float32)))


@kernel
def _correlate(first: NDArray[np.float32], second: NDArray[np.float32], here: NDArray[np.intp]) -> NDArray[np.float32]:
    """Give the normalised correlation of one strip of each row of `first` with every place in that row of `second`."""
    places = max(first.shape[1] - 2 * _STRIP_RADIUS_PX, 0)
    likeness, energies = np.zeros(first.shape, np.float32), np.empty(places, np.float32)
    for row in range(len(first)):
        start = here[row] - _STRIP_RADIUS_PX
        if not 0 <= start < places:
            continue
        sums, energies[:], own_energy = likeness[row, _STRIP_RADIUS_PX:], 1, np.float32(1)
        for step in range(2 * _STRIP_RADIUS_PX + 1):
            own, line = first[row, start + step], second[row, step : step + places]
            own_energy += own * own
            for place in range(places):
                sums[place] += own * line[place]
                energies[place] += line[place] * line[place]
        for place in range(places):
            sums[place] /= np.sqrt(own_energy * energies[place])
    return likeness


@kernel
def _mean(likeness: NDArray[np.float32], places: Floats, per_shift: Floats, shifts: Floats) -> Floats:
    """Average the rows, each at its own place, for each shift. A shift that leaves most of them out scores 0."""
    scores, counts = np.zeros(len(shifts)), np.zeros(len(shifts))
    for row in range(len(likeness)):
        for index in range(len(shifts)):
            there = places[row] + shifts[index] * per_shift[row]
            if 0 <= there < likeness.shape[1] - 1:
                scores[index] += max(likeness[row, int(there)], likeness[row, int(there) + 1])
                counts[index] += 1
    return np.where(counts > len(likeness) / 2, scores / counts, 0.0)
