"""Any GenICam camera, through its maker's GenTL producer and Harvesters."""

from stereo.support.extras import needs_extra

with needs_extra("gentl"):
    from stereo.capture.gentl.producer import Producer
    from stereo.capture.gentl.source import GentlSource

__all__ = ["GentlSource", "Producer"]
