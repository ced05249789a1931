"""Where the rig stands, and which assets it shows from there. This is the one place that names a finding's asset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from detection.inspection.memory import Claim, Compared
from detection.inspection.quality import same_view
from detection.inspection.tags import AssetPose, Tag
from stereo.geometry import Pose
from stereo.geometry.arrays import Floats

# Supplied poses that differ by less than this, in metres and in radians, are of a rig that stood still.
_STILL = 0.002


@dataclass(frozen=True, eq=False, kw_only=True)
class Viewpoint:
    """A stretch of frame sets in which the rig stood still.

    Attributes:
        number: Counts a source's viewpoints from 1. A spoiled frame set has 0.
        untagged: The asset in view if no tag is.
        tags: By asset, each tag that any of its frame sets showed.
        poses: By asset, where it stands, if that is known.
    """

    number: int = 0
    untagged: str
    tags: Mapping[str, Tag] = field(default_factory=dict)
    poses: Mapping[str, AssetPose] = field(default_factory=dict)

    @property
    def assets(self) -> list[str]:
        return list(self.tags) or [self.untagged]

    def faces(self, asset: str) -> bool:
        """Whether the view is of this asset, which a tag at its rim doesn't show."""
        return asset not in self.tags or not self.tags[asset].at_rim

    def lined_up(self, compared: Sequence[Compared]) -> "Viewpoint":
        """Take the name and the poses that a site gave. Its frames may not be those of the tags or supplied poses."""
        untagged = compared[0].asset if compared and not self.tags else self.untagged
        return replace(self, untagged=untagged, poses={one.asset: one.pose for one in compared})

    def asset_at(self, xyxy: Floats) -> str:
        """Name the asset whose tag lies nearest to a box in the image."""
        centre = xyxy.reshape(2, 2).mean(axis=0)
        return min(self.tags, key=lambda name: np.hypot(*(self.tags[name].centre_px - centre)), default=self.untagged)

    def neighbours_at(self, xyxy: Floats) -> list[str]:
        """Name the other assets that a box may lie on: it is over a third of the way from its tag to theirs."""
        if len(self.tags) < 2:
            return []
        own = self.tags[self.asset_at(xyxy)].centre_px
        to_box = xyxy.reshape(2, 2).mean(axis=0) - own
        ways = {name: tag.centre_px - own for name, tag in self.tags.items()}
        return [name for name, way in ways.items() if to_box @ way > way @ way / 3]


class Viewpoints:
    """Follows the rig through one source's usable frame sets. Until it moves, a tag or pose holds in those without.

    Args:
        posed: Whether the source supplies poses, though perhaps not for its first frame sets.
        is_stated: Whether the user gave the name `untagged`.
    """

    def __init__(self, untagged: str, posed: bool = False, is_stated: bool = False) -> None:
        self._is_stated = is_stated
        self._current = Viewpoint(untagged=untagged)
        self._thumbnail: NDArray[np.uint8] | None = None
        self._size = (0, 0)
        self._supplied: Pose | None = None
        self._any_supplied = posed

    def follow(
        self, thumbnail: NDArray[np.uint8], size: tuple[int, int], tags: Sequence[Tag], asset_from_rig: Pose | None
    ) -> Viewpoint:
        """Give the viewpoint of the next frame set."""
        if size != self._size or self._has_moved(thumbnail, tags, asset_from_rig):
            self._current = Viewpoint(number=self._current.number + 1, untagged=self._current.untagged)
            self._thumbnail, self._size, self._supplied = thumbnail, size, None
        self._supplied = self._supplied or asset_from_rig
        self._any_supplied |= asset_from_rig is not None

        known = self._current.tags
        self._current = replace(
            self._current, tags={**known, **{tag.asset: tag for tag in tags if tag.pose or tag.asset not in known}}
        )
        return replace(self._current, poses=self._poses())

    def claims(self, viewpoint: Viewpoint) -> list[Claim]:
        """What the latest viewpoint is said to show, for a site to check."""
        poses = {name: pose.asset_from_rig for name, pose in viewpoint.poses.items()}
        return [
            Claim(
                asset=name,
                is_stated=self._is_stated or name in viewpoint.tags,
                asset_from_rig=poses.get(name),
                anchor="poses" if self._any_supplied else "tag",
            )
            for name in viewpoint.assets
        ]

    def of_spoiled(self, tags: Sequence[Tag]) -> Viewpoint:
        """A spoiled image can't show whether the rig has moved, so only its own tags say what was in view."""
        return Viewpoint(untagged=self._current.untagged, tags={tag.asset: tag for tag in tags})

    def _has_moved(self, thumbnail: NDArray[np.uint8], tags: Sequence[Tag], asset_from_rig: Pose | None) -> bool:
        # Cabinets in a row look alike, so the image alone can miss a move that tags and poses show.
        if tags and self._current.tags and not any(tag.asset in self._current.tags for tag in tags):
            return True
        if asset_from_rig and self._supplied and np.abs(asset_from_rig.matrix - self._supplied.matrix).max() > _STILL:
            return True
        return self._thumbnail is None or not same_view(self._thumbnail, thumbnail)

    def _poses(self) -> dict[str, AssetPose]:
        if self._any_supplied:  # Their origin is not a tag's, so the two kinds can't be mixed.
            return dict.fromkeys(self._current.assets, AssetPose(self._supplied)) if self._supplied else {}
        return {name: tag.pose for name, tag in self._current.tags.items() if tag.pose}
