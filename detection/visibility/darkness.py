"""Too little light, by itself or for the noise."""

import cv2
import numpy as np

from detection.visibility.flaws import Flaw, Mask, Verdict, lost_share
from detection.visibility.limits import Quality
from detection.visibility.survey import Survey

# The faintest defect, a fourteenth of the light, must reach the noise's standard deviation.
_LIGHT_PER_NOISE = 14
# Defects fade from all seen, at the light that is needed, to none seen at this share of it.
_NONE_SEEN_AT = 0.7
# Noise is blamed if it causes most of the loss, and raises the light that is needed by this factor.
_NOISY_FROM = 1.5


def _needed(survey: Survey, limits: Quality) -> float:
    return limits.min_brightness + _LIGHT_PER_NOISE * survey.noise


def too_dim(survey: Survey, limits: Quality) -> Mask:
    """Where half the defects or more are lost."""
    return survey.light < round(min(_needed(survey, limits) * (1 + _NONE_SEEN_AT) / 2, 255))


def too_dark(survey: Survey, limits: Quality) -> Verdict:
    def hidden(needed: float) -> float:
        lost = np.interp(np.arange(256), [_NONE_SEEN_AT * needed, needed], [1, 0]).astype(np.float32)
        return lost_share(np.asarray(cv2.LUT(survey.light, lost), np.float32), survey.things)

    needed = _needed(survey, limits)
    if survey.light.min() >= needed or (share := hidden(needed)) <= limits.max_dark:
        return None
    dim = survey.light < round(min(needed, 255))
    light = float(np.median(survey.light[dim])) if dim.any() else needed
    if hidden(limits.min_brightness) < share / 2 and needed > _NOISY_FROM * limits.min_brightness:
        return Flaw("noisy", f"is too noisy: {survey.noise:.0f} levels of noise, in light of {light:.0f}"), dim
    where = f"{lost_share(dim, survey.things):.0%} of its subject"
    return Flaw("dark", f"is too dark: {where} is lit to about {light:.0f} of 255, and needs {needed:.0f}"), dim
