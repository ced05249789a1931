"""Simple scenes: calibration boards and textured planes."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stereo.calibration.boards import Board
from stereo.geometry import Camera, Pose, Rig
from stereo.simulation.canvas import smooth_noise
from stereo.simulation.scene import OPACITY, Light, Scene, Surface
from stereo.support.errors import InputError

_BOARD_TEXELS = 1200
_TRIES_PER_VIEW = 500


def facing_pose(position_m: ArrayLike, tilt_rad: float, bearing_rad: float = np.pi / 2, roll_rad: float = 0.0) -> Pose:
    """Place a scene before the rig, tilted about an axis in its own plane: x at a bearing of 0, y at pi / 2."""
    tilt = tilt_rad * np.array([np.cos(bearing_rad), np.sin(bearing_rad), 0])
    return Pose.from_rotation_vector(tilt, position_m) @ Pose.from_rotation_vector([0, 0, roll_rad])


def _opaque(albedo: NDArray[np.floating]) -> NDArray[np.float32]:
    texture = np.zeros((*albedo.shape, 5), np.float32)
    texture[..., :OPACITY], texture[..., OPACITY] = albedo[..., None], 1
    return texture


def wall(behind_m: float, side_m: float, random: np.random.Generator) -> Surface:
    """A dull, mottled backdrop."""
    albedo = random.uniform(0.25, 0.45) + 0.03 * smooth_noise(random, (256, 256), 5)
    return Surface(corner_m=(-side_m / 2, -side_m / 2, behind_m), texel_m=side_m / 256, texture=_opaque(albedo))


def plane_scene(
    distance_m: float = 1.0, *, tilt_rad: float = 0.0, bearing_rad: float = np.pi / 2, seed: int = 0
) -> Scene:
    """A plane, twice as wide as it is far, with random texture at several scales."""
    random = np.random.default_rng(seed)
    texels = 1200
    albedo = 0.5 + 0.09 * sum(smooth_noise(random, (texels, texels), grain) for grain in (2, 5, 15))
    plane = Surface(
        corner_m=(-distance_m, -distance_m, 0), texel_m=2 * distance_m / texels, texture=_opaque(np.clip(albedo, 0, 1))
    )
    return Scene(surfaces=(plane,), rig_from_scene=facing_pose((0, 0, distance_m), tilt_rad, bearing_rad))


def board_scene(
    board: Board, rig_from_board: Pose, *, sag: float = 0.0, rays_per_side: int = 3, seed: int = 0
) -> Scene:
    """A printed board before a wall.

    Args:
        sag: How far the middle of the board bows towards the cameras, as a share of its width.
            `sagged_points_m` gives the true points.
    """
    random = np.random.default_rng(seed)
    width_m = float(np.ptp(board.points_m[:, 0]))
    texel_m = float(np.ptp(board.points_m, axis=0).max()) / _BOARD_TEXELS
    ink, (left_m, top_m) = board.pattern(1 / texel_m)
    height_m = None
    if sag:
        x_m = left_m + (np.arange(ink.shape[1]) + 0.5) * texel_m
        height_m = np.tile(_bow_m(board, x_m, sag).astype(np.float32), (len(ink), 1))
    texture = _opaque(0.08 + ink * np.float32(0.8 / 255))
    print_ = Surface(corner_m=(left_m, top_m, 0), texel_m=texel_m, texture=texture, height_m=height_m)
    x, y = random.uniform(-2, 3, 2) * width_m
    return Scene(
        surfaces=(print_, wall(width_m / 4, 30 * width_m, random)),
        rig_from_scene=rig_from_board,
        light=Light(position_m=(x, y, -4 * width_m)),
        rays_per_side=rays_per_side,
    )


def _bow_m(board: Board, x_m: NDArray[np.floating], sag: float) -> NDArray[np.float64]:
    first, last = board.points_m[:, 0].min(), board.points_m[:, 0].max()
    return np.asarray(4 * sag * (x_m - first) * (last - x_m) / (last - first), np.float64)


def sagged_points_m(board: Board, sag: float) -> NDArray[np.float64]:
    """The true (N, 3) points of a board that `board_scene` bows."""
    return board.points_m - np.outer(_bow_m(board, board.points_m[:, 0], sag), [0, 0, 1])


def board_poses(rig: Rig, board: Board, views: int, seed: int = 0, *, max_tilt_rad: float = 0.7) -> list[Pose]:
    """Draw varied poses, each `rig_from_board`, in which every camera sees the whole board."""
    random = np.random.default_rng(seed)
    camera = rig[rig.names[0]]
    low, high = board.points_m.min(axis=0), board.points_m.max(axis=0)
    margin = 1.6 * (high - low)[:2] / np.subtract(board.grid_size, 1)
    xs, ys = np.linspace(low[:2] - margin, high[:2] + margin, 3).T
    outline = np.array([(x, y, 0) for x in xs for y in ys])
    centred_from_board = Pose(np.eye(3), -(low + high) / 2)

    poses = []
    for _ in range(views * _TRIES_PER_VIEW):
        span_px = random.uniform(0.25, 0.6) * max(camera.image_size)
        distance_m = camera.matrix[0, 0] * (high - low).max() / span_px
        centre_m = distance_m * camera.unproject(random.uniform(0.12, 0.88, 2) * camera.image_size)
        if np.isnan(centre_m).any():
            continue
        tilt_rad = max_tilt_rad * np.sqrt(random.uniform(0.05, 1))
        camera_from_centred = facing_pose(centre_m, tilt_rad, random.uniform(0, 2 * np.pi), random.normal(0, 0.2))
        rig_from_board = camera.camera_from_rig.inverse() @ camera_from_centred @ centred_from_board
        if all(_sees_whole(viewer, rig_from_board, outline) for viewer in rig.values()):
            poses.append(rig_from_board)
        if len(poses) == views:
            return poses
    raise InputError("The cameras share too little of their view to see this board whole. Try another size of board.")


def _sees_whole(camera: Camera, rig_from_board: Pose, outline: NDArray[np.float64]) -> bool:
    camera_from_board = camera.camera_from_rig @ rig_from_board
    points = camera_from_board.apply(outline)
    squareness = points @ camera_from_board.rotation[:, 2] / np.linalg.norm(points, axis=1)
    return bool(squareness.min() > 0.35 and camera.sees(camera.project(points)).all())
