"""Which pictures of an asset are kept for the report."""

from collections.abc import Sequence
from dataclasses import replace

from detection.findings import Finding
from detection.inspection.inspector import FrameResult
from detection.inspection.tracking import Track
from detection.reporting.pictures import Crop, Overview

MAX_VIEWPOINTS_IN_3D = 4
"""A 3D view takes the depth of a whole image, and three times a photo's bytes."""
# A still rig's unseen share wavers by less than this, which is no reason for a new photo.
_NOTABLY_MORE_UNSEEN = 0.01


class Album:
    """Keeps a photo and a close-up of each confirmed finding, and a photo of the frame set that showed least."""

    def __init__(self, asset: str) -> None:
        self._asset = asset
        self.crops: dict[str, Crop] = {}
        self._photos: dict[str, tuple[int, Overview]] = {}  # By finding's id, with the viewpoint.
        self._in_3d: set[int] = set()
        self._poorest: Overview | None = None
        self._poorest_unseen = -1.0

    def add(self, result: FrameResult, sighted: Sequence[tuple[Track, Finding]] = ()) -> None:
        """Take in a frame set, with the tracks that it has just added its sightings to."""
        if result.image is None:
            return
        viewpoint, photo = result.viewpoint.number, None
        at_home = [(track, sighting) for track, sighting in sighted if track.confirmed and track.home == viewpoint]
        for track, sighting in at_home:
            if track.best is sighting:
                self.crops[track.id] = Crop.of(sighting, result.image, result.depth)

        # What comes and goes before a still rig stays on the earlier photo that shows it.
        if any(track.id not in self._photos or self._photos[track.id][0] != viewpoint for track, _ in at_home):
            photo = self._photograph(result, in_3d=any(track.is_defect for track, _ in at_home))
            self._photos |= {track.id: (viewpoint, photo) for track, _ in at_home}

        unseen = 1.0 if result.problem else result.unseen_share or 0.0
        if unseen > self._poorest_unseen + _NOTABLY_MORE_UNSEEN:
            self._poorest, self._poorest_unseen = photo or self._photograph(result, in_3d=False), unseen

    def _photograph(self, result: FrameResult, in_3d: bool) -> Overview:
        assert result.image is not None
        viewpoint = result.viewpoint.number
        has_room = viewpoint in self._in_3d or len(self._in_3d) < MAX_VIEWPOINTS_IN_3D
        if not (in_3d and has_room and result.view and result.camera):
            return Overview.of_image(self._asset, result.key, result.image, result.unseen)
        self._in_3d.add(viewpoint)
        return Overview.of_depth(self._asset, result.key, replace(result.view.depth, image=result.image), result.unseen)

    def overviews(self) -> list[Overview]:
        shown: dict[int, tuple[Overview, list[str]]] = {}
        for finding_id, (_, photo) in self._photos.items():
            shown.setdefault(id(photo), (photo, []))[1].append(finding_id)
        if self._poorest is not None and (not shown or self._poorest_unseen > _NOTABLY_MORE_UNSEEN):
            shown.setdefault(id(self._poorest), (self._poorest, []))
        return [replace(photo, finding_ids=tuple(finding_ids)) for photo, finding_ids in shown.values()]
