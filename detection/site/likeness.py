"""Second opinions from the pictures, where two sightings' measures alone may mislead."""

from functools import cache, cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.findings import Finding
from detection.reporting.pictures import outline_in_image
from detection.site.baselines import Mask
from detection.site.comparing import BaselineView, Comparison, compare
from detection.site.comparing.maps import widened
from detection.site.history import History
from detection.site.records import Sighting
from detection.site.store import PICTURES
from stereo.formats.images import to_rgb8
from stereo.mapping.keyframes import reduced

_RING_PX = 8  # of the surface around a spot, which gives each picture's light
_FAR_NEARER = 0.3  # as a ratio of squared distances. Two like lamps alone bring it down to about 0.5.


class Likeness:
    """A view, set against the one that was kept of an earlier visit."""

    def __init__(self, view: BaselineView, earlier: BaselineView) -> None:
        self._view, self._earlier = view, earlier
        self.comparison = compare(view.keyframe, [earlier], near=view.asset_from_rig, min_size_m=0)

    def looks_the_same(self, finding: Finding) -> bool | None:
        """Whether nothing has changed within a finding's box. None if the earlier view shows none of it."""
        left, top, right, bottom = finding.xyxy.clip(0).round().astype(int)
        window, changes = np.s_[top : bottom + 1, left : right + 1], self.comparison.changes
        if any(outline is not None and np.asarray(outline)[window].any() for outline in changes.outlines or ()):
            return False
        return None if changes.unseen is None or changes.unseen[window].all() else True

    def adds_nothing(self, finding: Finding, earlier: Finding | None, to_baseline: Comparison) -> bool:
        """Whether a finding was there already. Given an earlier one, only what it adds, and could show, counts.

        Light and cables make an outline take in now more and now less of a faint defect. So the part that it has
        gained is looked up in the earlier picture: it was there if that is far nearer to this than to the baseline.
        """
        if not self.comparison.shown or not to_baseline.shown:
            return False
        overlay, spot = self.comparison.shown[0], _mask(self._view, finding)
        gained = spot if earlier is None else spot & ~widened(overlay.warp(_mask(self._earlier, earlier)), 1)
        shown = gained & overlay.shared
        if earlier is not None and (not gained.any() or (earlier.cut_off and shown.sum() <= gained.sum() / 2)):
            return True
        ring = widened(spot, _RING_PX) & ~widened(spot, 2) & overlay.shared
        if not (shown.any() and ring.any()):
            return False
        baseline = reduced(to_baseline.before, self._view.keyframe.shrink)
        good, then, now = (
            (levels := _levels(image))[shown] - np.median(levels[ring], axis=0)
            for image in (baseline, self._then, self._view.image)
        )
        return bool(np.sum((then - now) ** 2) < _FAR_NEARER * np.sum((then - good) ** 2))

    @cached_property
    def _then(self) -> NDArray[np.uint8]:
        return self.comparison.shown[0].warp(self._earlier.image)


class SecondOpinions:
    """Compares each pair of an asset's views once, however many defects they show."""

    def __init__(self, history: History) -> None:
        read = history.records.store.read
        self._likeness = cache(lambda view, name: Likeness(view, BaselineView.from_bytes(read(PICTURES, name), name)))
        self._to_baseline = cache(lambda view: compare(view.keyframe, history.baseline.views, near=view.asset_from_rig))

    def likeness(self, view: BaselineView, earlier: Sighting) -> Likeness:
        assert earlier.pictures is not None
        return self._likeness(view, earlier.pictures.view)

    def adds_nothing(self, view: BaselineView, finding: Finding, earlier: Sighting) -> bool:
        """Whether all that a finding has beyond an earlier sighting was in that one's picture, or out of its view."""
        return self.likeness(view, earlier).adds_nothing(finding, earlier.finding, self._to_baseline(view))

    def was_there(self, view: BaselineView, finding: Finding, earlier: Sighting) -> bool:
        """Whether the picture of another defect already shows a finding."""
        if earlier.pictures is None:
            return False
        return self.likeness(view, earlier).adds_nothing(finding, None, self._to_baseline(view))


def _mask(view: BaselineView, finding: Finding) -> Mask:
    corners = outline_in_image(finding) / view.keyframe.shrink
    return view.mask_of(np.concatenate([corners, corners[-1:], corners[-1:]]))  # A thin outline may have two corners.


def _levels(image: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Logarithms, in which another lamp is an offset. The blur forgives half a pixel of misalignment."""
    return np.log(cv2.GaussianBlur(to_rgb8(image).astype(np.float32), (0, 0), 0.7) + 8)
