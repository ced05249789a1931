"""Contrast lost to haze, and edges lost to blur."""

import cv2
import numpy as np

from detection.visibility.flaws import Flaw, Verdict, lost_share
from detection.visibility.limits import Quality
from detection.visibility.lines import blur_from
from detection.visibility.survey import BLACK, Survey, resized

# Haze has taken too much contrast where black is lifted past this level, and past this share of the light.
_LIFT, _VEILED = 72, 0.4
# Each level of grain that still shows excuses this much more.
_LIFT_PER_GRAIN = 6
# A pale surface has no black near it either, so a veil over only a part of the view must be thicker.
_PART_LIFT, _PART_VEILED = 128, 0.65


# A rough surface with nothing black on it has only the soft edges of its grain. With this much, it gets a wider limit.
_ROUGH_GRAIN, _ROUGH_BLUR_FACTOR = 16, 2

# Blur is also judged in tiles. Round things have soft edges, so a tile gets a wider limit, and so do a share of them.
_TILES, _TILE_BLUR_FACTOR, _MAX_SOFT_SHARE = 8, 1.5, 0.4


def hazy(survey: Survey, limits: Quality) -> Verdict:
    """Haze lifts black. A view may also hold nothing black, but then its surfaces keep their grain."""
    excused = _LIFT_PER_GRAIN * survey.grain
    veiled = survey.black > np.maximum(
        cv2.convertScaleAbs(survey.light, alpha=_PART_VEILED), round(min(_PART_LIFT + excused, 255))
    )
    # On a bare surface, a highlight looks the same.
    if veiled.any() and survey.is_bare:
        veiled[:] = False
    if survey.darkest > _LIFT + excused:
        veiled |= survey.light < survey.darkest / _VEILED
    if not veiled.any() or (share := lost_share(veiled, survey.occupied)) <= limits.max_haze:
        return None
    black = max(survey.darkest, survey.black[veiled].min())
    account = f"is washed out: over {share:.0%} of its subject, nothing is darker than {black:.0f} of 255"
    return Flaw("hazy", account), veiled


def blurred(survey: Survey, limits: Quality) -> Verdict:
    """Motion smears one axis only, so the worse one counts."""
    rows, columns = survey.edges
    rough = survey.grain >= _ROUGH_GRAIN and survey.darkest > BLACK and survey.is_bare
    limit_px = limits.max_blur_px * (_ROUGH_BLUR_FACTOR if rough else 1)
    if (blur_px := max(rows.blur_px, columns.blur_px)) > limit_px:
        return Flaw("blurred", f"is blurred by {blur_px:.1f} pixels"), np.ones(survey.light.shape, bool)
    tiles = _TILES, _TILES
    fine = resized(rows.fine, tiles) + resized(columns.fine, tiles).T
    coarse = resized(rows.coarse, tiles) + resized(columns.coarse, tiles).T
    soft_tiles = blur_from(fine, coarse) > _TILE_BLUR_FACTOR * limit_px
    if not soft_tiles.any():
        return None
    soft = cv2.resize(soft_tiles.view(np.uint8), survey.light.shape[::-1], interpolation=cv2.INTER_NEAREST).view(bool)
    share = lost_share(soft, survey.occupied)
    return (Flaw("blurred", f"is blurred over {share:.0%} of its subject"), soft) if share > _MAX_SOFT_SHARE else None
