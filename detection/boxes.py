"""Boxes as (N, 4) arrays of x1, y1, x2, y2 in edge coordinates: an image spans 0..width and 0..height."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stereo.support.errors import InputError

Boxes = NDArray[np.floating[Any]]


def as_boxes(xyxy: ArrayLike) -> NDArray[np.float32]:
    """Convert anything that holds boxes, or none, to (N, 4) float32."""
    boxes = np.asarray(xyxy, np.float32)
    if boxes.size and (boxes.ndim not in (1, 2) or boxes.shape[-1] != 4):
        raise InputError(f"Boxes are rows of x1, y1, x2, y2, not an array of shape {boxes.shape}. Give those columns.")
    return boxes.reshape(-1, 4)


def areas(xyxy: Boxes) -> Boxes:
    return (xyxy[:, 2] - xyxy[:, 0]) * (xyxy[:, 3] - xyxy[:, 1])


def intersections(first: Boxes, second: Boxes) -> Boxes:
    """The (N, M) areas that each of `first` shares with each of `second`."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    return np.maximum(sides[..., 0], 0) * np.maximum(sides[..., 1], 0)


def box_iou(first: Boxes, second: Boxes) -> Boxes:
    """The (N, M) intersections over union. Two boxes without area score 0."""
    shared = intersections(first, second)
    return shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-12)


def clip_boxes(xyxy: Boxes, size: tuple[int, int]) -> Boxes:
    """Cut boxes to an image of (width, height)."""
    return np.minimum(np.maximum(xyxy, 0), np.array([*size, *size], xyxy.dtype))
