"""Match the inside of a box along whole rows, so that a repeating pattern can't pass for a surface."""

import numpy as np

from detection.inspection.locating.patches import MIN_SCORE, Pair, Pixels, Plane, peaks_near
from detection.inspection.locating.planes import MIN_SAMPLES, Floats, Samples

MAX_SURFACES = 3
_RIVALS = 3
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
    dense_column = pair.dense(pixels[:, 1], pixels[:, 0]) - on_plane - first
    known = np.flatnonzero((dense_column >= 0) & (dense_column < scores.shape[1] - 1))
    votes[known, np.ceil(dense_column[known]).astype(int)] *= 1.3

    found, left = around[:0], np.ones(len(pixels), bool)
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
