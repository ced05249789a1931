"""The tensor-based start: all cameras at once, from the rank-4 structure of their homographies.

After Ueshiba and Tomita (ICCV 2003). The homography of board j in camera i is P_i·Q_j up to scale, where P_i = K_i·[R_i
t_i] and Q_j = [r1 r2 t; 0 0 1]. Once the scales agree, the (cameras, views, 3, 3) tensor unfolds to a matrix of rank 4.
"""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from stereo.calibration.start import zhang
from stereo.geometry.arrays import Floats
from stereo.geometry.homography import poses_from_homographies
from stereo.geometry.rotations import nearest_rotation, rigid_matrix


@dataclass(frozen=True, eq=False)
class Factors:
    matrices: Floats
    """(cameras, 3, 3)"""
    camera_from_rig: Floats
    """(cameras, 4, 4)"""


def factorise(homographies: Floats, board_size_m: float) -> Factors | None:
    """Split (cameras, views, 3, 3) homographies, from a centred board onto coordinates of about unit size.

    Returns:
        None if no real cameras fit.
    """
    cameras, views = homographies.shape[:2]
    tensor = homographies * [board_size_m, board_size_m, 1.0]
    determinants = np.linalg.det(tensor)
    if not np.all(np.abs(determinants) > 0):
        return None
    tensor = _with_agreeing_scales(tensor / np.cbrt(determinants)[..., None, None])
    left, strengths, right = np.linalg.svd(tensor.swapaxes(1, 2).reshape(3 * cameras, 3 * views), full_matrices=False)
    projections = (left[:, :4] * strengths[:4]).reshape(cameras, 3, 4)

    # In this basis the first camera is [I 0], so the top of each Q is that camera's homography.
    basis = np.vstack([projections[0], np.linalg.svd(projections[0])[2][3]])
    planes = (basis @ right[:4]).reshape(4, views, 3).swapaxes(0, 1)
    matrix = zhang.camera_matrix(planes[:, :3])
    if matrix is None:
        return None
    metric = np.linalg.inv(matrix) @ planes[:, :3]
    scales = np.linalg.norm(metric[..., :2], axis=(1, 2)) / np.sqrt(2)
    boards = poses_from_homographies(metric)[..., [0, 1, 3]]
    last_row = np.linalg.lstsq(boards.mT.reshape(-1, 4), (planes[:, 3] / scales[:, None]).ravel())[0]
    projections = projections @ np.linalg.inv(basis) @ np.vstack([np.column_stack([matrix, np.zeros(3)]), last_row])
    return _split(projections, board_size_m)


def _with_agreeing_scales(tensor: Floats) -> Floats:
    """Scale each block so that the loop through the first camera and first board is the identity plus rank one."""
    loops = tensor[:1] @ np.linalg.inv(tensor) @ tensor[:, :1] @ np.linalg.inv(tensor[0, 0])
    g = np.moveaxis(loops, (2, 3), (0, 1))
    orders = list(permutations(range(3)))
    numerator = sum(g[a, b] * (g[a, b] * g[c, c] - g[a, c] * g[c, b]) for a, b, c in orders)
    denominator = sum(g[a, b] ** 2 for a, b, _ in orders)
    # A board in the first board's plane gives a diagonal loop, whose scale is its diagonal.
    slight = 1e-12
    return tensor * ((numerator + slight * np.trace(g) / 3) / (denominator + slight))[..., None, None]


def _split(projections: Floats, unit_m: float) -> Factors | None:
    projections = projections * np.sign(np.linalg.det(projections[..., :3]))[:, None, None]
    # Cholesky's factor of M·Mᵀ, taken with the axes reversed, is the upper-triangular K of M = K·R.
    try:
        matrices = np.linalg.cholesky((projections[..., :3] @ projections[..., :3].mT)[:, ::-1, ::-1])[:, ::-1, ::-1]
    except np.linalg.LinAlgError:
        return None
    motions = np.linalg.solve(matrices, projections)
    poses = rigid_matrix(nearest_rotation(motions[..., :3]), motions[..., 3] * unit_m)
    return Factors(matrices / matrices[:, 2:, 2:], poses)
