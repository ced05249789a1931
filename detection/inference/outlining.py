"""From the mask head's output to outlines. Every runtime shares this."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.card import MAP_STRIDE, MAPS, ModelCard
from detection.data.preprocessing import Size
from detection.detections import Detections
from detection.inference.decoding import suppress_overlaps
from detection.patches import Patch, outline_windows

MAX_OUTLINES = 100
"""For one pass of the network. Weaker detections keep their boxes alone."""
SLENDER = 16
"""A line is slender if its box's diagonal, squared, is this many times its area. For a square that is 2."""
_FAINT_LOGIT = -3.0
"""A chance of 5%. A line goes on through such pixels, if they lead to more of it."""
_LEAST_PART = 0.2
"""A compact object may be seen in parts. One under this share of the largest is a speck, or a neighbour's."""
_REPEATED = 0.8
"""An outline with this share of its pixels on a line that a better box has taken is that line again."""

Logits = NDArray[np.float32]


class Placing(NamedTuple):
    """Where a pass of the network lies in the image."""

    scale_xy: NDArray[np.float32]
    """Input pixels per image pixel."""
    window: tuple[int, int, int, int]
    image_size: Size

    def to_image(self, logits: Logits, first: NDArray[np.intp]) -> Patch:
        """The image's pixels on which logits are positive. `first` is the (x, y) of the first in the maps."""
        (origin, far), step = np.reshape(self.window, (2, 2)), self.scale_xy / MAP_STRIDE
        low, high = np.rint([first, first + logits.shape[::-1]] / step + origin).astype(int).clip(origin, far)
        if not (high > low).all():
            return Patch.cut(np.zeros((0, 0)), (0, 0), self.image_size)
        to_logits = np.c_[np.diag(step), (low - origin + 0.5) * step - 0.5 - first]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        fine = cv2.warpAffine(logits, to_logits, (high - low).tolist(), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        return Patch.cut(fine > 0, tuple(low.tolist()), self.image_size)

    def box_in_input(self, patch: Patch) -> NDArray[np.float32]:
        return np.asarray((np.reshape(patch.box, (2, 2)) - self.window[:2]) * self.scale_xy, np.float32).ravel()


def with_outlines(
    seen: Detections, mixes: NDArray[np.float32], maps: NDArray[np.float32], card: ModelCard, placing: Placing
) -> Detections:
    """Give boxes in the input's pixels their outlines, which are in the image's, and fit each box to its outline.

    A box is a poor guide to a crack: it takes in bits of others, and stops short of its own. So a slender outline is
    followed to its ends, and weaker boxes on the same line are dropped.
    """
    outlines: list[Patch | None] = [None] * len(seen)
    chosen = [index for index, name in enumerate(seen.class_names) if name in card.outlined][:MAX_OUTLINES]
    if not chosen:
        return replace(seen, outlines=tuple(outlines))
    shown = np.subtract(placing.window[2:], placing.window[:2]) * placing.scale_xy
    width, height = np.ceil(shown.round() / MAP_STRIDE).astype(int).tolist()
    xyxy, is_new = seen.xyxy.copy(), np.ones(len(seen), bool)
    followed = {class_id: np.zeros((height, width), bool) for class_id in set(seen.class_ids[chosen].tolist())}
    windows = (outline_windows(xyxy, (MAP_STRIDE * width, MAP_STRIDE * height)) + np.array([0, 0, 1, 1])) // MAP_STRIDE
    for index in chosen:
        x1, y1, x2, y2 = window = windows[index].tolist()
        logits, taken = _mixed(maps, mixes[index], window), followed[int(seen.class_ids[index])]
        box, sure = xyxy[index] / MAP_STRIDE, logits > 0
        is_new[index] = not _repeats(sure, taken[y1:y2, x1:x2])
        if not (is_new[index] and sure.any()):
            continue
        if np.square(cv2.boundingRect(sure.view(np.uint8))[2:]).sum() < SLENDER * np.count_nonzero(sure):
            own = _own_regions(logits, box - (x1, y1, x1, y1), _LEAST_PART)
            patch = placing.to_image(_only(logits, own), windows[index, :2])
        else:
            logits = _mixed(maps, mixes[index], (0, 0, width, height))
            own = _own_regions(logits, box, 1)
            is_new[index] = not _repeats(own, taken)
            if not (is_new[index] and own.any()):
                continue
            taken |= own
            patch = placing.to_image(*_unbroken(logits, own))
        if patch.pixels.size:
            xyxy[index], outlines[index] = placing.box_in_input(patch), patch
    seen = replace(seen, xyxy=xyxy, outlines=tuple(outlines))[is_new]
    return seen[suppress_overlaps(seen.xyxy, seen.scores, seen.class_ids)] if len(seen) > 1 else seen


def _mixed(maps: NDArray[np.float32], mix: NDArray[np.float32], window: Sequence[int]) -> Logits:
    """One object's logits in a window x1, y1, x2, y2 of subcells. The network gives a cell's 2x2 as channels."""
    x1, y1, x2, y2 = window
    band = maps[y1 // 2 : (y2 + 1) // 2]
    # Seen as one number of eight bytes, a row of two subcells moves several times as fast.
    pairs = (band.reshape(-1, MAPS) @ mix).view(np.uint64).reshape(*band.shape[:2], 2)
    logits = np.ascontiguousarray(pairs.swapaxes(1, 2)).view(np.float32).reshape(2 * len(band), 2 * maps.shape[1])
    return logits[y1 % 2 : y1 % 2 + y2 - y1, x1:x2]


def _repeats(mask: NDArray[np.bool_], taken: NDArray[np.bool_]) -> bool:
    return bool(np.count_nonzero(mask & taken) > _REPEATED * np.count_nonzero(mask))


def _own_regions(logits: Logits, xyxy: NDArray[np.floating], least_share: float) -> NDArray[np.bool_]:
    """The connected regions whose sure pixels in a box number at least this share of those of the best one."""
    count, regions = cv2.connectedComponents((logits > _FAINT_LOGIT).view(np.uint8))
    x1, y1, x2, y2 = np.rint(xyxy).clip(0).astype(int)
    votes = np.bincount(regions[y1:y2, x1:x2][logits[y1:y2, x1:x2] > 0], minlength=count)
    own = np.zeros(logits.shape, bool)
    for region in np.flatnonzero(votes >= max(1, least_share * votes.max())).tolist():
        own |= regions == region
    return own


def _only(logits: Logits, own: NDArray[np.bool_]) -> Logits:
    return np.where(own, logits, np.minimum(logits, _FAINT_LOGIT))


def _unbroken(logits: Logits, line: NDArray[np.bool_]) -> tuple[Logits, NDArray[np.intp]]:
    """One line's logits, and the place of the first. Its faint stretches keep their centres."""
    x, y, width, height = cv2.boundingRect(line.view(np.uint8))
    part = np.s_[max(0, y - 1) : y + height + 1, max(0, x - 1) : x + width + 1]
    own = _only(logits[part], line[part])
    centres = cv2.ximgproc.thinning(line[part] * np.uint8(255), thinningType=cv2.ximgproc.THINNING_GUOHALL)
    own[(centres > 0) & (own <= 0)] = -_FAINT_LOGIT
    return own, np.array([part[1].start, part[0].start])
