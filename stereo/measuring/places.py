"""Boxes in, places out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from stereo.depth import DepthMap
from stereo.geometry import Camera, Rig
from stereo.measuring.box import surroundings
from stereo.measuring.measuring import measure
from stereo.measuring.outlines import Outline
from stereo.measuring.patches import Pair
from stereo.measuring.place import Place
from stereo.measuring.planes import Floats, Slope
from stereo.measuring.surfaces import Surface, UnmeasurableError, find_surface
from stereo.support.errors import InputError

ASSUMED_BOX_ERROR = 0.05


def locate(
    xyxy: ArrayLike,
    depth: DepthMap,
    *,
    outlines: Sequence[ArrayLike | None] | None = None,
    rig: Rig | None = None,
    box_error: float = ASSUMED_BOX_ERROR,
) -> list[Place]:
    """Find the position, size and relief of the thing in each box.

    Args:
        xyxy: (N, 4) boxes in `depth.image`, in edge coordinates.
        outlines: For each box, a (height, width) mask, an (M, 2) polygon or None. They add length, width and area.
        rig: Adds the uncertainty of its calibration to the intervals.
        box_error: The RMS error of a box's edge, as a share of its side. A model's card holds the measured one.

    Returns:
        One place a box. Where the images don't fix its depth, the method is "unmeasurable" and every measure is None.
    """
    boxes = np.reshape(xyxy, (-1, 4)).clip(0, depth.camera.image_size * 2).astype(float)
    if outlines is not None and len(outlines) != len(boxes):
        raise InputError(f"There are {len(boxes)} boxes but {len(outlines)} outlines. Give None for a box without one.")
    if not len(boxes):
        return []
    if not depth.density:
        return [Place(method="unmeasurable", reason="Nothing in or around it has depth.")] * len(boxes)
    pair, places = Pair(depth), []
    for index, box in enumerate(boxes):
        shape = None if outlines is None else outlines[index]
        outline = None if shape is None else Outline.of(shape, depth.camera.image_size)
        try:
            if not (box[2:] - box[:2] >= 1).all():
                raise UnmeasurableError("Its box covers no pixel of the image.")
            surface = _find_turned(pair, depth, box, outline)
            places.append(measure(surface, box, outline, depth, rig, box_error))
        except UnmeasurableError as error:
            places.append(Place(method="unmeasurable", reason=str(error)))
    return places


def _find_turned(pair: Pair, depth: DepthMap, xyxy: Floats, outline: Outline | None) -> Surface:
    """Find the surface in the turned images of a vertical or swapped rig, and turn it back."""
    if depth.pair is None:
        return find_surface(pair, xyxy, outline.mask if outline else None)
    geometry = depth.pair.rectification
    turned = geometry.boxes_to_matcher(xyxy[None])[0]
    surface = find_surface(pair, turned, geometry.to_matcher(outline.mask) if outline else None)
    back = (np.eye(2) * [geometry.side, 1])[:: -1 if geometry.axis else 1]
    foreground = surface.foreground
    if foreground is not None:
        corners = (foreground.reshape(2, 2) - turned.reshape(2, 2).mean(axis=0)) @ back.T + xyxy.reshape(2, 2).mean(
            axis=0
        )
        foreground = np.sort(corners, axis=0).ravel()
    slope = Slope(back @ surface.slope.value, back @ surface.slope.covariance @ back.T)
    return replace(surface, slope=slope, foreground=foreground)


def neighbourhoods(xyxy: ArrayLike, camera: Camera) -> Floats:
    """The (N, 4) parts of the image in which `locate` needs dense depth for these boxes."""
    return surroundings(np.reshape(xyxy, (-1, 4)).astype(float)).clip(0, camera.image_size * 2)
