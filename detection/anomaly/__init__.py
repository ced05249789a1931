"""Learning what good looks like, from photos without labels."""

from stereo.support.extras import needs_extra

with needs_extra("detect"):
    from detection.anomaly.learning import Learnt, learn

__all__ = ["Learnt", "learn"]
