"""One view laid over another, with room for what their depth leaves open."""

from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.site.comparing.maps import Map, Mask, halved, narrowed, square, stretched
from stereo.geometry import Pose
from stereo.geometry.arrays import Floats
from stereo.mapping import Keyframe
from stereo.mapping.bends import Bend
from stereo.mapping.surface import plane_map
from stereo.support.compiling import kernel

# A matcher carries a part's depth this far onto blank paint, so a pixel may lie at any depth found this near it.
_FATTENING_PX = 16
_MOST_STEPS = 16
_MARGIN_PX = 4
# A baseline with under this share of the view's resolution, in any direction, can't vouch for it.
LEAST_RESOLUTION = 0.4
_BEND_GRID = 24


class Overlay:
    """Where each pixel of a view lies in a reference view.

    Attributes:
        landing: (height, width, 2) pixels of the reference, by the view's own depth.
        expected_px: The parallax that the reference should have there.
    """

    def __init__(
        self, view: Keyframe, reference: Keyframe, reference_from_view: Pose, bend: Bend, vouches: Mask | None = None
    ) -> None:
        self.view, self.reference, self._vouches = view, reference, vouches
        self._matrix = view.transfer_to(reference, reference_from_view)
        shape = view.valid.shape
        spots = [(np.arange(_BEND_GRID) + 0.5) * side / _BEND_GRID - 0.5 for side in view.camera.image_size]
        shifts = bend.at(np.stack(np.meshgrid(*spots), axis=-1), view.camera.image_size)
        self._shifts = stretched(shifts.astype(np.float32), shape)
        self.landing, self.expected_px = self._land(view.surface_px)

    def _land(self, parallax_px: Map) -> tuple[Map, Map]:
        return _land(parallax_px, self._shifts, self._matrix)

    def warp(self, values: NDArray) -> NDArray:
        """Move an array of the reference into the view. Beyond the reference's frame, a mask is false."""
        if values.dtype == bool:
            return cv2.remap(values.view(np.uint8), self.landing, None, cv2.INTER_NEAREST).view(bool)
        return cv2.remap(values, self.landing, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    @cached_property
    def vouched(self) -> Mask:
        """Where the reference shows the scene, and is allowed to say what it should look like."""
        return self.warp(self.reference.valid if self._vouches is None else self.reference.valid & self._vouches)

    @cached_property
    def flat_px(self) -> Map:
        """The parallax of the view's main plane."""
        return plane_map(self.view.plane, self.view.valid.shape)

    @cached_property
    def resolution(self) -> Map:
        """The reference's pixels for one of the view's, in the direction where they are fewest."""
        step = 16
        x, y = np.moveaxis(self._land(self.flat_px)[0][::step, ::step], -1, 0) / step
        (b, a), (d, c) = np.gradient(x), np.gradient(y)
        return stretched((np.hypot(a + d, b - c) - np.hypot(a - d, b + c)) / 2, self.view.valid.shape)

    @cached_property
    def shared(self) -> Mask:
        """Where both show the scene, whatever its exact depth, and the reference shows it finely enough."""
        inner, shared = (narrowed(each.valid, _MARGIN_PX) for each in (self.reference, self.view))
        for end in self.segments:
            shared &= cv2.remap(inner.view(np.uint8), end, None, cv2.INTER_NEAREST).view(bool)
        return shared & (self.resolution > LEAST_RESOLUTION)

    @cached_property
    def reference_px(self) -> Map:
        """The parallax that the view would have if its shape were the reference's."""
        scale = self.view.surface_px / np.maximum(self.expected_px, np.float32(1e-3))
        gap_px = (self.warp(self.reference.surface_px) - self.expected_px) * scale
        return self.view.surface_px + gap_px * self.warp(self.reference.valid)

    @cached_property
    def segments(self) -> tuple[Map, Map]:
        """Where each pixel would land at the farthest and at the nearest depth around it."""
        own, other = (
            cv2.medianBlur(halved(each - self.flat_px), 5) for each in (self.view.surface_px, self.reference_px)
        )
        window, shape = square(_FATTENING_PX + 1), self.flat_px.shape
        far = self.flat_px + stretched(cv2.erode(np.minimum(own, other), window), shape)
        near = self.flat_px + stretched(cv2.dilate(np.maximum(own, other), window), shape)
        return self._land(far)[0], self._land(near)[0]

    @cached_property
    def slack_px(self) -> Map:
        """At half size, the length of each pixel's segment: a strip so wide may have been hidden from the reference."""
        starts, stops = self._halved_segments
        return np.asarray(cv2.magnitude(*cv2.split(stops - starts)), np.float32)

    def bounds(self, values: Map) -> tuple[Map, Map]:
        """Give the least and the greatest of the reference's values that each pixel may show.

        The values may be of the reference's size or of half of it, and the result is the same in the view.
        """
        starts, stops = self.segments if values.shape == self.reference.valid.shape else self._halved_segments
        return _bounds(cv2.erode(values, square(3)), cv2.dilate(values, square(3)), starts, stops)

    @cached_property
    def _halved_segments(self) -> tuple[Map, Map]:
        scale = np.array(halved(self.reference.surface_px).shape[::-1], np.float32) / self.reference.camera.image_size
        shrinking = np.column_stack([np.diag(scale), scale / 2 - 0.5])
        starts, stops = (np.asarray(cv2.transform(halved(end), shrinking), np.float32) for end in self.segments)
        return starts, stops


@kernel
def _land(parallax_px: Map, shifts: Map, matrix: Floats) -> tuple[Map, Map]:
    landing, expected = np.empty((*parallax_px.shape, 2), np.float32), np.empty(parallax_px.shape, np.float32)
    m = matrix.astype(np.float32)
    a, b, c, d = m[0], m[1], m[2], m[3]
    for row in range(parallax_px.shape[0]):
        for column in range(parallax_px.shape[1]):
            x, y = np.float32(column) - shifts[row, column, 0], np.float32(row) - shifts[row, column, 1]
            p = parallax_px[row, column] - shifts[row, column, 2]
            # What lies behind the reference lands far outside its frame.
            scale = np.float32(1) / max(d[0] * x + d[1] * y + d[2] * p + d[3], np.float32(1e-9))
            landing[row, column, 0] = (a[0] * x + a[1] * y + a[2] * p + a[3]) * scale
            landing[row, column, 1] = (b[0] * x + b[1] * y + b[2] * p + b[3]) * scale
            expected[row, column] = (c[0] * x + c[1] * y + c[2] * p + c[3]) * scale
    return landing, expected


@kernel
def _bounds(lows: Map, highs: Map, starts: Map, stops: Map) -> tuple[Map, Map]:
    least, greatest = np.empty(starts.shape[:2], np.float32), np.empty(starts.shape[:2], np.float32)
    right, bottom, zero, half = (
        np.float32(lows.shape[1] - 1),
        np.float32(lows.shape[0] - 1),
        np.float32(0),
        np.float32(0.5),
    )
    for row in range(starts.shape[0]):
        for column in range(starts.shape[1]):
            x, y = min(max(starts[row, column, 0], zero), right), min(max(starts[row, column, 1], zero), bottom)
            across = min(max(stops[row, column, 0], zero), right) - x
            down = min(max(stops[row, column, 1], zero), bottom) - y
            # Each sample stands for three pixels a side.
            steps = min(int(max(abs(across), abs(down)) * half) + 1, _MOST_STEPS)
            across, down = across / np.float32(steps), down / np.float32(steps)
            x, y = x + half * across + half, y + half * down + half
            low, high = np.float32(np.inf), np.float32(-np.inf)
            for _ in range(steps):
                low, high = min(low, lows[np.uintp(y), np.uintp(x)]), max(high, highs[np.uintp(y), np.uintp(x)])
                x, y = x + across, y + down
            least[row, column], greatest[row, column] = low, high
    return least, greatest
