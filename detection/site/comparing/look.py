"""How a view's look exceeds what its baseline allows under another light."""

import cv2
import numpy as np

from detection.site.comparing.light import basins, brightness, broad, hues
from detection.site.comparing.maps import Map, Mask, halved, smooth, spread, square, wholly, widened
from detection.site.comparing.overlay import Overlay

# Brightness is in natural logarithms. Pixels are those of the map that each cue works on.
_LINE_PX = 5
_CONTRAST_GAIN, _CONTRAST_LOSS = 1.6, 4.0  # What focus and glare may do to fine contrast.
_STEP_GAIN = 6.0  # How much darker than its edge the side of a step may become.
_SATURATION_CHANGE = 0.5  # The share of a colour that glare or shade may add or take.

_LEAST_EDGE, _EDGE_OVER_USUAL = 0.15, 2.5  # An edge stands out from the scene's own texture.
_OUTLINE_EDGE, _OUTLINE_PX, _SHADE_PX = 0.5, 14, 4  # A part's outline is strong and long, and shade lies near it.
_ROUGH = 0.3  # Where edges are usually stronger than this, the shade of a stone mustn't drain a mark.
_DEEPEST_SHADOW = 0.75  # What reaches in from outside the view counts only beyond this.
_UNEVEN_SHADE = 0.2  # A shadow's depth varies along it by this share.

_PIT_M, _IN_A_PIT = 0.01, 0.2  # In sunlight a pit this deep is black, so a departure in it counts little.
_CABLE_PX = 21  # Anything narrower, with the depth that a matcher spreads around it, is no pit's rim.


class Look:
    """The cues of look. All but `lines` are at half the keyframe's size, as is `shared`."""

    def __init__(self, overlay: Overlay, shared: Mask) -> None:
        self.overlay, self.shared = overlay, shared
        self.now, self.then = brightness(overlay.view.image), brightness(overlay.reference.image)
        self.before = overlay.warp(self.then)
        self.small, self.small_then = halved(self.now), halved(self.then)
        self.ratio = self.small - halved(self.before)
        self.low, self.high = overlay.bounds(self.small_then)
        span = self.high - self.low
        usual = _EDGE_OVER_USUAL * float(np.median(span[shared][::7]))
        self.edges = span > max(_LEAST_EDGE, usual)
        strong = np.maximum(span, spread(self.small, 3)) > max(_OUTLINE_EDGE, usual)
        _, labels, boxes, _ = cv2.connectedComponentsWithStats(strong.view(np.uint8))
        # Beside a part, its sides and its shade come and go with the light, so a departure counts half.
        beside = widened((boxes[:, 2:4].max(axis=1) > _OUTLINE_PX)[labels] & strong, _SHADE_PX)
        self.weight = np.where(beside, np.float32(0.5), np.float32(1))
        self.pits = _pits(overlay)
        self.weight[self.pits] = _IN_A_PIT
        self.outlets = ~shared | self.pits | (self.edges & (span > 2 * usual - _ROUGH))
        self.light = broad(self.ratio, shared, 2.0)

    def lines(self) -> Map:
        """Thin lines and specks, such as cracks and droplets, where the baseline has nothing as fine."""
        thin = cv2.morphologyEx(smooth(self.now, 0.6), cv2.MORPH_BLACKHAT, square(_LINE_PX))
        then, image = smooth(self.then, 0.6), self.overlay.reference.image
        edges = spread(then, 3)
        allowed = np.maximum(cv2.morphologyEx(then, cv2.MORPH_BLACKHAT, square(2 * _LINE_PX + 1)), edges)
        # Any edge, however faint, may be a step whose side is a black line under another lamp.
        if image.ndim == 3:
            edges = spread(smooth(brightness(image[..., 2].copy()), 0.6), 3) + edges
        steps = np.maximum(edges - np.float32(_EDGE_OVER_USUAL * np.median(edges[::7, ::7])), 0)
        # Where the baseline is coarser, it has lost fine contrast.
        thin *= np.minimum(self.overlay.resolution, 1) ** 2
        return thin - self.overlay.bounds(_CONTRAST_GAIN * allowed + _STEP_GAIN * steps)[1]

    def vanished(self) -> Map:
        """Detail that is gone, or covered."""
        least, _ = self.overlay.bounds(spread(self.small_then, 5))
        return self.weight * smooth(least * ~widened(~self.shared, 2) - _CONTRAST_LOSS * spread(self.small, 7), 1)

    def spots(self) -> dict[str, Map]:
        """Closed patches darker than all around them, and those that are brighter and too sharp for glare."""
        # A patch only in the ratio is one that the baseline had: a shadow or a glint that has gone.
        landscapes = smooth(self.ratio, 1), smooth(self.small, 1)
        dark, bright = (np.minimum(*(basins(sign * each, self.outlets) for each in landscapes)) for sign in (1, -1))
        dark -= _UNEVEN_SHADE * np.maximum(self.light - landscapes[0] - dark, 0)
        return {"dark": dark, "bright": np.minimum(bright, 1.5 * spread(bright, 5))}

    def deep(self) -> Map:
        """Brightness beyond any that the baseline has nearby."""
        lit = self.small - self.light
        excess = smooth(cv2.medianBlur(np.maximum(np.maximum(self.low - lit, lit - self.high), 0), 3), 0.5)
        return np.maximum(self.weight * basins(-excess, ~self.shared), (excess - _DEEPEST_SHADOW) * ~self.pits)

    def colour(self) -> Map:
        """A hue that the baseline doesn't have nearby, however pale or deep glare and shade make it."""
        excesses = []
        for now, then in zip(hues(self.overlay.view.image), hues(self.overlay.reference.image), strict=True):
            low, high = self.overlay.bounds(then)
            middle = (low + high) / 2
            now = now - broad(now - middle, self.shared & (high - low < _LEAST_EDGE), 0.5)
            room = _SATURATION_CHANGE * np.maximum(np.abs(low), np.abs(high)) + (high - low) / 2
            excesses.append(np.maximum(np.abs(now - middle) - room, 0))
        excess = smooth(cv2.magnitude(*excesses), 1)
        # Beside an edge, a strip may have been hidden from the baseline.
        return np.where(self.edges & (self.overlay.slack_px > 1), cv2.erode(excess, square(5)), excess)


def _pits(overlay: Overlay) -> Mask:
    """Tell, at half size, where the baseline has a closed hollow."""
    relief_px = cv2.morphologyEx(halved(overlay.reference_px - overlay.flat_px), cv2.MORPH_OPEN, square(_CABLE_PX))
    depth_px = basins(relief_px, ~wholly(overlay.shared))
    parallax_px = halved(overlay.reference_px)
    depth_m = depth_px / parallax_px**2 * (overlay.view.camera.matrix[0, 0] * overlay.view.baseline_m)
    return widened(depth_m > _PIT_M, 2) & wholly(overlay.warp(overlay.reference.parallax_px > 0))
