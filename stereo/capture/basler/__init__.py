"""Basler cameras, through pypylon."""

from stereo.support.extras import needs_extra

with needs_extra("basler"):
    from stereo.capture.basler.bus import Bus
    from stereo.capture.basler.source import BaslerSource

__all__ = ["BaslerSource", "Bus"]
