"""Where in a photo a defect could have been seen, and whether that is enough of it."""

from detection.visibility.judging import Flaw, FlawCause, Visibility, judge_image
from detection.visibility.limits import Quality

__all__ = ["Flaw", "FlawCause", "Quality", "Visibility", "judge_image"]
