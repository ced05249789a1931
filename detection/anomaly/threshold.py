"""A threshold from the scores that good photos get when they are held out."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

_SUSPECT_SIGMAS = 5.0
_UNSURE_PHOTOS = 8
_LEAST_SIGMA = 0.03
"""Of the logarithm of a score. A few photos may agree more closely than this by chance."""
_SIGMAS_PER_MAD = 1.4826


class Threshold(NamedTuple):
    score: float
    interval: tuple[float, float]
    """The 95% interval of the share of good photos that lie above it."""


def views_needed(rate: float) -> int:
    """With fewer, even the highest of their scores is passed more often than `rate`."""
    return int(np.ceil(1 / rate)) - 1


def find_suspects(scores: NDArray[np.floating]) -> NDArray[np.bool_]:
    """Mark the photos that score far above the bulk of the others."""
    logs = np.log(scores.clip(1e-6))
    departure = logs - np.median(logs)
    sigma = max(_SIGMAS_PER_MAD * float(np.median(np.abs(departure))), _LEAST_SIGMA)
    # The fewer the photos, the less sure is their spread.
    return np.asarray(departure > _SUSPECT_SIGMAS * (1 + _UNSURE_PHOTOS / len(scores)) * sigma)


def choose_threshold(
    scores: NDArray[np.floating], views: int, rate: float, least: float = 0.0, suspects: int = 0
) -> Threshold:
    """The score that a new good photo passes with a chance of `rate`.

    A new photo is as likely to take any rank among these, whatever their distribution. When they are too few to
    have a rank that high, the threshold is the prediction bound of a log-normal distribution.

    Args:
        views: How many of the photos are independent, and no near-duplicates.
        least: The threshold is no lower than this.
        suspects: How many more were left out for their high scores. They may be sound, which widens the interval.
    """
    if views >= views_needed(rate):
        score = float(np.quantile(scores, min(1.0, (1 - rate) * (1 + 1 / views)), method="inverted_cdf"))
    else:
        logs = np.log(scores.clip(1e-6))
        reach = special.stdtrit(views - 1, 1 - rate) * np.sqrt(1 + 1 / views)
        score = float(np.exp(max(logs.mean() + reach * logs.std(ddof=1), logs.max())))
    score = max(score, least)
    # Clopper and Pearson's interval. The share above the k-th highest of n scores follows Beta(k, n + 1 - k).
    above = views * float(np.mean(scores > score))
    low = special.betaincinv(above, views - above + 1, 0.025) if above else 0.0
    return Threshold(score, (float(low), float(special.betaincinv(above + suspects + 1, views - above, 0.975))))
