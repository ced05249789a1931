"""Boxes as (N, 4) arrays of x1, y1, x2, y2 in edge coordinates: an image spans 0..width and 0..height."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Boxes = NDArray[np.floating[Any]]


def as_boxes(xyxy: ArrayLike) -> NDArray[np.float32]:
    """Convert anything that holds boxes, or none, to (N, 4) float32."""
    return np.asarray(xyxy, np.float32).reshape(-1, 4)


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


def edges_to_centres(edges: ArrayLike) -> NDArray[np.float64]:
    """Convert box coordinates to those of the geometry, where pixel centres lie at integers."""
    return np.asarray(edges, np.float64) - 0.5


def centres_to_edges(centres: ArrayLike) -> NDArray[np.float64]:
    """The inverse of `edges_to_centres`."""
    return np.asarray(centres, np.float64) + 0.5
