"""Outliers, normals, planes and meshes, through Open3D."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stereo.depth.cloud import Mesh, PointCloud
from stereo.geometry.arrays import Floats
from stereo.support.extras import needs_extra

_RIG_ORIGIN = (0.0, 0.0, 0.0)
_MESH_CELLS = 200  # across the bulk of a cloud


@dataclass(frozen=True, eq=False)
class Plane:
    """The points p with `normal · p + distance_m = 0`. The normal faces the rig's origin, `distance_m` away.

    Attributes:
        inliers: The indices of the cloud's points that lie on it.
    """

    normal: Floats
    distance_m: float
    inliers: NDArray[np.intp]


def _open3d() -> Any:
    with needs_extra("cloud", "On Debian or Ubuntu it also needs: apt install libusb-1.0-0 libegl1 libgl1"):
        import open3d
    return open3d


def to_open3d(cloud: PointCloud) -> Any:
    """Copy a cloud into an `open3d.geometry.PointCloud`, in metres, with no cut-off in distance."""
    open3d = _open3d()
    vectors = open3d.utility.Vector3dVector
    copy = open3d.geometry.PointCloud(vectors(cloud.points_in_rig.astype(np.float64)))
    copy.colors = vectors(cloud.colours / 255)
    if cloud.normals is not None:
        copy.normals = vectors(cloud.normals.astype(np.float64))
    return copy


def _from_open3d(points: Any, colours: Any) -> PointCloud:
    return PointCloud(np.array(points), np.rint(255 * np.clip(colours, 0, 1)).astype(np.uint8))


def remove_outliers(cloud: PointCloud, *, neighbours: int = 20, sigmas: float = 2.0) -> PointCloud:
    """Drop points whose neighbours lie unusually far off, allowing for the spacing that grows with distance."""
    if len(cloud) <= neighbours:
        return cloud
    # Drawn in towards a sphere, a cloud is about as dense near as far, and a stray depth still stands off.
    distances_m = np.linalg.norm(cloud.points_in_rig, axis=1, keepdims=True).clip(1e-9)
    drawn_in = cloud.points_in_rig / distances_m * (distances_m / np.median(distances_m)) ** 0.1
    _, kept = to_open3d(PointCloud(drawn_in, cloud.colours)).remove_statistical_outlier(neighbours, sigmas)
    return cloud[np.array(kept, np.intp)]


def with_normals(cloud: PointCloud, viewpoint_m: ArrayLike = _RIG_ORIGIN, *, neighbours: int = 30) -> PointCloud:
    """Add normals that face a viewpoint."""
    copy = to_open3d(replace(cloud, normals=None))
    if not len(cloud):
        return replace(cloud, normals=np.empty((0, 3)))
    copy.estimate_normals(_open3d().geometry.KDTreeSearchParamKNN(neighbours))
    copy.orient_normals_towards_camera_location(np.array(viewpoint_m, np.float64))
    return replace(cloud, normals=np.array(copy.normals))


def find_planes(cloud: PointCloud, *, tolerance_m: float = 0.005, min_share: float = 0.05) -> list[Plane]:
    """Find the planes that each hold at least a share of a cloud's points, largest first."""
    _open3d().utility.random.seed(0)
    planes, rest, fewest = [], np.arange(len(cloud)), max(min_share * len(cloud), 3)
    while len(rest) >= fewest:
        equation, inliers = to_open3d(cloud[rest]).segment_plane(tolerance_m, ransac_n=3, num_iterations=500)
        if len(inliers) < fewest or not np.any(equation[:3]):
            break
        equation = equation * np.copysign(1, equation[3])
        planes.append(Plane(equation[:3], float(equation[3]), rest[inliers]))
        rest = np.delete(rest, inliers)
    return planes


def to_mesh(cloud: PointCloud, viewpoint_m: ArrayLike = _RIG_ORIGIN, *, cell_m: float | None = None) -> Mesh:
    """Join a cloud's points into triangles. Every vertex is measured, and holes stay open.

    Args:
        cell_m: The cloud is first thinned to a point a cell. By default, 200 cells span the bulk of it.
    """
    open3d = _open3d()
    if len(cloud) < 3:
        return Mesh(cloud, np.empty((0, 3), np.int32))
    extent_m = np.ptp(np.percentile(cloud.points_in_rig, [5, 95], axis=0), axis=0).max()
    cell_m = cell_m or max(float(extent_m) / _MESH_CELLS, 1e-6)
    thinned = to_open3d(cloud).voxel_down_sample(cell_m)
    spacing_m = max(cell_m, float(np.median(thinned.compute_nearest_neighbor_distance())))
    vertices = with_normals(_from_open3d(thinned.points, thinned.colors), viewpoint_m)
    radii_m = open3d.utility.DoubleVector([1.5 * spacing_m, 3 * spacing_m])
    mesh = open3d.geometry.TriangleMesh.create_from_point_cloud_ball_pivoting(to_open3d(vertices), radii_m)
    return Mesh(vertices, np.array(mesh.triangles, np.int32))
