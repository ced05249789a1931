"""The rig's start: the better of chaining single cameras and factorising them together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from stereo.calibration.bundle.losses import MEDIAN_SQUARED_ERROR, image_noise_px
from stereo.calibration.bundle.model import Bundle
from stereo.calibration.start.factorisation import factorise
from stereo.calibration.start.linking import agreed_board_poses, link_cameras
from stereo.calibration.start.single_camera import seen_centres
from stereo.calibration.views import showing_a_plane
from stereo.geometry import Camera
from stereo.geometry.arrays import Floats
from stereo.geometry.homography import fit_homographies, poses_from_homographies, row_medians
from stereo.geometry.lens_models import CX, CY, FX, FY

_FACTORISED_VIEWS = 24
_JUMBLED_RATIO = 10.0


@dataclass(frozen=True, eq=False)
class RigStart:
    bundle: Bundle
    """Its pixels are in one corner order for each view."""
    method: str
    """ "zhang" or "factorisation"."""
    reordered: NDArray[np.bool_]
    """(C, V)"""
    alone_px: Floats
    """(C, V): each image's noise about a homography of its own, which the other cameras can't spoil."""


def start_rig(
    cameras: Sequence[Camera],
    names: Sequence[str],
    pixels: Floats,
    points: Floats,
    symmetries: Sequence[NDArray[np.intp]],
) -> RigStart:
    """Place cameras whose lenses are roughly known, and the board in each view, from (C, V, N, 2) pixels."""
    rays = np.array([camera.unproject(seen) for camera, seen in zip(cameras, pixels, strict=True)])
    seen = showing_a_plane(rays, points)
    homographies, alone_px = np.tile(np.eye(3), (*seen.shape, 1, 1)), np.full(seen.shape, np.nan)
    homographies[seen], alone_px[seen] = fit_homographies(points[:, :2], rays[seen])
    alone_px *= np.array([[camera.matrix[0, 0]] for camera in cameras]) / np.sqrt(MEDIAN_SQUARED_ERROR)
    poses = np.tile(np.eye(4), (*seen.shape, 1, 1))
    poses[seen] = poses_from_homographies(homographies[seen], seen_centres(rays[seen], points[:, :2]))

    links = link_cameras(poses, seen, points, symmetries, names)
    pixels = np.where(seen[..., None, None], pixels, np.nan)
    for turn, order in enumerate(symmetries[1:], start=1):
        pixels[links.turns == turn] = pixels[links.turns == turn][:, order]
    # An image whose corners are a jumble places the board only if no other can.
    tidy = alone_px <= _JUMBLED_RATIO * row_medians(alone_px)[:, None]
    placing = np.where(tidy.any(axis=0), tidy, seen)
    rig_from_board = agreed_board_poses(links.camera_from_rig, links.camera_from_board, placing, points)
    chained = replace(Bundle.of(cameras, pixels, points, rig_from_board), camera_from_rig=links.camera_from_rig)

    starts = {"zhang": chained}
    if len(cameras) > 1:
        board_turns = (poses[..., :3, :3].mT @ links.camera_from_board[..., :3, :3])[..., :2, :2]
        homographies[..., :2] = homographies[..., :2] @ board_turns
        if factorised := _factorised(chained, homographies):
            starts["factorisation"] = factorised
    method = min(starts, key=lambda name: image_noise_px(starts[name].squared_errors)[1].mean())
    return RigStart(starts[method], method, links.turns > 0, alone_px)


def _factorised(chained: Bundle, homographies: Floats) -> Bundle | None:
    """Factorise homographies onto undistorted rays. Chaining supplies those of images that didn't see the board."""
    seen, points = chained.seen, chained.ideal_points
    homographies = np.where(seen[..., None, None], homographies, chained.camera_from_board[..., :3, [0, 1, 3]])
    best_seen = np.argsort(-seen.sum(axis=0), kind="stable")[: min(_FACTORISED_VIEWS, seen.any(axis=0).sum())]
    factors = factorise(homographies[:, best_seen], float(np.abs(points).max()))
    if factors is None:
        return None
    # The factors' matrices correct those that gave the rays.
    intrinsics = chained.intrinsics.copy()
    intrinsics[:, [CX, CY]] += intrinsics[:, [FX, FY]] * factors.matrices[:, :2, 2]
    intrinsics[:, [FX, FY]] *= factors.matrices[:, [0, 1], [0, 1]]
    views, first = np.arange(seen.shape[1]), seen.argmax(axis=0)
    first_from_board = poses_from_homographies(np.linalg.inv(factors.matrices)[first] @ homographies[first, views])
    rig_from_board = np.linalg.inv(factors.camera_from_rig)[first] @ first_from_board
    camera_from_rig = np.concatenate([np.eye(4)[None], factors.camera_from_rig[1:]])
    return replace(chained, intrinsics=intrinsics, camera_from_rig=camera_from_rig, rig_from_board=rig_from_board)
