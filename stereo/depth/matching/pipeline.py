"""The steps that match one tile."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth.matching.aggregation import STEPS, Search, Steps, Winners, find_winners
from stereo.depth.matching.alignment import align_rows
from stereo.depth.matching.cleaning import close_pinholes, fill_between, keep_mutual, vote
from stereo.depth.matching.features import CENSUS_RADIUS, GREY_LEVEL, Bytes, Grey, describe, even_rows
from stereo.depth.matching.presets import PRESETS, Preset
from stereo.depth.matching.repeats import find_repeats
from stereo.depth.matching.subpixel import refine
from stereo.depth.matching.tiles import BORDER, Tile, cut_out
from stereo.formats.images import Image, to_grey

Floats32 = NDArray[np.float32]

_BURNT_OUT = 254 * GREY_LEVEL
_GLARE_SIDE = 5
_GLARE_RIM = 2


@dataclass(frozen=True)
class Job:
    """A checked pair, and what to search in it."""

    images: tuple[Image, Image]
    gains: tuple[int, ...]  # to fill 16 bits
    valid: tuple[Bytes, Bytes]
    disparities: range  # with the extra level at each end
    preset: Preset


def match_tile(job: Job, tile: Tile) -> tuple[Floats32, Bytes] | None:
    """Give the disparity and the confidence of a tile's kept part, or None if it can have no match."""
    preset, width = job.preset, job.images[0].shape[1]
    least, greatest = job.disparities[0], job.disparities[-1]
    right_columns = range(max(tile.columns.start - greatest, 0), min(tile.columns.stop - least, width))
    if not right_columns:
        return None
    # The right pixels that the tile can reach need the left ones that they can reach, to choose among them.
    span = range(
        max(min(right_columns.start, right_columns.start + least, tile.columns.start), 0),
        min(max(right_columns.stop, right_columns.stop + greatest, tile.columns.stop), width),
    )

    def search(columns: range, side: int, stride: int) -> Search:
        return Search(columns.start - span.start, len(columns[::stride]), stride, least, len(job.disparities), side)

    left, right = (_grey_tile(image, gain, span, tile.rows) for image, gain in zip(job.images, job.gains, strict=True))
    left_valid, right_valid = (_valid_tile(mask, span, tile.rows) for mask in job.valid)
    if preset.align_rows:
        rough, fast = search(tile.columns, 1, 2), PRESETS["fast"]
        winners = find_winners(
            _features(left, left_valid, fast), _features(right, right_valid, fast), left, rough, fast.penalties
        )
        right = align_rows(left, right, winners, rough)

    left_features, right_features = _features(left, left_valid, preset), _features(right, right_valid, preset)
    forth, back = search(tile.columns, 1, preset.stride), search(right_columns, -1, preset.stride)
    winners = find_winners(left_features, right_features, left, forth, preset.penalties)
    right_steps = find_winners(right_features, left_features, right, back, preset.penalties).steps
    winners.steps[find_repeats(left_features, forth)] = 0
    steps, lead = _trusted(winners, forth, right_steps, back, preset)

    own = slice(forth.first_column, forth.first_column + len(tile.columns) + 2 * BORDER)
    steps = _at_every_pixel(steps, left[own], preset.stride)
    if preset.vote:
        steps = _voted(steps, job, tile)
    for dx, dy in ((1, 0), (0, 1)):
        steps, holed = np.zeros(steps.shape, np.uint16), steps
        close_pinholes(holed, dx, dy, preset.pinhole, steps)
    steps *= left_valid[own]
    _drop_glare(steps, left[own])
    disparity, agreement = refine(
        steps, cv2.blur(left, (3, 1)), cv2.blur(right, (3, 1)), right_valid, forth.first_column, least
    )
    blank = (cv2.blur(agreement, (preset.agreement_side,) * 2) < preset.min_agreement) & (
        agreement < preset.sure_agreement
    )
    np.putmask(disparity, blank, np.nan)
    np.putmask(agreement, blank, 0)
    lead = cv2.resize(lead, None, fx=preset.stride, fy=preset.stride, interpolation=cv2.INTER_NEAREST)[: len(agreement)]
    confidence = np.asarray(
        cv2.multiply(agreement, np.minimum(lead, preset.penalties.jump // 2), scale=2 / preset.penalties.jump), np.uint8
    )
    kept = _within(tile.kept_columns, tile.columns), _within(tile.kept_rows, tile.rows)
    return disparity[kept], confidence[kept]


def _within(part: range, whole: range) -> slice:
    return slice(part.start - whole.start, part.stop - whole.start)


def _grey_tile(image: Image, gain: int, columns: range, rows: range) -> Grey:
    return cut_out(image, columns, rows, convert=lambda part: to_grey(np.multiply(part, gain, dtype=np.uint16)))


def _valid_tile(mask: Bytes, columns: range, rows: range) -> Bytes:
    """Cut out a mask, less the pixels whose census would see the black beyond it."""
    square = np.ones((2 * CENSUS_RADIUS + 1,) * 2, np.uint8)
    return cut_out(mask, columns, rows, cv2.BORDER_CONSTANT, lambda part: cv2.erode(part, square))


def _features(grey: Grey, valid: Bytes, preset: Preset) -> Bytes:
    features = describe(grey, valid, preset.centre_blur, preset.dead_band)
    return even_rows(features) if preset.stride > 1 else features


def _trusted(
    winners: Winners, search: Search, right_steps: Steps, right_search: Search, preset: Preset
) -> tuple[Steps, Bytes]:
    """Keep the matches that both views agree on, that rest on texture, and that form a patch of some size."""
    steps = cv2.medianBlur(winners.steps, 3)
    keep_mutual(steps, search, cv2.medianBlur(right_steps, 3), right_search, round(preset.mutual_levels * STEPS))
    lead = cv2.blur(winners.lead, (preset.lead_side // preset.stride | 1,) * 2)
    steps *= lead >= preset.min_lead
    cv2.filterSpeckles(
        steps.view(np.int16), 0, preset.min_patch // preset.stride**2, round(preset.patch_levels * STEPS)
    )
    return steps, lead


def _at_every_pixel(steps: Steps, grey: Grey, stride: int) -> Steps:
    """Spread the levels of every `stride`-th row and column over a tile with its border."""
    bordered = cv2.copyMakeBorder(steps, *[BORDER // stride] * 4, cv2.BORDER_CONSTANT)
    if stride == 1:
        return bordered
    doubled = (
        cv2.resize(each, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST) for each in (bordered, grey[::2, ::2])
    )
    spread = np.zeros_like(grey)
    fill_between(*doubled, grey, spread)
    return spread


def _drop_glare(steps: Steps, grey: Grey) -> None:
    """Forget burnt-out areas with their rims: a highlight moves with the viewpoint, so it matches at a false depth."""
    burnt = (grey >= _BURNT_OUT).view(np.uint8)
    if burnt.any():
        core = cv2.erode(burnt, np.ones((_GLARE_SIDE,) * 2, np.uint8))
        steps *= cv2.dilate(core, np.ones((_GLARE_SIDE + 2 * _GLARE_RIM,) * 2, np.uint8)) == 0


def _voted(steps: Steps, job: Job, tile: Tile) -> Steps:
    colours = cut_out(
        job.images[0],
        tile.columns,
        tile.rows,
        convert=lambda part: cv2.convertScaleAbs(part, alpha=job.gains[0] / GREY_LEVEL),
    )
    voted = np.zeros_like(steps)
    vote(
        steps,
        np.ascontiguousarray(np.moveaxis(np.atleast_3d(colours), -1, 0)),
        len(job.disparities).bit_length() + 1,
        job.preset.vote,
        voted,
    )
    return voted
