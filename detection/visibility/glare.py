"""Places that show nothing: burnt out, black or covered."""

import cv2
import numpy as np

from detection.visibility.flaws import Flaw, Mask, Verdict, framing, lost_share
from detection.visibility.limits import Quality
from detection.visibility.lines import Grey
from detection.visibility.survey import BLACK, Survey, histogram, resized, square

# White is burnt out at the first level. Tone curves and video ranges clip lower, down to the second.
_BURNT, _LOWEST_CLIP = 250, 210
# Clipping piles levels up: this many times those just under them, and over this share of the view.
_PILE_RATIO, _PILE_SHARE = 5, 0.01
# White within this window of something black, as in print, shows that the exposure held there.
_PRINT_WINDOW = 9
# The things on either side of a place are counted in a band this wide, on a grid of this many thumbnail pixels.
_BAND_CELLS, _CELL_PX = 5, 4
# A wide glare leaves nothing beside it either. But no backdrop fills this share of the very middle of a view.
_BURNT_MIDDLE_SHARE, _MIDDLE_POWER = 0.85, 8
# What is seen lies to one side if its middle is this share of the image off centre.
_OFF_CENTRE = 0.15
# Up to this level, an unlit place shows nothing.
_UNLIT = 12
# A view shows anything at all if this share of it has detail.
_LEAST_DETAIL_SHARE = 0.003


def burnt_out(thumbnail: Grey) -> Mask:
    piles = np.convolve(histogram(thumbnail), np.ones(3), "same")
    top = _LOWEST_CLIP + int(piles[_LOWEST_CLIP:].argmax())
    clipped = piles[top] > max(_PILE_RATIO * piles[top - 3], _PILE_SHARE)
    white = thumbnail >= (min(top - 1, _BURNT) if clipped else _BURNT)
    return np.asarray(cv2.morphologyEx(white.view(np.uint8), cv2.MORPH_OPEN, square(3))).view(bool)


def glaring(survey: Survey, burnt: Mask, limits: Quality) -> Verdict:
    """Glare leaves no things to count, so a place weighs by those on all four sides of it. A backdrop has few."""
    if not burnt.any():
        return None
    shape = tuple(max(1, side // _CELL_PX) for side in burnt.shape)
    cells, sides = resized(survey.marks, shape), []
    for axis, band in enumerate([(_BAND_CELLS, 1), (1, _BAND_CELLS)]):
        banded = cv2.blur(cells, band, borderType=cv2.BORDER_CONSTANT)
        before = banded.cumsum(axis)
        sides += [before, banded.sum(axis, keepdims=True) - before + banded]
    among = np.minimum.reduce(sides) ** 2
    washed = burnt & (cv2.erode(survey.thumbnail, square(_PRINT_WINDOW)) > BLACK)
    share = min(1.0, float((resized(washed, shape) * among).sum() / among.sum()))
    if lost_share(washed, framing(washed.shape, _MIDDLE_POWER)) > _BURNT_MIDDLE_SHARE:
        share = max(share, lost_share(washed, np.ones(washed.shape, np.float32)))
    return (Flaw("glare", f"has glare over {share:.0%} of its subject"), burnt) if share > limits.max_glare else None


def blanked(survey: Survey, burnt: Mask, limits: Quality) -> Verdict:
    """A backdrop lies around the subject. Whatever blanks out most of the view from one side may hide it."""
    detailed = survey.detailed
    if np.count_nonzero(detailed) < _LEAST_DETAIL_SHARE * detailed.size:
        return Flaw("covered", "shows no detail at all, as if covered"), np.ones_like(detailed)
    unlit = survey.light <= _UNLIT
    blank = unlit | burnt
    if (share := np.count_nonzero(blank) / blank.size) <= limits.max_black or not (detailed & ~blank).any():
        return None
    middle = (np.argwhere(detailed & ~blank).mean(axis=0) + 0.5) / blank.shape
    if np.abs(middle - 0.5).max() < _OFF_CENTRE:
        return None
    if unlit.sum() > burnt.sum():
        return Flaw("covered", f"is black over {share:.0%} of its image, as if partly covered"), blank
    return Flaw("glare", f"has glare over {share:.0%} of its image"), blank
