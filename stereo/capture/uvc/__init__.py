"""USB webcams and stereo modules, through OpenCV."""

from stereo.capture.uvc.devices import UvcDevice, list_uvc
from stereo.capture.uvc.source import UvcSource

__all__ = ["UvcDevice", "UvcSource", "list_uvc"]
