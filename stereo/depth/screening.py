"""Keeping frame sets that a rig doesn't fit from being measured."""

import logging
from collections.abc import Iterable, Iterator

from stereo.depth.drift import Drift, check_drift
from stereo.depth.rectified import RectifiedFrames
from stereo.support.errors import UnfitRigError

logger = logging.getLogger(__name__)


def where_rig_fits(frame_sets: Iterable[RectifiedFrames], left_out: dict[str, Drift]) -> Iterator[RectifiedFrames]:
    """Check each frame set, and pass on those that give no sign of an unfit rig.

    A rig that fitted at first may be knocked later. The sets from then on, until one fits again, go into `left_out`.

    Raises:
        UnfitRigError: The rig is unfit for the first set that has detail enough to tell.
    """
    has_fitted, fault = False, None
    for frames in frame_sets:
        drift = check_drift(frames)
        if drift.unfit and not has_fitted:
            raise UnfitRigError(
                f"The rig doesn't fit frame set {frames.key}, so its depth would be wrong. {drift.reason}"
            )
        if drift.unfit:
            if fault is None:
                logger.warning("Frame sets are left out from %s on. %s", frames.key, drift.reason)
            fault = drift
        elif drift.matches:
            has_fitted, fault = True, None
        if fault is None:
            yield frames
        else:
            left_out[frames.key] = fault
