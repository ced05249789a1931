"""Folders of depth maps, and of rectified images."""

import logging
from collections.abc import Iterable
from typing import Any

import numpy as np

from stereo.depth.depth_map import DepthMap
from stereo.depth.files import colour_depth, write_depth
from stereo.formats.images import write_image
from stereo.geometry import Rig
from stereo.support.errors import InputError
from stereo.support.files import PathLike, atomic_folder
from stereo.support.progress import progress

logger = logging.getLogger(__name__)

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

    Returns:
        For each map, its `key`, `density` and `median_m`.
    """
    written: list[dict[str, Any]] = []
    with atomic_folder(folder, overwrite=overwrite) as draft:
        for depth in progress(maps, "Measuring depth", count):
            if not written:
                Rig({"rectified": depth.camera}).save(draft / "camera.json")
            write_depth(draft / f"{depth.key}_depth.{depth_format}", depth.z_m)
            write_image(draft / f"{depth.key}_image.png", depth.image)
            write_image(draft / f"{depth.key}_preview.png", colour_depth(depth.z_m))
            depth.to_cloud().save(draft / f"{depth.key}.ply")
            known = depth.z_m[depth.z_m > 0]
            written.append(
                {
                    "key": depth.key,
                    "density": depth.density,
                    "median_m": float(np.median(known)) if known.size else None,
                }
            )
            if depth.density < _SPARSE_DENSITY:
                logger.warning(
                    "Only %.0f%% of %s has a depth. The scene may be blank or out of range, or the rig may have "
                    "drifted: try `stereo check`.",
                    100 * depth.density,
                    depth.key,
                )
        if not written:
            raise InputError("The source gave no frame set with an image from every camera.")
    return written
