"""The fourth step: one defect is one finding, however many frames show it."""

from detection.inspection.tracking.track import Track
from detection.inspection.tracking.tracker import Coverage, Tracker

__all__ = ["Coverage", "Track", "Tracker"]
