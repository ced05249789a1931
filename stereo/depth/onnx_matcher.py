"""A user's stereo network as a `Matcher`."""

from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth.matchers import Masks
from stereo.depth.matching.matcher import Matches, keep_boxes
from stereo.depth.onnx_network import OnnxNetwork
from stereo.formats.images import Image, filled_bits, to_rgb8
from stereo.geometry.arrays import Floats
from stereo.support.files import PathLike

# In the network's own pixels.
_AGREEING_PX = 1.0


class OnnxMatcher:
    """Matches with a stereo network in an ONNX file, on a GPU if ONNX Runtime has one. It needs the `deploy` extra.

    The network runs twice, once for each view, and a match stays only where the two agree. Images are shrunk to fit
    a network of fixed size. Its sign and levels are found on a trial pair, and a network that fails that is refused.

    Args:
        levels: How it takes pixels, if the trial is not to choose: "0-255", "0-1" or "imagenet".
    """

    def __init__(self, path: PathLike, *, levels: str | None = None) -> None:
        self.path = Path(path).absolute()
        self._network = OnnxNetwork(Path(path), levels)
        self.levels = self._network.levels

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), levels=self.levels), (self.path,)

    def __call__(
        self,
        left: Image,
        right: Image,
        min_disparity: int,
        max_disparity: int | None,
        *,
        valid: Masks,
        boxes: Floats | None,
    ) -> Matches:
        height, width = left.shape[:2]
        bits = max(filled_bits(left), filled_bits(right))
        # Networks know no negative disparity, and have a greatest one. So the range is moved to begin at 0.
        left, right = to_rgb8(left, bits), _shifted(to_rgb8(right, bits), min_disparity, cv2.BORDER_REPLICATE)
        right_valid = _shifted(valid[1].view(np.uint8), min_disparity, cv2.BORDER_CONSTANT)

        limits = self._network.size
        scale = min([1.0] + [limit / side for limit, side in zip(limits, (width, height), strict=True) if limit])
        size = max(round(scale * width), 1), max(round(scale * height), 1)
        left, right = (cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in (left, right))
        forward = self._network(left, right)
        backward = cv2.flip(self._network(cv2.flip(right, 1), cv2.flip(left, 1)), 1)
        confidence = 1 - np.abs(forward - _at_matches(backward, forward, np.nan)) / _AGREEING_PX

        # NaN spreads as the map is enlarged, so no depth is made up between a near surface and a far one.
        at_edge = cv2.morphologyEx(forward, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 2 * _AGREEING_PX
        forward[~(confidence > 0) | (at_edge & (scale < 1))] = np.nan
        disparity: Any = cv2.resize(forward, (width, height)) * np.float32(width / size[0]) if scale < 1 else forward
        kept = np.isfinite(disparity) & valid[0] & (_at_matches(right_valid, disparity, 0) > 0)
        confidence = cv2.resize(confidence, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        result = Matches(
            np.where(kept, disparity + np.float32(min_disparity), np.float32(np.nan)),
            np.where(kept, confidence, np.float32(0)),
            (min_disparity, min_disparity + width if max_disparity is None else max_disparity),
        )
        if boxes is not None:
            keep_boxes(boxes, result.disparity_px, result.confidence)
        return result


def _shifted(image: NDArray[Any], columns: int, border: int) -> NDArray[Any]:
    matrix = np.array([[1.0, 0, columns], [0, 1, 0]])
    return cv2.warpAffine(image, matrix, image.shape[1::-1], flags=cv2.INTER_NEAREST, borderMode=border)


def _at_matches(right: NDArray[Any], disparity: NDArray[np.float32], outside: float) -> NDArray[Any]:
    """Look up a map of the right image at each left pixel's match."""
    grid: Any = np.indices(disparity.shape, np.float32)
    y, x = grid
    return cv2.remap(right, np.nan_to_num(x - disparity, nan=-1), y, cv2.INTER_NEAREST, borderValue=outside)
