"""Each way of losing a defect marks where it would, and weighs that against the subject.

The subject is where the things are: edges that are strong for the light around them, which a shadow doesn't change. So
a plain backdrop, such as paper or sky, weighs little however black or white it is.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.visibility.grain import Grey, Plane, blur_from
from detection.visibility.limits import Quality
from detection.visibility.survey import Survey, histogram, resized, square
from stereo.capture.bit_depth import settle
from stereo.formats.images import Image, check_image

Mask = NDArray[np.bool_]
FlawCause = Literal["dark", "noisy", "glare", "covered", "hazy", "blurred"]

# The faintest defect, a fourteenth of the light, must reach the noise's standard deviation.
_LIGHT_PER_NOISE = 14
# Defects fade from all seen, at the light that is needed, to none seen at this share of it.
_NONE_SEEN_AT = 0.7
# Up to this level an unlit place shows nothing, and up to the next a thing looks black.
_UNLIT, _BLACK = 12, 64

# White is burnt out at the first level. Tone curves and video ranges clip lower, down to the second.
_BURNT, _LOWEST_CLIP = 250, 210
# Clipping piles levels up: this many times those just under them, and over this share of the view.
_PILE_RATIO, _PILE_SHARE = 5, 0.01
# White within this window of something black, as in print, shows that the exposure held there.
_PRINT_WINDOW = 9
# The things on either side of a place are counted in a band this wide, on a grid of this many thumbnail pixels.
_BAND_CELLS, _CELL_PX = 5, 4
# What is seen lies to one side if its middle is this share of the image off centre.
_OFF_CENTRE = 0.15

# Haze has taken too much contrast where black is lifted to this share of the light.
_VEILED = 0.4
# A pale surface has no black near it either, so a veil over a part must be thicker: this level, and this share.
_PART_BLACK, _PART_VEILED = 128, 0.65
# And the rest must show this much of things. A bare surface under a highlight looks the same.
_LEAST_THINGS = 0.015
# With this much detail over three quarters of it, a view without black is a close-up of one rough material.
_GRAIN_LEVELS = 12
# Brushed or turned material looks smeared along its grain, by up to this many times the limit.
_GRAIN_SMEAR = 2

# Blur is also judged in tiles. Round things have soft edges, so a tile gets a wider limit, and so do a share of them.
_TILES, _TILE_BLUR_FACTOR, _MAX_SOFT_SHARE = 8, 1.5, 0.4

# A view shows anything at all if this share of it has this much detail.
_LEAST_DETAIL_SHARE, DETAIL_LEVELS = 0.003, 6


@dataclass(frozen=True)
class Flaw:
    """Why a photo is too poor to judge. The account follows its name: "is too dark: ..."."""

    cause: FlawCause
    account: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Visibility:
    """How well a photo shows its subject.

    Attributes:
        flaw: Why it is too poor to judge, or None.
        unseen: Where a defect could not have been seen. A small mask, to be stretched over the photo.
        thumbnail: The photo in grey, at the mask's size.
        detailed: Where it shows any structure.
    """

    flaw: Flaw | None
    unseen: Mask
    thumbnail: Grey
    detailed: Mask


Verdict = tuple[Flaw, Mask] | None


def judge_image(image: Image, limits: Quality | None = None, *, bit_depth: int | None = None) -> Visibility:
    """Judge whether a photo's light, noise, glare, haze and blur let an ordinary defect be seen.

    Args:
        bit_depth: The bits that the sensor fills in a uint16 image. By default, what its levels suggest.
    """
    check_image(image)
    limits = limits or Quality()
    survey = Survey.of(image, bit_depth or (settle([image]) if image.dtype == np.uint16 else 8))
    needed = limits.min_brightness + _LIGHT_PER_NOISE * survey.noise
    dim, burnt = survey.light < _halfway(needed), _burnt(survey.thumbnail)
    detailed = survey.detail > DETAIL_LEVELS
    verdict = (
        _too_dark(survey, needed, limits)
        or _glaring(survey, burnt, limits)
        or _blank(survey, detailed, burnt, limits)
        or _hazy(survey, limits)
        or _blurred(survey, limits)
    )
    flaw, spoiled = verdict or (None, dim)
    return Visibility(flaw=flaw, unseen=dim | burnt | spoiled, thumbnail=survey.thumbnail, detailed=detailed)


def _halfway(needed: float) -> int:
    """The light in which half the defects are lost."""
    return round(min(needed * (1 + _NONE_SEEN_AT) / 2, 255))


@lru_cache(maxsize=8)
def _framing(shape: tuple[int, ...]) -> Plane:
    """A camera is aimed at its subject, so the middle counts most and the rim least."""
    return np.outer(*(np.sin(np.pi * (np.arange(side) + 0.5) / side) for side in shape)).astype(np.float32)


def _share(lost: Mask | Plane, weights: Plane) -> float:
    framed = weights * _framing(weights.shape)
    return min(1.0, float(np.vdot(framed, np.asarray(lost, np.float32)) / framed.sum()))


def _too_dark(survey: Survey, needed: float, limits: Quality) -> Verdict:
    def hidden(needed: float) -> float:
        lost = np.interp(np.arange(256), [_NONE_SEEN_AT * needed, needed], [1, 0]).astype(np.float32)
        return _share(np.asarray(cv2.LUT(survey.light, lost), np.float32), survey.things)

    if survey.light.min() >= needed or (share := hidden(needed)) <= limits.max_dark:
        return None
    dim = survey.light < round(min(needed, 255))
    light = float(np.median(survey.light[dim])) if dim.any() else needed
    if 2 * hidden(limits.min_brightness) < share and needed > 1.5 * limits.min_brightness:
        return Flaw("noisy", f"is too noisy: {survey.noise:.0f} levels of noise, in light of {light:.0f}"), dim
    where = f"{_share(dim, survey.things):.0%} of its subject"
    return Flaw("dark", f"is too dark: {where} is lit to about {light:.0f} of 255, and needs {needed:.0f}"), dim


def _burnt(thumbnail: Grey) -> Mask:
    piles = np.convolve(histogram(thumbnail), np.ones(3), "same")
    top = _LOWEST_CLIP + int(piles[_LOWEST_CLIP:].argmax())
    clipped = piles[top] > max(_PILE_RATIO * piles[top - 3], _PILE_SHARE)
    white = thumbnail >= (min(top - 1, _BURNT) if clipped else _BURNT)
    return np.asarray(cv2.morphologyEx(white.view(np.uint8), cv2.MORPH_OPEN, square(3))).view(bool)


def _glaring(survey: Survey, burnt: Mask, limits: Quality) -> Verdict:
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
    washed = burnt & (cv2.erode(survey.thumbnail, square(_PRINT_WINDOW)) > _BLACK)
    share = min(1.0, float((resized(washed, shape) * among).sum() / among.sum()))
    return (Flaw("glare", f"has glare over {share:.0%} of its subject"), burnt) if share > limits.max_glare else None


def _blank(survey: Survey, detailed: Mask, burnt: Mask, limits: Quality) -> Verdict:
    """A backdrop lies around the subject. Whatever blanks out most of the view from one side may hide it."""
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


def _is_one_material(survey: Survey) -> bool:
    return survey.darkest > _BLACK and survey.grain >= _GRAIN_LEVELS


def _hazy(survey: Survey, limits: Quality) -> Verdict:
    veiled = (survey.black > _PART_BLACK) & (survey.black > cv2.convertScaleAbs(survey.light, alpha=_PART_VEILED))
    if veiled.any() and survey.things.mean() < _LEAST_THINGS:
        veiled[:] = False
    if survey.darkest > _BLACK:
        veiled |= survey.light < survey.darkest / _VEILED
    if not veiled.any() or _is_one_material(survey):
        return None
    if (share := _share(veiled, survey.occupied)) <= limits.max_haze:
        return None
    black = survey.black[veiled].min()
    return Flaw(
        "hazy", f"is washed out: over {share:.0%} of its subject, nothing is darker than {black} of 255"
    ), veiled


def _blurred(survey: Survey, limits: Quality) -> Verdict:
    """Motion smears one axis only, so the worse one counts."""
    rows, columns = survey.edges
    better_px, worse_px = sorted([rows.blur_px, columns.blur_px])
    allowance = _GRAIN_SMEAR if _is_one_material(survey) else 1
    if max(better_px, worse_px / allowance) > limits.max_blur_px:
        return Flaw("blurred", f"is blurred by {worse_px:.1f} pixels"), np.ones(survey.light.shape, bool)
    tiles = _TILES, _TILES
    fine = resized(rows.fine, tiles) + resized(columns.fine, tiles).T
    coarse = resized(rows.coarse, tiles) + resized(columns.coarse, tiles).T
    soft_tiles = blur_from(fine, coarse) > _TILE_BLUR_FACTOR * limits.max_blur_px
    if soft_tiles.mean() < _MAX_SOFT_SHARE / 2:
        return None
    soft = cv2.resize(soft_tiles.view(np.uint8), survey.light.shape[::-1], interpolation=cv2.INTER_NEAREST).view(bool)
    share = _share(soft, survey.occupied)
    return (Flaw("blurred", f"is blurred over {share:.0%} of its subject"), soft) if share > _MAX_SOFT_SHARE else None
