"""A stereo network in an ONNX file, and the conventions that such files don't record."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.formats.images import Image, to_grey
from stereo.support.errors import InputError
from stereo.support.libraries import load_library

logger = logging.getLogger(__name__)

LEVELS: dict[str, tuple[Any, Any]] = {
    "0-255": (0.0, 1.0),
    "0-1": (0.0, 255.0),
    "imagenet": ([123.675, 116.28, 103.53], [58.395, 57.12, 57.375]),
}
"""The ways in which networks take 8-bit RGB: what is subtracted, and what then divides it."""

_PROVIDERS = ("CUDAExecutionProvider", "DmlExecutionProvider", "CPUExecutionProvider")
_DTYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(uint8)": np.uint8}
# The channels of a grey and of a colour input, by the number of inputs. A single one holds both images, and four are
# the pair at half size and then at full size.
_CHANNELS = {1: (2, 6), 2: (1, 3), 4: (1, 3)}
# Networks halve their input up to six times.
_SIDE_MULTIPLE = 64

_TRIAL_SIZE = (384, 256)
_TRIAL_DISPARITIES = (6, 12)
# Of the mean miss on the trial pair, where no pixel counts for more than 2 px.
_MAX_TRIAL_MISS_PX = 0.75
# Many networks do nearly as well on any levels. The likelier are kept unless others miss by this much less.
_CLEARLY_LESS_PX = 0.05


class _Convention(NamedTuple):
    levels: str
    output: int
    sign: int


class OnnxNetwork:
    """Gives the left image's disparity, whichever of the usual inputs, levels and signs the file has.

    Attributes:
        size: The (width, height) that it takes, with None for a side that may vary.
    """

    def __init__(self, path: Path, levels: str | None) -> None:
        if levels is not None and levels not in LEVELS:
            raise InputError(f"{levels!r} are not known levels. Use one of {', '.join(LEVELS)}.")
        if not path.is_file():
            raise InputError(f"{path} does not exist. Give a stereo network's .onnx file.")
        self._path, runtime = path, load_library("onnxruntime")
        providers = [name for name in _PROVIDERS if name in runtime.get_available_providers()]
        try:
            self._session = runtime.InferenceSession(str(path), providers=providers)
        except Exception as error:  # Its errors share no narrower base.
            raise InputError(f"{path} is not a network that ONNX Runtime can load: {error}") from error
        self._read_inputs()
        self._convention = self._find_convention(levels)

    @property
    def levels(self) -> str:
        return self._convention.levels

    def __call__(self, left: Image, right: Image) -> NDArray[np.float32]:
        """Match images that are no larger than `size`."""
        levels, output, sign = self._convention
        return np.float32(sign) * self._run(left, right, levels)[output]

    def _read_inputs(self) -> None:
        self._inputs = self._session.get_inputs()
        last = self._inputs[-1] if self._inputs else None
        channels: tuple[int, ...] = _CHANNELS.get(len(self._inputs), ())
        shape: list[Any] = last.shape if last and last.type in _DTYPES and len(last.shape) == 4 else [None] * 4
        self._channels_last = shape[1] not in channels
        count, height, width = (shape[axis] for axis in ((3, 1, 2) if self._channels_last else (1, 2, 3)))
        if count not in channels:
            found = ", ".join(f"{each.name} {each.shape}" for each in self._inputs)
            raise InputError(
                f"{self._path} takes {found}. A stereo network takes a left and a right image, as two inputs or "
                "joined along the channels of one, and nothing else. Export it so."
            )
        self._grey = count == channels[0]
        self.size = tuple(side if isinstance(side, int) and side > 0 else None for side in (width, height))

    def _run(self, left: Image, right: Image, levels: str) -> dict[int, NDArray[np.float32]]:
        """Give the first channel of each output that has the input's size, by its place."""
        height, width = left.shape[:2]
        wide, high = (
            fixed or side + -side % _SIDE_MULTIPLE for fixed, side in zip(self.size, (width, height), strict=True)
        )
        images = [
            cv2.copyMakeBorder(each, 0, high - height, 0, wide - width, cv2.BORDER_REPLICATE) for each in (left, right)
        ]
        if len(self._inputs) == 4:
            images = [
                cv2.resize(each, (wide // 2, high // 2), interpolation=cv2.INTER_AREA) for each in images
            ] + images
        arrays = [self._scaled(image, levels) for image in images]
        arrays = [np.dstack(arrays)] if len(self._inputs) == 1 else arrays
        feed = {
            each.name: np.ascontiguousarray(
                array if self._channels_last else array.transpose(2, 0, 1), _DTYPES[each.type]
            )[None]
            for each, array in zip(self._inputs, arrays, strict=True)
        }
        try:
            outputs = self._session.run(None, feed)
        except Exception as error:  # As above.
            raise InputError(f"{self._path} failed on images of {wide}x{high}: {error}") from error
        planes = {place: np.squeeze(output) for place, output in enumerate(outputs)}
        # Networks that descend from optical flow give the shifts along x and along y.
        planes = {place: plane[0] if plane.shape == (2, high, wide) else plane for place, plane in planes.items()}
        return {
            place: plane[:height, :width].astype(np.float32)
            for place, plane in planes.items()
            if plane.shape == (high, wide)
        }

    def _scaled(self, image: Image, levels: str) -> NDArray[np.float32]:
        mean, spread = (np.array(each, np.float32) for each in LEVELS[levels])
        if self._grey:
            return np.asarray((to_grey(image)[..., None] - mean.mean()) / spread.mean())
        return np.asarray((image - mean) / spread)

    def _find_convention(self, levels: str | None) -> _Convention:
        """Try the network on a pair of known disparity. A wrong guess would give plausible, wrong depth."""
        left, right, truth = _trial_pair(
            *(min(fixed or side, side) for fixed, side in zip(self.size, _TRIAL_SIZE, strict=True))
        )
        likeliest_first = ["0-1", "0-255", "imagenet"] if len(self._inputs) == 1 else ["0-255", "imagenet", "0-1"]
        takes_bytes = _DTYPES[self._inputs[-1].type] is np.uint8
        tried = [levels] if levels else ["0-255"] if takes_bytes else likeliest_first
        known = np.isfinite(truth)
        misses_px = {
            _Convention(each, output, sign): float(np.fmin(np.abs(sign * plane - truth)[known], 2).mean())
            for each in tried
            for output, plane in self._run(left, right, each).items()
            for sign in (1, -1)
        }
        if min(misses_px.values(), default=np.inf) > _MAX_TRIAL_MISS_PX:
            raise InputError(
                f"{self._path} doesn't find the disparity of a simple trial pair. It must take the left image before "
                "the right, and give the left one's disparity in pixels, at the input's size."
            )
        best = min(misses_px, key=lambda each: misses_px[each] + _CLEARLY_LESS_PX * tried.index(each.levels))
        logger.info(
            "%s takes levels of %s, and runs on %s.", self._path.name, best.levels, self._session.get_providers()[0]
        )
        return best


def _trial_pair(width: int, height: int) -> tuple[Image, Image, NDArray[np.float32]]:
    """A mottled wall whose lower half is nearer, and its disparity, with NaN near the edges."""
    random, (far, near) = np.random.default_rng(0), _TRIAL_DISPARITIES
    mottle = sum(
        size * cv2.GaussianBlur(random.normal(0, 45, (height, width + near, 3)), (0, 0), size) for size in (1, 3, 9)
    )
    truth = np.where(np.arange(height)[:, None] < height // 2, far, near) + np.zeros(width, int)
    shifted = np.take_along_axis(np.asarray(mottle), (np.arange(width) + truth)[..., None], axis=1)
    left, right = (
        np.clip(120 + each + random.normal(0, 2, each.shape), 0, 255).astype(np.uint8)
        for each in (np.asarray(mottle)[:, :width], shifted)
    )
    known = np.zeros((height, width), bool)
    known[near:-near, 2 * near : -near] = True
    known[height // 2 - near : height // 2 + near] = False
    return left, right, np.where(known, truth, np.nan).astype(np.float32)
