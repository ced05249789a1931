"""Folders of depth maps, and of rectified images."""

import logging
from collections.abc import Iterable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np

from stereo.depth.depth_map import DepthMap
from stereo.depth.files import colour_depth, write_depth
from stereo.depth.rectified import RectifiedFrames
from stereo.depth.surfaces import to_mesh
from stereo.formats.images import write_image
from stereo.geometry import Rig
from stereo.geometry.arrays import Floats
from stereo.support.errors import InputError
from stereo.support.files import PathLike, atomic_folder, refuse_inputs, write_file
from stereo.support.progress import progress
from stereo.support.threads import in_threads

logger = logging.getLogger(__name__)

Item = TypeVar("Item")

_SPARSE_DENSITY = 0.1


def save_depth_maps(
    maps: Iterable[DepthMap],
    folder: PathLike,
    *,
    depth_format: str = "tiff",
    mesh: bool = False,
    count: int | None = None,
    overwrite: bool = False,
) -> list[dict[str, Any]]:
    """Write each map's depth, image, preview and cloud under its key, and their camera as `camera.json`.

    A map with `inferred` depths also gets their mask, as `KEY_inferred.png`.

    Returns:
        For each map, its `key`, `density`, the share of its pixels that is `inferred`, and `median_m`.
    """
    with atomic_folder(folder, overwrite=overwrite) as draft:
        first, maps = _peek(maps)
        Rig({"rectified": first.camera}).save(draft / "camera.json")
        save = partial(_save_depth_map, folder=draft, depth_format=depth_format, mesh=mesh)
        return list(in_threads(save, progress(maps, "Measuring depth", count)))


def _peek(items: Iterable[Item]) -> tuple[Item, Iterable[Item]]:
    remaining = iter(items)
    if (first := next(remaining, None)) is None:
        raise InputError("The source gave no frame set with an image from every camera.")
    return first, chain([first], remaining)


def _save_depth_map(depth: DepthMap, folder: Path, depth_format: str, mesh: bool) -> dict[str, Any]:
    write_depth(folder / f"{depth.key}_depth.{depth_format}", depth.z_m)
    write_image(folder / f"{depth.key}_image.png", depth.image)
    write_image(folder / f"{depth.key}_preview.png", colour_depth(depth.z_m))
    if depth.inferred is not None:
        write_image(folder / f"{depth.key}_inferred.png", depth.inferred * np.uint8(255))
    cloud = depth.to_cloud()
    cloud.save(folder / f"{depth.key}.ply")
    if mesh:
        to_mesh(cloud, depth.camera.position_in_rig_m).save(folder / f"{depth.key}_mesh.ply")
    if depth.density < _SPARSE_DENSITY:
        logger.warning(
            "Only %.0f%% of %s has a depth. The scene may be blank or out of range, or the rig may have drifted: "
            "try `stereo check`.",
            100 * depth.density,
            depth.key,
        )
    known = depth.z_m[depth.z_m > 0]
    return {
        "key": depth.key,
        "density": depth.density,
        "inferred": 0.0 if depth.inferred is None else float(depth.inferred.mean()),
        "median_m": float(np.median(known)) if known.size else None,
    }


def save_rectified(
    frame_sets: Iterable[RectifiedFrames], folder: PathLike, *, count: int | None = None, overwrite: bool = False
) -> int:
    """Write the first two cameras' images into a folder each, with their `rig.json`, and give the number of pairs.

    `opencv.yml` holds R1, R2, P1, P2 and Q.
    """
    with atomic_folder(folder, overwrite=overwrite) as draft:
        first, frame_sets = _peek(frame_sets)
        rectification = first.pair.rectification
        if unfit := [name for name in rectification.names if Path(name).name != name or name == ".."]:
            raise InputError(f"The camera name {unfit[0]!r} can't name a folder. Rename it in the rig file.")
        rectification.rig.save(draft / "rig.json")
        write_file(draft / "opencv.yml", _opencv_storage(rectification.opencv_matrices()))

        def save(frames: RectifiedFrames) -> None:
            refuse_inputs(folder, frames.inputs)
            for name, image in zip(rectification.names, (frames.pair.first, frames.pair.second), strict=True):
                write_image(draft / name / f"{frames.key}.png", image)

        return len(list(in_threads(save, progress(frame_sets, "Rectifying", count))))


def _opencv_storage(matrices: dict[str, Floats]) -> str:
    storage = cv2.FileStorage(".yml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for name, matrix in matrices.items():
        storage.write(name, matrix)
    return storage.releaseAndGetString()
