"""Features followed across the views of a rig, and their places in space."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from stereo.capture import fit_rig
from stereo.depth.checks import check_matchable
from stereo.formats.images import Image, to_grey, to_uint8
from stereo.geometry import Camera, Rig, Triangulation, triangulate
from stereo.geometry.arrays import Floats
from stereo.support.errors import InputError

MAX_FEATURES = 10_000

_MAX_DISTANCE_RATIO = 0.75
# How much less alike than its best match anywhere a feature's match on its epipolar line may be.
_MAX_DISTANCE_EXCESS = 1.2


@dataclass(frozen=True, eq=False)
class Tracks:
    """Points seen by two or more cameras.

    Attributes:
        pixels: For each camera, (N, 2) raw pixels; NaN where it didn't see the point.
        triangulation: Their places in the rig's frame, with errors and covariances.
    """

    pixels: Mapping[str, Floats]
    triangulation: Triangulation


class _Features(NamedTuple):
    camera: Camera
    pixels: Floats
    rays_in_rig: Floats
    descriptors: NDArray[np.float32]  # of unit length


def match_features(rig: Rig, frames: Mapping[str, Image], *, features: int = 4000, max_error_px: float = 1.5) -> Tracks:
    """Find SIFT features in raw images, match them along epipolar lines, and join the matches into tracks.

    No rectification is needed, so this suits cameras in any arrangement.

    Args:
        features: The most to find in an image.
        max_error_px: How far a match may lie from its epipolar line, and a track from its point.
    """
    if not 1 <= features <= MAX_FEATURES:
        raise InputError(f"features must be from 1 to {MAX_FEATURES}, not {features}.")
    for name, image in frames.items():
        check_matchable(image, f"The frame of {name!r}")
    rig, frames = fit_rig(rig, frames)
    views = {name: _find_features(rig[name], frames[name], features) for name in rig if name in frames}
    if len(views) < 2:
        raise InputError(f"Matching needs images from two or more of {', '.join(rig)}.")
    found = list(views.values())
    starts = np.cumsum([0, *(len(view.pixels) for view in found)])
    links = [
        _match_pair(found[a], found[b], max_error_px) + starts[[a, b]] for a, b in combinations(range(len(found)), 2)
    ]
    table = _join(np.concatenate(links), starts, np.concatenate([view.pixels for view in found]))

    first = triangulate(rig, dict(zip(views, table, strict=True)), max_error_px=max_error_px)
    kept = first.error_px <= max_error_px
    pixels = {
        name: np.where(first.used[name][:, None], row, np.nan)[kept] for name, row in zip(views, table, strict=True)
    }
    return Tracks(pixels, triangulate(rig, pixels, max_error_px=max_error_px))


def _find_features(camera: Camera, image: Image, count: int) -> _Features:
    # Without precise upscaling, SIFT places every feature a quarter of a pixel off.
    sift = cv2.SIFT.create(count, contrastThreshold=0.02, enable_precise_upscale=True)
    keypoints, descriptors = sift.detectAndCompute(to_uint8(to_grey(image)), None)
    # One corner can come with several orientations, which would look like rivals.
    pixels, distinct = np.unique(
        np.reshape([keypoint.pt for keypoint in keypoints], (-1, 2)), axis=0, return_index=True
    )
    histograms = np.asarray(descriptors if keypoints else np.empty((0, 128)), np.float32)[distinct]
    rays_in_rig = camera.unproject(pixels) @ camera.camera_from_rig.rotation
    return _Features(camera, pixels, rays_in_rig, np.sqrt(histograms / histograms.sum(axis=1, keepdims=True)))


def _match_pair(first: _Features, second: _Features, max_error_px: float) -> NDArray[np.intp]:
    """Give (N, 2) indices of features that lie on each other's epipolar lines and are clearly most alike."""
    if min(len(first.pixels), len(second.pixels)) == 0:
        return np.empty((0, 2), np.intp)
    normals = np.cross(first.rays_in_rig, second.camera.position_in_rig_m - first.camera.position_in_rig_m)
    normals *= second.camera.matrix[0, 0] / np.linalg.norm(normals, axis=1, keepdims=True)
    on_line = np.abs(normals.astype(np.float32) @ second.rays_in_rig.astype(np.float32).T) <= max_error_px

    squared = 2 - 2 * first.descriptors @ second.descriptors.T
    least_anywhere = squared.min(axis=1).clip(1e-4)
    squared[~on_line] = np.inf
    each, best = np.arange(len(squared)), squared.argmin(axis=1)
    least, mutual = squared[each, best], squared.argmin(axis=0)[best] == each
    squared[each, best] = np.inf
    clear = (least < _MAX_DISTANCE_RATIO**2 * squared.min(axis=1)) & (least < _MAX_DISTANCE_EXCESS**2 * least_anywhere)
    return np.column_stack([each, best])[mutual & clear]


def _join(links: NDArray[np.intp], starts: NDArray[np.intp], pixels: Floats) -> Floats:
    """Give (views, tracks, 2) pixels. A chain of links that reaches one view twice is no track."""
    count, tracks = connected_components(coo_array((np.ones(len(links)), links.T), (len(pixels),) * 2), directed=False)
    views = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    table, sightings = np.full((len(starts) - 1, count, 2), np.nan), np.zeros((len(starts) - 1, count), int)
    table[views, tracks] = pixels
    np.add.at(sightings, (views, tracks), 1)
    return table[:, (sightings.max(axis=0) == 1) & (sightings.sum(axis=0) > 1)]
