"""A photo reduced to small maps of its light and its detail."""

from dataclasses import dataclass
from functools import cache, cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.visibility.lines import Edges, Grey, Plane, noise_of
from stereo.formats.images import Image, to_grey, to_uint8

WORKING_SIDE_PX = 1280
THUMBNAIL_SIDE_PX = 160
BLACK = 64
"""Up to this level a thing looks black."""
_LEAST_SIDE_PX = 48
# More detail than this is structure, and not shading. A view with less than this weight of things is a bare surface.
_STRUCTURE_LEVELS, _LEAST_THINGS = 6, 0.015

# Windows, in the thumbnail's pixels. A dark patch narrower than the first is a black thing, and not a shadow.
_LIGHT_WINDOW, _BLACK_WINDOW = 25, 41
# The range of levels, as a share of the light, at the edge of a thing and at a faint mark.
_THING_CONTRAST, _MARK_CONTRAST = 0.3, 0.1
# An edge weighs by how many others share this window: equipment is busier than the outline of a backdrop.
_CROWD_WINDOW, _NEAR_WINDOW = 17, 7
# What bare surface weighs, so that a view without edges is judged by area.
_BARE_WEIGHT = 0.003
_DARKEST_SHARE, _GRAIN_SHARE = 0.005, 0.25
# Grass and asphalt have no smooth part to measure noise in. This much of their grain reads as one level of noise.
_GRAIN_PER_NOISE = 5
# The range of nine samples of noise seldom passes this many standard deviations.
_NOISE_RANGE_SIGMAS = 4


@dataclass(frozen=True, eq=False, kw_only=True)
class Survey:
    """Every map has the thumbnail's size, and is in levels of 255.

    Attributes:
        light: The level of the bright things around each place.
        black: The level of the darkest thing in a wider neighbourhood.
        detail: The range of levels right around each place, less what noise explains.
        grain: The detail that three quarters of the view reach.
        darkest: The level of the darkest things in view.
        noise: Its standard deviation at the working size.
        edges: Along the rows, and along the columns.
    """

    thumbnail: Grey
    light: Grey
    black: Grey
    detail: Grey
    grain: float
    darkest: float
    noise: float
    edges: tuple[Edges, Edges]

    @classmethod
    def of(cls, image: Image, bit_depth: int | None) -> "Survey":
        working = _halved_to(to_uint8(to_grey(image), bit_depth), WORKING_SIDE_PX)
        scale = THUMBNAIL_SIDE_PX / max(working.shape)
        height, width = (max(1, round(side * scale)) for side in working.shape)
        doubled = cv2.resize(_halved_to(working, 3 * THUMBNAIL_SIDE_PX), (2 * width, 2 * height))
        thumbnail = np.asarray(cv2.resize(doubled, (width, height), interpolation=cv2.INTER_AREA), np.uint8)
        noise = noise_of(working)
        brightest = cv2.dilate(thumbnail, square(3))
        detail = cv2.subtract(brightest, cv2.erode(thumbnail, square(3)))
        detail = np.asarray(cv2.subtract(detail, np.array([_NOISE_RANGE_SIGMAS * noise * min(scale, 1)])), np.uint8)
        grain = level_at(detail, _GRAIN_SHARE)
        # Thin black lines are gone from the thumbnail.
        darkest = np.asarray(cv2.erode(doubled, square(2))[1::2, 1::2], np.uint8, order="C")
        return cls(
            thumbnail=thumbnail,
            light=np.asarray(cv2.morphologyEx(brightest, cv2.MORPH_CLOSE, square(_LIGHT_WINDOW)), np.uint8),
            black=np.asarray(cv2.morphologyEx(darkest, cv2.MORPH_OPEN, square(_BLACK_WINDOW)), np.uint8),
            detail=detail,
            grain=grain,
            darkest=level_at(darkest, _DARKEST_SHARE),
            noise=max(0.0, noise - grain / _GRAIN_PER_NOISE),
            edges=(Edges.along_rows(working), Edges.along_columns(working)),
        )

    @cached_property
    def detailed(self) -> NDArray[np.bool_]:
        return self.detail > _STRUCTURE_LEVELS

    @property
    def is_bare(self) -> bool:
        return bool(self.things.mean() < _LEAST_THINGS)

    @cached_property
    def things(self) -> Plane:
        """What each place weighs as part of the subject, by its strong edges."""
        return self._weights(_THING_CONTRAST)

    @cached_property
    def marks(self) -> Plane:
        """The same by faint edges too, which is all that the halo of a glare leaves of things."""
        return self._weights(_MARK_CONTRAST)

    @cached_property
    def occupied(self) -> Plane:
        """All the places near a mark weigh alike, for flaws that thin out the edges which they are weighed by."""
        return _as_weights(cv2.dilate(self._edges(_MARK_CONTRAST), square(_NEAR_WINDOW)))

    def _edges(self, contrast: float) -> Grey:
        """255 or 0. One level of detail may be rounding."""
        least = cv2.convertScaleAbs(self.light, alpha=contrast)
        return ((self.detail > least) & (self.detail > 1)).view(np.uint8) * np.uint8(255)

    def _weights(self, contrast: float) -> Plane:
        edges = self._edges(contrast)
        return _as_weights(cv2.bitwise_and(cv2.blur(edges, (_CROWD_WINDOW, _CROWD_WINDOW)), edges))


def _as_weights(levels: cv2.typing.MatLike) -> Plane:
    return np.asarray(levels * np.float32(1 / 255) + np.float32(_BARE_WEIGHT), np.float32)


def histogram(levels: Grey) -> Plane:
    return np.asarray(cv2.calcHist([levels], [0], None, [256], [0, 256]), np.float32).ravel() / np.float32(levels.size)


def level_at(levels: Grey, share: float) -> float:
    """The level that this share of a map lies at or under."""
    return float(histogram(levels).cumsum().searchsorted(share))


@cache
def square(side: int) -> NDArray[np.uint8]:
    return np.ones((side, side), np.uint8)


def resized(plane: NDArray[np.generic], shape: tuple[int, ...]) -> Plane:
    shrunk = cv2.resize(np.asarray(plane, np.float32), shape[::-1], interpolation=cv2.INTER_AREA)
    return np.asarray(shrunk, np.float32)


def _halved_to(grey: Grey, side_px: int) -> Grey:
    """Halving is the one way of shrinking by areas that OpenCV does quickly."""
    while max(grey.shape) > side_px:
        height, width = (max(1, side // 2) for side in grey.shape)
        even = grey[: 2 * height, : 2 * width]
        grey = np.asarray(cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA), np.uint8)
    if min(grey.shape) < _LEAST_SIDE_PX:
        height, width = (max(side, _LEAST_SIDE_PX) for side in grey.shape)
        grey = np.asarray(cv2.resize(grey, (width, height), interpolation=cv2.INTER_NEAREST), np.uint8)
    return grey
