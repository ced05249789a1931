"""Made-up blemishes on a good photo: blots, scratches and bent or displaced bits of the photo itself."""

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.card import CELL_PX

_CELLS_A_BLEMISH = 33
_RADII_PX = 2.5, 25.0
_LINE_SHARE = 0.3
_PLAIN_WEIGHT = 0.3
"""Blemishes fall mostly on detail, where they are hard to tell. This share of its mean keeps some on plain paint."""
_LEAST_CHANGE = 3
"""A cell is blemished if its pixels moved by more grey levels than this, on average."""
_SUBPIXEL_BITS = 4

Pixels = NDArray[np.float32]


def _places(canvas: NDArray[np.uint8], random: np.random.Generator) -> NDArray[np.float64]:
    """(blemishes, 2) pixels as (x, y)."""
    columns, rows = (side // CELL_PX for side in canvas.shape[1::-1])
    grey = cv2.resize(canvas, (columns, rows), interpolation=cv2.INTER_AREA).mean(axis=2)
    detail = cv2.blur(np.abs(cv2.Laplacian(grey, -1)), (2, 2)).ravel()
    weights = detail + _PLAIN_WEIGHT * detail.mean() + 1e-3
    cells = random.choice(len(weights), -(-len(weights) // _CELLS_A_BLEMISH), p=weights / weights.sum())
    return (np.column_stack([cells % columns, cells // columns]) + random.random((len(cells), 2))) * CELL_PX


def _cover(
    shape: tuple[int, ...], centre: NDArray[np.float64], radius: float, line: bool, random: np.random.Generator
) -> Pixels:
    """How much of each pixel a wandering line or a ragged blot hides."""
    cover, heading = np.zeros(shape, np.uint8), np.exp(2j * np.pi * random.random())

    def placed(points: NDArray[np.complex128]) -> list[NDArray[np.int32]]:
        points = (points - points.mean()) * radius * heading
        return [((np.column_stack([points.real, points.imag]) + centre) * 2**_SUBPIXEL_BITS).astype(np.int32)]

    if line:
        steps = np.exp(1j * random.normal(0, random.uniform(0.05, 0.5), 8).cumsum())
        cv2.polylines(cover, placed(0.45 * steps.cumsum()), False, 255, 1, cv2.LINE_AA, _SUBPIXEL_BITS)
        return cover * np.float32(random.uniform(0.6, 1) / 255)
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    ellipse = np.cos(angles) + 1j * np.sin(angles) * random.uniform(0.3, 1)
    ragged = ellipse * np.exp(random.normal(0, random.uniform(0, 0.35), len(angles)))
    cv2.fillPoly(cover, placed(ragged), 255, cv2.LINE_AA, _SUBPIXEL_BITS)
    return np.asarray(cv2.GaussianBlur(cover / np.float32(255), (0, 0), 0.3 + radius / 4 * random.random() ** 3))


def _noise(part: Pixels, knots: int, random: np.random.Generator) -> Pixels:
    coarse = random.standard_normal((knots, knots), np.float32)
    return np.asarray(cv2.resize(coarse, part.shape[1::-1], interpolation=cv2.INTER_CUBIC))


def _shaded(part: Pixels, random: np.random.Generator) -> Pixels:
    if random.random() < 0.65:
        return part * random.uniform(0.1, 0.7)
    return part * random.uniform(1.2, 1.8) + random.uniform(0, 40)


def _painted(part: Pixels, random: np.random.Generator) -> Pixels:
    colour = random.uniform(0, 255) + random.normal(0, 50 * random.random(), 3)
    grain = 1 + random.uniform(0, 0.3) * _noise(part, int(2 ** random.uniform(1.5, 5)), random)
    return np.asarray(grain[..., None] * colour, np.float32)


def _displaced(part: Pixels, random: np.random.Generator) -> Pixels:
    size = np.array(part.shape[1::-1])
    warp = cv2.getRotationMatrix2D((size / 2).tolist(), random.uniform(0, 360), 2 ** random.uniform(-0.5, 1))
    warp[:, 2] += random.normal(0, size / 10)
    return np.asarray(cv2.warpAffine(part, warp, size.tolist(), borderMode=cv2.BORDER_REFLECT))


def _bent(part: Pixels, random: np.random.Generator) -> Pixels:
    y, x = (at + (1 + len(part) / 22) * _noise(part, 6, random) for at in np.indices(part.shape[:2], np.float32))
    return np.asarray(cv2.remap(part, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT))


_LINE_FILLS = _shaded, _painted
_BLOT_FILLS = *_LINE_FILLS, _displaced, _bent


def blemish(canvas: NDArray[np.uint8], random: np.random.Generator) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """Spoil a photo here and there.

    Returns:
        The new photo, and for each of its cells, row by row, whether it changed enough to show.
    """
    spoilt = canvas.copy()
    for place in _places(canvas, random):
        radius, line = float(np.exp(random.uniform(*np.log(_RADII_PX)))), random.random() < _LINE_SHARE
        (x1, y1), (x2, y2) = ((place + side * (2 * radius + 3)).clip(0).astype(int) for side in (-1, 1))
        part, fills = spoilt[y1:y2, x1:x2].astype(np.float32), _LINE_FILLS if line else _BLOT_FILLS
        cover = _cover(part.shape[:2], place - (x1, y1), radius, line, random)[..., None]
        spoilt[y1:y2, x1:x2] = (part + cover * (fills[random.integers(len(fills))](part, random) - part)).clip(0, 255)
    if (canvas[..., 0] == canvas[..., 1]).all():  # A grey camera stays grey.
        spoilt[:] = spoilt[..., :1]
    change = cv2.absdiff(spoilt, canvas).max(axis=2).reshape(len(canvas) // CELL_PX, CELL_PX, -1, CELL_PX)
    return spoilt, change.mean(axis=(1, 3)).ravel() > _LEAST_CHANGE
