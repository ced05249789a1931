"""Where a moving rig is, from the scene itself, so that its sightings of one thing can be fused."""

from dataclasses import replace

from detection.inspection.inspector import FrameResult
from detection.inspection.tags import AssetPose, RegisteredPose
from stereo import mapping
from stereo.geometry import Pose


class Follower:
    """Places viewpoints that no baseline, tag or supplied pose does, from the first that shows anything.

    A rig that stands still, or finds nothing, costs no work.
    """

    def __init__(self) -> None:
        self.has_moved = False
        """Whether a second viewpoint was placed in the first one's frame."""
        self._first: FrameResult | None = None
        self._tracker: mapping.Tracker | None = None
        self._viewpoint = 0
        self._pose: AssetPose | None = None

    def pose(self, result: FrameResult, *, shows_anything: bool) -> AssetPose | None:
        if result.rectified is None or not (shows_anything or self._pose):
            return None
        if self._pose is None:
            self._first, self._pose = result, AssetPose(Pose.identity(), scene=0)
        elif result.viewpoint.number != self._viewpoint:
            if self._first is not None:
                self._place(self._first)
                self._first = None
            placement = self._place(result)
            self.has_moved |= placement.origin == 0
            pose = RegisteredPose.of(placement.origin_from_rig, placement.to_origin)
            self._pose = replace(pose, scene=placement.origin)
        self._viewpoint = result.viewpoint.number
        return self._pose

    def _place(self, result: FrameResult) -> "mapping.Placement":
        assert result.rectified is not None and result.view is not None
        self._tracker = self._tracker or mapping.Tracker()
        return self._tracker(result.rectified, bit_depth=result.view.bit_depth)
