"""The ways in which a view can depart from its baseline that light and viewpoint don't explain.

Each cue measures an excess over what the baseline allows. It counts as a change above a floor, and above several times
what the same cue shows all over this pair of views, so harsh light or a soft focus raise the bar by themselves.
The cues add as squares, so a shallow dent that shows a little in its depth and a little in its shade is found.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detection.site.comparing.glare import glare
from detection.site.comparing.look import Look
from detection.site.comparing.maps import Map, Mask, stretched, wholly
from detection.site.comparing.overlay import Overlay
from detection.site.comparing.relief import Relief


class Bar(NamedTuple):
    floor: float
    """In natural logarithms of brightness; for shape, in pixels of parallax."""
    ceiling: float
    """The most that the threshold may rise to, or a change that fills the view would hide itself."""
    times_usual: float = 4.5


BARS = {
    "lines": Bar(0.055, 0.12),
    "vanished": Bar(0.19, 0.19),
    "dark": Bar(0.03, 0.35),
    "bright": Bar(0.075, 0.45),
    "deep": Bar(0.48, 0.65),
    "colour": Bar(0.06, 0.2, 6.5),
    "dents": Bar(0.045, 0.4, 2.4),  # Its noise is the sensor's, whose peaks are all much alike.
    "parts": Bar(0.17, 0.3, 3.0),
}
_TILES = (12, 9)
_USUAL_PERCENTILE = 75  # of the tiles' peaks: changes may fill a quarter of the view before they raise the bar


@dataclass(frozen=True, eq=False)
class Departure:
    """How far each pixel of a view departs from one baseline view. 1 is the threshold.

    Attributes:
        shape: Positive towards the camera.
        judged: Where the baseline view had anything to say.
    """

    look: Map
    shape: Map
    judged: Mask


def departure(overlay: Overlay) -> Departure:
    shape = overlay.shared.shape
    judged = overlay.shared & ~glare(overlay)
    shared = wholly(judged)
    if not shared.any():
        return Departure(np.zeros(shape, np.float32), np.zeros(shape, np.float32), np.zeros(shape, bool))

    def squared(name: str, excess: Map, where: Mask = shared) -> Map:
        excess = np.maximum(excess, 0) * where
        return np.square(excess / np.float32(threshold(name, excess, where)))

    look = Look(overlay, shared)
    relief = Relief(overlay, shared, look)
    excesses = {**look.spots(), "deep": look.deep(), "vanished": look.vanished()}
    if overlay.view.image.ndim == overlay.reference.image.ndim == 3:
        excesses["colour"] = look.colour()
    wide = np.add.reduce([squared(name, excess) for name, excess in excesses.items()])
    moved = squared("dents", relief.dents(), relief.even) + squared("parts", relief.parts())
    return Departure(
        np.sqrt(stretched(wide, shape) + squared("lines", look.lines(), judged)),
        stretched(np.copysign(np.sqrt(moved), relief.nearer_px), shape),
        judged & overlay.vouched,
    )


def threshold(name: str, excess: Map, where: Mask) -> float:
    across, down = (min(count, side) for count, side in zip(_TILES, excess.shape[::-1], strict=True))
    height, width = excess.shape[0] // down, excess.shape[1] // across

    def by_tile(values: NDArray) -> NDArray:
        rows = values[: down * height, : across * width].reshape(down, height, -1).max(axis=1)
        return rows.reshape(down, across, width).max(axis=2)

    peaks = by_tile(excess)[by_tile(where)]
    # In a small overlap, one change would be most of what there is.
    usual = np.percentile(np.pad(peaks, (0, max(across * down // 4 - len(peaks), 0))), _USUAL_PERCENTILE)
    bar = BARS[name]
    return float(np.clip(bar.times_usual * usual, bar.floor, bar.ceiling))
