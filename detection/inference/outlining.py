"""From the mask head's output to outlines. Every runtime shares this."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.card import MAP_STRIDE, MAPS, ModelCard
from detection.data.preprocessing import Size
from detection.detections import Detections
from detection.patches import Patch, outline_windows

MAX_OUTLINES = 100
"""For one pass of the network. Weaker detections keep their boxes alone."""


class Placing(NamedTuple):
    """Where a pass of the network lies in the image."""

    scale_xy: NDArray[np.float32]
    """Input pixels per image pixel."""
    window: tuple[int, int, int, int]
    image_size: Size


def with_outlines(
    seen: Detections, mixes: NDArray[np.float32], maps: NDArray[np.float32], card: ModelCard, placing: Placing
) -> Detections:
    """Give boxes in the input's pixels their outlines, which are in the image's."""
    outlines: list[Patch | None] = [None] * len(seen)
    chosen = [index for index, name in enumerate(seen.class_names) if name in card.outlined][:MAX_OUTLINES]
    if chosen:
        rows, columns, _ = maps.shape
        maps = maps.reshape(rows, columns, 2, 2 * MAPS).swapaxes(1, 2).reshape(2 * rows, 2 * columns, MAPS)
    for index in chosen:
        outlines[index] = _outline(outline_windows(seen.xyxy[index], card.input_size), mixes[index], maps, placing)
    return replace(seen, outlines=tuple(outlines))


def _outline(
    sought: NDArray[np.intp], mix: NDArray[np.float32], maps: NDArray[np.float32], placing: Placing
) -> Patch | None:
    origin, far = np.reshape(placing.window, (2, 2))
    (x1, y1), (x2, y2) = first, _ = (sought.reshape(2, 2) // MAP_STRIDE + [[-1], [2]]).clip(0)
    logits = maps[y1:y2, x1:x2] @ mix
    low, high = np.rint(sought.reshape(2, 2) / placing.scale_xy + origin).astype(int).clip(origin, far)
    if not (high > low).all() or logits.max() <= 0:
        return None
    step = placing.scale_xy / MAP_STRIDE
    to_logits = np.c_[np.diag(step), (low - origin + 0.5) * step - 0.5 - first]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    fine = cv2.warpAffine(logits, to_logits, (high - low).tolist(), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    patch = Patch.cut(fine > 0, tuple(low.tolist()), placing.image_size)
    return patch if patch.pixels.size else None
