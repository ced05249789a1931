"""The tracks of one asset: begun, continued, and ruled out."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from detection.findings import Finding
from detection.inspection.detecting import Search
from detection.inspection.tracking.matching import match
from detection.inspection.tracking.track import Track
from stereo.geometry import Camera
from stereo.geometry.arrays import Floats

NEAR_M = 0.5
"""Only what lies this near is compared, which keeps the work in step with the findings."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Coverage:
    """What a frame set shows well enough for a thing's absence to count.

    Attributes:
        unseen: A mask to stretch over the image.
        camera: The reference camera with the asset's frame for its rig's, if the asset's pose is known.
    """

    size: tuple[int, ...]
    unseen: NDArray[np.bool_]
    camera: Camera | None = None

    def shows_pixel(self, pixel: Floats) -> bool:
        share = pixel / self.size
        if not ((share >= 0) & (share < 1)).all():
            return False
        column, row = (share * self.unseen.shape[::-1]).astype(int)
        return not self.unseen[row, column]

    def shows_position(self, position_in_asset_m: Floats | None) -> bool:
        if self.camera is None or position_in_asset_m is None:
            return False
        return self.shows_pixel(self.camera.project(self.camera.camera_from_rig.apply(position_in_asset_m)))


class _Grid:
    """Tracks, filed by positions."""

    def __init__(self) -> None:
        self._cells: defaultdict[tuple[int, ...], dict[Track, None]] = defaultdict(dict)

    def add(self, track: Track, position_m: Floats | None) -> None:
        if position_m is not None:
            self._cells[_cell(position_m)][track] = None

    def near(self, positions_m: Iterable[Floats | None]) -> list[Track]:
        """Give every track within `NEAR_M` of any position, and some more. Those ruled out are forgotten."""
        cells = {_cell(position) for position in positions_m if position is not None}
        around = {near for cell in cells for near in product(*((index - 1, index, index + 1) for index in cell))}
        filed = sorted(cell for cell in around if cell in self._cells)
        for cell in filed:
            self._cells[cell] = {track: None for track in self._cells[cell] if not track.ruled_out}
        return [track for cell in filed for track in self._cells[cell]]


def _cell(position_m: Floats) -> tuple[int, ...]:
    return tuple((position_m // NEAR_M).astype(int).tolist())


class Tracker:
    """Follows the findings of one asset. Those of two viewpoints are fused only by their positions on the asset."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self._tracks: dict[Track, None] = {}
        self._viewpoint = 0
        self._here: list[Track] = []
        self._grids: defaultdict[int | None, tuple[_Grid, _Grid]] = defaultdict(lambda: (_Grid(), _Grid()))

    @property
    def tracks(self) -> list[Track]:
        """What is confirmed, and what the frames so far have neither confirmed nor ruled out."""
        return list(self._tracks)

    @property
    def seen_from_here(self) -> list[Track]:
        """The tracks of the latest viewpoint."""
        return self._here

    def update(
        self, sightings: Sequence[Finding], viewpoint: int, coverage: Coverage | None, scene: int | None = None
    ) -> list[Track]:
        """Take in one frame set, and return the track of each sighting. Without `coverage`, it rules nothing out.

        Args:
            scene: Numbers the frame of the positions on the asset, if only the scene gave it.
        """
        by_position, unconfirmed_by_eye = self._grids[scene]
        eye_m = coverage.camera.position_in_rig_m if coverage and coverage.camera else None
        if viewpoint != self._viewpoint:
            self._viewpoint, self._here = viewpoint, []
        nearby = by_position.near(sighting.position_in_asset_m for sighting in sightings)
        matches = match(sightings, list(dict.fromkeys(self._here + nearby)), viewpoint)

        touched = []
        for index, sighting in enumerate(sightings):
            if (track := matches.get(index)) is None:
                track = Track(sighting, viewpoint, self._search, scene)
                self._tracks[track] = None
            else:
                track.add(sighting, viewpoint, scene)
            by_position.add(track, sighting.position_in_asset_m)
            unconfirmed_by_eye.add(track, None if track.confirmed else eye_m)
            touched.append(track)

        if coverage is not None:
            # Only a view from about the same place rules a sighting out. From afar or behind, it would not show.
            self._count_misses({*self._here, *unconfirmed_by_eye.near([eye_m])} - set(touched), coverage)
        self._here = [track for track in dict.fromkeys(self._here + touched) if not track.ruled_out]
        return touched

    def _count_misses(self, absent: Iterable[Track], coverage: Coverage) -> None:
        for track in (track for track in absent if not track.confirmed):
            if track.viewpoint == self._viewpoint:
                track.missed += coverage.shows_pixel(track.latest.xyxy.reshape(2, 2).mean(axis=0))
            else:
                track.missed += coverage.shows_position(track.latest.position_in_asset_m)
            if track.ruled_out:
                del self._tracks[track]
