"""Where in a photo a defect could have been seen, and whether that is enough of it."""

from detection.visibility.flaws import Flaw
from detection.visibility.judging import Visibility, judge_image, judge_stretched
from detection.visibility.limits import Quality

__all__ = ["Flaw", "Quality", "Visibility", "judge_image", "judge_stretched"]
