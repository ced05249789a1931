"""Outlines as label files hold them. They are drawn only when needed, so a run on boxes pays nothing for them."""

import base64
import io
import zlib
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import PIL.Image
from numpy.typing import ArrayLike, NDArray

from detection.data.preprocessing import Size
from detection.patches import Patch

Tracing = Callable[[Size], Patch]
"""Draws an object on an image of the size that the labelling tool saw."""

_ELLIPSE_CORNERS = 90
_MAX_PNG_BYTES = 2**28


def polygon(points: ArrayLike, *, in_shares: bool = False) -> Tracing | None:
    """None for a line, and for an upright rectangle: exporters write boxes that way."""
    corners = np.asarray(points, float).reshape(-1, 2)
    on_box = (corners == corners.min(axis=0)) | (corners == corners.max(axis=0))
    if len(corners) < 3 or (on_box.all() and len(np.unique(corners, axis=0)) != 3):
        return None
    return partial(_in_shares if in_shares else Patch.fill, corners)


def _in_shares(corners: NDArray[np.float64], size: Size) -> Patch:
    return Patch.fill(corners * size, size)


def ellipse_corners(centre: ArrayLike, axes: NDArray[np.float64]) -> NDArray[np.float64]:
    """`axes` holds the two half axes as columns."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)
    return np.asarray(np.add(centre, (axes @ [np.cos(angles), np.sin(angles)]).T))


def joined(parts: Sequence[Tracing | None]) -> Tracing | None:
    """One object of several parts."""
    drawn = list(filter(None, parts))
    return partial(_union, drawn) if drawn else None


def _union(parts: Sequence[Tracing], size: Size) -> Patch:
    return Patch.union([part(size) for part in parts])


def from_runs(runs: Sequence[int], shape: Sequence[int]) -> NDArray[np.bool_]:
    """A mask from the lengths of its runs along rows, beginning with background."""
    if min(runs, default=0) < 0 or sum(runs) != shape[0] * shape[1]:
        raise ValueError("its runs don't add up to its size")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(shape)


def png_mask(encoded: str, corner: tuple[float, float], size: Size) -> Patch:
    """A PNG in base 64, perhaps compressed once more, that is opaque or bright on the object."""
    png = base64.b64decode(encoded)
    if not png.startswith(b"\x89PNG"):
        png = zlib.decompressobj().decompress(png, _MAX_PNG_BYTES)
    with PIL.Image.open(io.BytesIO(png), formats=["PNG"]) as image:
        if image.width * image.height > 4 * size[0] * size[1]:
            raise ValueError("its mask is far larger than the image")
        mask = image.convert("RGBA").getchannel("A") if image.has_transparency_data else image.convert("L")
    return Patch.cut(np.asarray(mask), (round(corner[0]), round(corner[1])), size)
