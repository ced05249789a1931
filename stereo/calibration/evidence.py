"""A fitted rig, with all that it was fitted to."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stereo.calibration.bundle.losses import Loss
from stereo.calibration.bundle.solver import Adjustment
from stereo.calibration.observations import LeftOut, Observations
from stereo.geometry import Pose, Rig
from stereo.geometry.arrays import Floats

Fault = Literal["too few corners", "corners don't fit the board", "out of step"]
_EXPLAINED: dict[Fault, str] = {
    "too few corners": "it shows too few corners, or only one line of them",
    "corners don't fit the board": "its corners don't fit the board: it may have been bent, blurred or partly hidden",
    "out of step": "it is out of step with another camera: the board moved, or the photos are not of one moment",
}


class SetAside(NamedTuple):
    camera: str
    view: str
    fault: Fault


class Outlier(NamedTuple):
    camera: str
    view: str
    corner: int
    error_px: float


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a verdict and a report are made from."""

    rig: Rig
    observations: Observations = field(repr=False)
    """The corners that were fitted: from photos, those measured again once the lenses were known."""
    dropped: tuple[SetAside, ...]
    """The images that showed the board, but were not used."""
    reordered: tuple[tuple[str, str], ...]
    """The camera and view of each image whose corners were counted from another end than in the view's first."""
    start: str
    """The closed-form start that fitted better, and was refined: "zhang" or "factorisation"."""
    lens_scores_px: Mapping[str, Mapping[str, float]]
    """By camera, the held-out error of each lens model that "auto" compared. Empty where Brown left nothing to gain."""
    fit: Adjustment = field(repr=False)
    loss: Loss = field(repr=False)
    poses: NDArray[np.intp] = field(repr=False)
    """A number for each view, shared by the repeats of one pose; -1 if the view was not used."""

    @property
    def pixels(self) -> Floats:
        """(cameras, views, corners, 2), in one corner order for each view; NaN where unseen or dropped."""
        return self.fit.bundle.pixels

    @property
    def residuals_px(self) -> Floats:
        """Projected minus observed `pixels`."""
        return self.fit.bundle.residuals_px

    @property
    def inliers(self) -> NDArray[np.bool_]:
        """(cameras, views, corners): the corners that were kept."""
        return self.fit.weights.trust > 0

    @property
    def rms_px(self) -> float:
        """The root of the mean of dx² + dy² over the kept corners."""
        return float(np.sqrt(self.fit.bundle.squared_errors[self.inliers].mean()))

    @property
    def outliers(self) -> float:
        """The share of the corners found that were dropped, alone or with their image."""
        found = sum(np.sum(~np.isnan(pixels[..., 0])) for pixels in self.observations.pixels.values())
        return float(1 - self.inliers.sum() / found)

    @property
    def outlier_corners(self) -> tuple[Outlier, ...]:
        """The corners dropped from images that were used, numbered as in `pixels`."""
        errors = np.sqrt(self.fit.bundle.squared_errors)
        return tuple(
            Outlier(self.rig.names[camera], self.observations.keys[view], corner, float(errors[camera, view, corner]))
            for camera, view, corner in np.argwhere(~self.inliers & ~np.isnan(errors)).tolist()
        )

    @property
    def left_out(self) -> tuple[LeftOut, ...]:
        """Every photo that was not used, with its reason: those that gave no points, then those in `dropped`."""
        photos, views = self.observations.photos, {key: view for view, key in enumerate(self.observations.keys)}
        dropped = (
            LeftOut(camera, photos.get(camera, {}).get(views[key], f"view {key}"), _EXPLAINED[fault])
            for camera, key, fault in self.dropped
        )
        return (*self.observations.left_out, *dropped)

    @property
    def view_counts(self) -> dict[str, int]:
        """How many views of each camera were used."""
        return dict(zip(self.rig.names, self.fit.bundle.seen.sum(axis=1).tolist(), strict=True))

    @property
    def board_points_m(self) -> Floats:
        """(corners, 3): the board as it was found to be, in the frame of `board.points_m`."""
        return self.fit.bundle.points + self.observations.board.points_m.mean(axis=0)

    @property
    def rig_from_board(self) -> dict[str, Pose]:
        """The board's pose in each view that was used, by key."""
        centred_from_board = Pose(np.eye(3), -self.observations.board.points_m.mean(axis=0))
        return {
            self.observations.keys[view]: Pose.from_matrix(self.fit.bundle.rig_from_board[view]) @ centred_from_board
            for view in np.flatnonzero(self.poses >= 0).tolist()
        }
