"""From a box in an image to a place in metres."""

from detection.inspection.locating.places import locate, neighbourhoods

__all__ = ["locate", "neighbourhoods"]
