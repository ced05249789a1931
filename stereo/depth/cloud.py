"""Coloured point clouds and meshes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stereo.geometry import Camera
from stereo.support.compiling import kernel
from stereo.support.errors import InputError
from stereo.support.files import PathLike, atomic_file


@dataclass(frozen=True, eq=False)
class PointCloud:
    """Points in the rig's frame.

    Attributes:
        points_in_rig: (N, 3) metres.
        colours: (N, 3) RGB of 8 bits.
        normals: (N, 3) unit vectors, or None.
    """

    points_in_rig: NDArray[np.floating[Any]]
    colours: NDArray[np.uint8]
    normals: NDArray[np.floating[Any]] | None = None

    def __post_init__(self) -> None:
        shapes = [array.shape for array in (self.points_in_rig, self.colours, self.normals) if array is not None]
        if any(shape != (len(self), 3) for shape in shapes):
            raise InputError(f"A cloud's points, colours and normals must all be (N, 3), not {shapes}.")

    def __len__(self) -> int:
        return len(self.points_in_rig)

    def __getitem__(self, chosen: slice | NDArray[Any]) -> "PointCloud":
        normals = None if self.normals is None else self.normals[chosen]
        return PointCloud(self.points_in_rig[chosen], self.colours[chosen], normals)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a binary PLY file, in metres."""
        _write_ply(path, self, None, overwrite=overwrite)


@dataclass(frozen=True, eq=False)
class Mesh:
    """A surface of (M, 3) triangles, which index its vertices."""

    vertices: PointCloud
    triangles: NDArray[np.int32]

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a binary PLY file, in metres."""
        _write_ply(path, self.vertices, self.triangles, overwrite=overwrite)


def _write_ply(path: PathLike, cloud: PointCloud, triangles: NDArray[np.int32] | None, *, overwrite: bool) -> None:
    if Path(path).suffix.lower() != ".ply":
        raise InputError(f"Clouds and meshes are written as PLY, so {path} should end in .ply.")
    columns: dict[str, NDArray[Any]] = {"x y z": np.ascontiguousarray(cloud.points_in_rig, "<f4")}
    if cloud.normals is not None:
        columns["nx ny nz"] = np.ascontiguousarray(cloud.normals, "<f4")
    columns["red green blue"] = np.ascontiguousarray(cloud.colours, np.uint8)
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(cloud)}"]
    for names, values in columns.items():
        header += [f"property {'uchar' if values.dtype == np.uint8 else 'float'} {name}" for name in names.split()]
    tables = [np.hstack([values.view(np.uint8) for values in columns.values()])]
    if triangles is not None:
        header += [f"element face {len(triangles)}", "property list uchar int vertex_indices"]
        tables.append(np.insert(np.ascontiguousarray(triangles, "<i4").view(np.uint8), 0, 3, axis=1))
    with atomic_file(path, overwrite=overwrite) as draft, draft.open("wb") as file:
        file.write("\n".join([*header, "end_header\n"]).encode())
        file.writelines(table.ravel().data for table in tables)


def cloud_from_depth(z_m: NDArray[np.float32], colours: NDArray[np.uint8], camera: Camera) -> PointCloud:
    """Lift the pixels of a pinhole camera that have a depth."""
    rig_from_camera = camera.camera_from_rig.inverse()
    ray_from_pixel = rig_from_camera.rotation @ np.linalg.inv(camera.matrix)
    count = np.count_nonzero(z_m > 0)
    cloud = PointCloud(np.empty((count, 3), np.float32), np.empty((count, 3), np.uint8))
    z_m, colours = np.require(z_m, requirements=["C", "W"]), np.require(colours, requirements=["C", "W"])
    _lift(
        z_m, colours, np.column_stack([ray_from_pixel, rig_from_camera.translation]), cloud.points_in_rig, cloud.colours
    )
    return cloud


@kernel
def _lift(
    z_m: NDArray[np.float32],
    image: NDArray[np.uint8],
    lifting: NDArray[np.float64],
    points: NDArray[np.floating[Any]],
    colours: NDArray[np.uint8],
) -> None:
    by_x = lifting[0, 0], lifting[1, 0], lifting[2, 0]
    origin = lifting[0, 3], lifting[1, 3], lifting[2, 3]
    count = np.uintp(0)
    for y in range(z_m.shape[0]):
        row = lifting[0, 1] * y + lifting[0, 2], lifting[1, 1] * y + lifting[1, 2], lifting[2, 1] * y + lifting[2, 2]
        for x in range(z_m.shape[1]):
            z = z_m[y, x]
            if z > 0:
                for axis in range(3):
                    points[count, axis] = (by_x[axis] * x + row[axis]) * z + origin[axis]
                    colours[count, axis] = image[y, x, axis]
                count += np.uintp(1)
