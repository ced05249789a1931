"""Each way of losing a defect marks where it would, and weighs that against the subject.

The subject is where the things are: edges that are strong for the light around them, which a shadow doesn't change. So
a plain backdrop, such as paper or sky, weighs little however black or white it is.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from detection.visibility.darkness import too_dark, too_dim
from detection.visibility.flaws import Flaw, Mask
from detection.visibility.glare import blanked, burnt_out, glaring
from detection.visibility.limits import Quality
from detection.visibility.lines import Grey
from detection.visibility.softness import blurred, hazy
from detection.visibility.survey import Survey
from stereo.capture.bit_depth import settle
from stereo.formats.images import Image, check_image, to_grey

# Averaged over such a window, a million pixels of noise seldom span this many standard deviations.
_WINDOW, _NOISE_SPAN_SIGMAS = 5, 12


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


def judge_image(image: Image, limits: Quality | None = None, *, bit_depth: int | None = None) -> Visibility:
    """Judge whether a photo's light, noise, glare, haze and blur let an ordinary defect be seen.

    Args:
        bit_depth: The bits that the sensor fills in a uint16 image. By default, what its levels suggest.
    """
    check_image(image)
    limits = limits or Quality()
    survey = Survey.of(image, bit_depth or (settle([image]) if image.dtype == np.uint16 else 8))
    dim, burnt = too_dim(survey, limits), burnt_out(survey.thumbnail)
    verdict = (
        too_dark(survey, limits)
        or glaring(survey, burnt, limits)
        or blanked(survey, burnt, limits)
        or hazy(survey, limits)
        or blurred(survey, limits)
    )
    flaw, spoiled = verdict or (None, dim)
    return Visibility(flaw=flaw, unseen=dim | burnt | spoiled, thumbnail=survey.thumbnail, detailed=survey.detailed)


def judge_stretched(image: Image) -> Visibility:
    """Judge a radiometric image that was stretched to 8 bits.

    Heat has no shadow, glare or black, and its edges are soft. Only a view of mere noise is known to be bad.
    """
    survey = Survey.of(image, 8)
    grey = to_grey(image).astype(np.float32)
    noise = np.abs(np.diff(grey)).mean() * np.sqrt(np.pi) / 2
    smooth = cv2.blur(grey, (_WINDOW, _WINDOW))[_WINDOW:-_WINDOW, _WINDOW:-_WINDOW]
    blank = not smooth.size or np.ptp(smooth) <= 1 + _NOISE_SPAN_SIGMAS * noise / _WINDOW
    flaw = Flaw("covered", "shows nothing but noise, as if its shutter were closed") if blank else None
    unseen = np.full_like(survey.detailed, blank)
    return Visibility(flaw=flaw, unseen=unseen, thumbnail=survey.thumbnail, detailed=survey.detailed)
