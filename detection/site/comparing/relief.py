"""How a view's shape departs from its baseline's, in pixels of parallax."""

import cv2
import numpy as np

from detection.site.comparing.light import broad
from detection.site.comparing.look import Look
from detection.site.comparing.maps import Map, Mask, halved, smooth, spread, square, wholly, widened
from detection.site.comparing.overlay import Overlay

_LEAST_SLOPE, _LEAST_ROUNDNESS = 0.008, 0.08  # of brightness, in its weakest direction
_CRISP_SLOPE = 0.045
_CLEARLY_WORSE = 1.7  # times the squared error
_DOUBT = 0.3  # of the baseline's relief nearby
_FATTENING_PX = 9
# A false match errs by more than this, but only over a small patch.
_GROSS_PX, _GROSS_PATCH_PX = 2.0, 15


class Relief:
    """The cues of shape, at half the keyframe's size.

    Attributes:
        nearer_px: Its sign tells a bulge from a hollow.
        even: Where the surface is evenly textured, so that its depth is precise.
    """

    def __init__(self, overlay: Overlay, shared: Mask, look: Look) -> None:
        known = wholly((overlay.view.parallax_px > 0) & overlay.warp(overlay.reference.parallax_px > 0)) & shared
        (textured, crisp), (was_textured, was_crisp) = (_texture(each) for each in (look.now, look.before))
        textured &= was_textured & known
        gap = halved(overlay.view.surface_px - overlay.reference_px)
        self._gap = (gap - broad(gap, textured, 1.0)) * known
        self._overlay = overlay
        self._then = smooth(halved(overlay.reference_px - overlay.flat_px), 1.5)
        self._measured = widened(textured, 2) & crisp & was_crisp
        self.even = (cv2.blur(textured.astype(np.float32), (7, 7)) > 0.5) & known & ~widened(look.edges, 2)
        self.nearer_px = smooth(self._gap, 1.5)

    def dents(self) -> Map:
        """Slight hollows and bulges in an even surface."""
        gap = np.abs(smooth(cv2.medianBlur(self._gap * self.even, 3), 2))
        # A baseline that is coarser here, or saw it at a slant, measured it less well.
        return gap * np.minimum(halved(self._overlay.resolution), 1) - _DOUBT * spread(self._then, 7)

    def parts(self) -> Map:
        """Anything that is nearer or farther than all that the baseline has around it."""
        gap = self._gap * (self._measured & self._confirmed())
        gross = (np.abs(gap) > _GROSS_PX).view(np.uint8)
        gap[gross > cv2.morphologyEx(gross, cv2.MORPH_OPEN, square(_GROSS_PATCH_PX))] = 0
        now, window = self._then + gap, square(_FATTENING_PX)
        beyond = now - np.clip(now, cv2.erode(self._then, window), cv2.dilate(self._then, window))
        return np.abs(smooth(cv2.medianBlur(beyond, 3), 2))

    def _confirmed(self) -> Mask:
        """Tell where each view's own two images fit its own depth better than they fit the other's.

        Where a matcher guessed, or took one like part for the next, they fit both.
        """
        overlay, view, reference = self._overlay, self._overlay.view, self._overlay.reference
        confirmed = np.ones(self._gap.shape, bool)
        here = np.dstack(list(np.indices(view.valid.shape, np.float32)[::-1]))
        for partner, first, pixels, depths in [
            (view.partner, view.grey, here, (view.surface_px, overlay.reference_px)),
            (
                reference.partner,
                overlay.warp(reference.grey),
                overlay.landing,
                (overlay.warp(reference.surface_px), overlay.expected_px),
            ),
        ]:
            if partner:
                own, other = (_variance(partner.at(pixels, each) - first) for each in depths)
                confirmed &= other > _CLEARLY_WORSE * own
        return confirmed


def _variance(values: Map) -> Map:
    mean, square_mean = (cv2.blur(halved(each), (3, 3)) for each in (values, values * values))
    return np.asarray(square_mean - mean * mean, np.float32)


def _texture(values: Map) -> tuple[Mask, Mask]:
    """Tell at half size where texture runs every way, since along an edge depth is a guess; and where it is crisp."""
    x, y = (cv2.Sobel(values, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    xx, xy, yy = (cv2.blur(halved(product), (3, 3)) for product in (x * x, x * y, y * y))
    weaker = (xx + yy) / 2 - cv2.magnitude((xx - yy) / 2, xy)
    return (weaker > _LEAST_SLOPE**2) & (weaker > _LEAST_ROUNDNESS * (xx + yy)), xx > _CRISP_SLOPE**2
