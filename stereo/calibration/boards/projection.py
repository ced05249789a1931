"""Smooth maps from a board to its image, which tell how the print is bent around each point.

A map only gives the shape of a point's neighbourhood. No point is ever moved towards it.
"""

from collections.abc import Callable

import numpy as np

from stereo.geometry import Camera
from stereo.geometry.arrays import Floats
from stereo.geometry.homography import fit_homographies

Projection = Callable[[Floats], Floats]
"""From (..., 2) metres on the board to (..., 2) pixels."""


def free_form_projection(plane_m: Floats, pixels: Floats) -> Projection:
    """Fit a polynomial through (N, 2) seen points, for when the lens is unknown."""
    lines = [set(axis) for axis in plane_m.T.tolist()]
    middle = np.array([[(max(axis) + min(axis)) / 2] for axis in lines])
    half_size = np.array([[(max(axis) - min(axis)) / 2 + 1e-12] for axis in lines])
    powers = [6 if len(axis) >= 12 and len(plane_m) >= 100 else min(4, len(axis)) for axis in lines]

    def terms(points_m: Floats) -> Floats:
        """Give each product of a power of x and a power of y, (terms, points)."""
        ladder = np.ones((max(powers), 2, points_m.size // 2))
        ladder[1] = (points_m.reshape(-1, 2).T - middle) / half_size
        for power in range(2, len(ladder)):
            ladder[power] = ladder[power - 1] * ladder[1]
        return (ladder[: powers[0], None, 0] * ladder[: powers[1], 1]).reshape(-1, ladder.shape[2])

    design = terms(plane_m)
    damping = np.full(powers, 1e-4)
    damping[:2, :2] = 1e-12
    coefficients = np.linalg.solve(design @ design.T + np.diag(damping.ravel()), design @ pixels)
    return lambda points_m: (terms(points_m).T @ coefficients).reshape(points_m.shape)


def lens_projection(plane_m: Floats, pixels: Floats, camera: Camera) -> Projection:
    """Fit a plane's perspective through a known lens to (N, 2) seen points."""
    middle = plane_m.mean(axis=0)
    (homography,), _ = fit_homographies(plane_m - middle, camera.unproject(pixels)[None])
    return lambda points_m: camera.project((points_m - middle) @ homography[:, :2].T + homography[:, 2])


def corner_bias_px(project: Projection, plane_m: Floats, reach_m: Floats) -> Floats:
    """Find how far straight lines, fitted to two curved edges, cross from the true corner.

    Args:
        reach_m: (N, 2) the root mean square distance at which the row's edge and the column's were fitted.
    """
    steps = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]])[:, None]
    around = project(plane_m + steps * reach_m) @ [1, 1j]
    centre, ahead, behind = around[0], around[1:3], around[3:]
    tangents, bows = ahead - behind, (ahead + behind) / 2 - centre
    aside = (tangents.conj() * bows).imag
    bias = (aside[0] * tangents[1] - aside[1] * tangents[0]) / (tangents[0].conj() * tangents[1]).imag
    return np.column_stack([bias.real, bias.imag])


def disc_bias_px(project: Projection, plane_m: Floats, radius_m: Floats) -> Floats:
    """Find how far the centroid of a disc's image lies from the image of its centre, given (N, 2) semi-axes."""
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    ring = np.column_stack([np.cos(angles), np.sin(angles)])[:, None]
    outline = project(plane_m + ring * radius_m) - project(plane_m)
    following = np.roll(outline, -1, axis=0)
    areas = (outline[..., 0] * following[..., 1] - outline[..., 1] * following[..., 0])[..., None]
    return np.asarray(((outline + following) * areas).sum(axis=0) / (3 * areas.sum(axis=0)))
