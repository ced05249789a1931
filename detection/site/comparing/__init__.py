"""Comparing a view with an asset's baseline."""

from detection.site.comparing.baseline import BaselineView
from detection.site.comparing.comparison import CHANGE_LABELS, Comparison, compare
from detection.site.comparing.coverage import seen_share
from detection.site.comparing.lining_up import Alignment, line_up
from detection.site.comparing.zones import accept, learn_zones

__all__ = [
    "CHANGE_LABELS",
    "Alignment",
    "BaselineView",
    "Comparison",
    "accept",
    "compare",
    "learn_zones",
    "line_up",
    "seen_share",
]
