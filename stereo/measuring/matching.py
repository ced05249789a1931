"""Match the inside of a box along whole rows, so that a repeating pattern can't pass for a surface."""

import cv2
import numpy as np

from stereo.measuring.correlation import MIN_SCORE, Pixels, Plane, peaks_near
from stereo.measuring.patches import Pair
from stereo.measuring.planes import MIN_SAMPLES, Floats, Samples

MAX_SURFACES = 3
_RIVALS = 3
_TRIALS = 3000
_MAX_TILT = 0.7
_MAX_WITNESSES = 96


def _votes(scores: Plane) -> Plane:
    """Each patch's support for each shift, allowing that its peak lies between two."""
    strong = np.maximum(scores - np.float32(0.5), 0) ** 2
    strong[:, 1:] += strong[:, :-1].copy()
    return strong


def match_box(pair: Pair, pixels: Pixels, centre: Floats, level: float, slope: Floats, around: Samples) -> Samples:
    """Match the patches at `pixels` to a few parallel surfaces, and keep those that fit nowhere else.

    Args:
        level, slope: A plane near the box. Only its tilt is relied on.
        around: Samples near the box, which can vouch for a surface that is ambiguous by itself.
    """
    if not pair.has_images or len(pixels) < MIN_SAMPLES:
        return pair.confirmed(pixels, centre)
    offsets, tilt = pixels - centre, level * slope
    on_plane = level + offsets @ tilt
    scores, first = pair.sweep(pixels, on_plane, tilt)
    votes = _votes(scores)
    if (better := _better_plane(scores, offsets, int(votes.sum(axis=0).argmax()))) is not None:
        tilt, level = tilt + better[:2], level + first + better[2]
        on_plane, slope = level + offsets @ tilt, tilt / max(level, 1)
        scores, first = pair.sweep(pixels, on_plane, tilt)
        votes = _votes(scores)
    dense_column = pair.dense(pixels[:, 1], pixels[:, 0]) - on_plane - first
    known = np.flatnonzero((dense_column >= 0) & (dense_column < scores.shape[1] - 1))
    votes[known, np.ceil(dense_column[known]).astype(int)] *= 1.3

    found, left = around[:0], np.ones(len(pixels), bool)
    if _may_have_slipped(scores, votes.sum(axis=0)):
        return found
    for _ in range(MAX_SURFACES):
        peaks = peaks_near(scores, int(votes[left].sum(axis=0).argmax()))
        members = left & (peaks.score > MIN_SCORE) & (on_plane + first + peaks.shift > 0)
        if members.sum() < MIN_SAMPLES:
            break
        left &= ~members
        surface = Samples(offsets, on_plane + first + peaks.shift, peaks.sigma)[members]
        # A few patches match somewhere by chance, unless the depth map has found the same.
        if members.mean() < 0.5 and np.mean(np.abs(dense_column - peaks.shift)[members] < 1.5) < 0.4:
            continue
        beside = np.abs(around.levels(slope) / np.median(surface.levels(slope)) - 1) < 0.06
        if is_unique(pair, surface, centre, tilt) or is_unique(pair, surface + around[beside], centre, tilt):
            found += surface
    return found


def _may_have_slipped(scores: Plane, totals: Plane) -> bool:
    """A repeating pattern that is matched a period off leaves its last period unexplained."""
    best = int(totals.argmax())
    rival = int(np.where(np.abs(np.arange(len(totals)) - best) > 5, totals, 0).argmax())
    if len(scores) < 8 * MIN_SAMPLES or totals[rival] < totals[best] / 2:
        return False
    here, there = (peaks_near(scores, column).score > MIN_SCORE for column in (best, rival))
    return bool((here & there).mean() > 0.3 and here.mean() < 0.85)


def _better_plane(scores: Plane, offsets: Floats, column: int) -> Floats | None:
    """Look for a plane of any tilt that matches more patches than a column of the sweep does.

    On a repeating pattern the depth map can slip by a period, and in perspective that falsifies its tilt too.

    Returns:
        Its column by x, y and 1.
    """
    matches = scores > MIN_SCORE
    near = cv2.dilate(matches.view(np.uint8), np.ones((1, 3), np.uint8))
    explained = int(near[:, column].sum())
    rows, columns = np.nonzero(matches[:, 1:-1] & (scores[:, 1:-1] >= np.maximum(scores[:, :-2], scores[:, 2:])))
    if len(offsets) < 8 * MIN_SAMPLES or explained > 0.97 * len(offsets) or len(rows) < len(offsets):
        return None
    places = np.column_stack([offsets, np.ones(len(offsets))])
    odds = np.bincount(rows)[rows] ** -2.0
    triples = np.random.default_rng(0).choice(len(rows), (_TRIALS, 3), p=odds / odds.sum())
    triples = triples[np.abs(np.linalg.det(places[rows[triples]])) > np.ptp(offsets, axis=0).prod() / 8]
    planes = np.linalg.solve(places[rows[triples]], columns[triples, None] + 1.0)[..., 0]
    planes = planes[np.abs(planes[:, :2]).max(axis=1) < _MAX_TILT]
    if not len(planes):
        return None
    meets = (planes @ places.T + 0.5).clip(0, scores.shape[1] - 1).astype(int)
    counts = near[np.arange(len(offsets)), meets].sum(axis=1)
    best = planes[counts.argmax()]
    needed = explained + 2 if abs(best[2] - column) > 4 else 1.5 * explained
    return best if counts.max() >= max(needed, 0.7 * len(offsets)) else None


def is_unique(pair: Pair, samples: Samples, centre: Floats, tilt: Floats) -> bool:
    """Tell whether samples match clearly better where they are than after any common shift."""
    if not pair.has_images:
        return True
    samples = samples[:: -(-len(samples) // _MAX_WITNESSES)]
    scores, first = pair.sweep((samples.offsets + centre).round().astype(np.int64), samples.disparity, tilt)
    mismatch = 1 - peaks_near(scores, -first).score.mean()
    totals, column = _votes(scores).sum(axis=0), -first
    for _ in range(_RIVALS):
        totals[max(column - 3, 0) : column + 4] = 0
        column = int(totals.argmax())
        if totals[column] > 0 and 1 - peaks_near(scores, column).score.mean() < 1.5 * mismatch + 0.02:
            return False
    return True
