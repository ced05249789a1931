"""The images in ROS's messages, as RGB or grey."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import cv2
import numpy as np

from stereo.formats.images import Image, decode_image
from stereo.support.errors import InputError

# By ROS's encoding: the channels, and the conversion to RGB.
_LAYOUTS = {
    **dict.fromkeys(["mono", "uc1"], (1, None)),
    **dict.fromkeys(["bgr", "uc3"], (3, cv2.COLOR_BGR2RGB)),
    **dict.fromkeys(["yuv422", "uyvy"], (2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(["yuv422_yuy2", "yuyv"], (2, cv2.COLOR_YUV2RGB_YUY2)),
    "rgb": (3, None),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "bayer_rggb": (1, cv2.COLOR_BayerRGGB2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGRBG2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGBRG2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerBGGR2RGB),
}
_BITS = re.compile(r"^(8|16)(?=uc)|(8|16)$")


@lru_cache(maxsize=32)
def _layout_of(encoding: str) -> tuple[int, int | None] | None:
    return _LAYOUTS.get(_BITS.sub("", encoding))


@dataclass(frozen=True)
class Encoded:
    """An image as a message holds it. A compressed one has no `shape`."""

    where: str
    data: np.ndarray
    encoding: str
    shape: tuple[int, int, int] | None = None  # rows, columns, and the bytes of a row
    big_endian: bool = False

    @classmethod
    def of(cls, message: Any, where: str, *, compressed: bool) -> Self:
        if compressed:  # Its format is such as "jpeg", or "bayer_rggb8; png compressed".
            return cls(where, message.data, message.format.partition(";")[0].strip().lower())
        shape = message.height, message.width, message.step
        return cls(where, message.data, message.encoding.lower(), shape, bool(message.is_bigendian))

    def decode(self) -> Image:
        layout = _layout_of(self.encoding)
        if self.shape is None:
            image = decode_image(self.data.tobytes(), self.where)
            is_mosaic = layout and self.encoding.startswith("bayer") and image.ndim == 2
            return cv2.cvtColor(image, layout[1]) if layout and layout[1] and is_mosaic else image
        if layout is None:
            raise InputError(f"{self.where} is {self.encoding}, which is no photo. Choose another topic with --camera.")
        (rows, columns, row_bytes), (channels, to_rgb) = self.shape, layout
        kind = np.dtype(("><"[not self.big_endian] + "u2") if "16" in self.encoding else "u1")
        used_bytes = columns * channels * kind.itemsize
        if (
            not rows * columns
            or row_bytes < used_bytes
            or len(self.data) != rows * row_bytes
            or (channels == 2 and columns % 2)
        ):
            raise InputError(f"{self.where} is damaged: its bytes don't make {columns}x{rows} {self.encoding} pixels.")
        pixels = self.data.reshape(rows, row_bytes)[:, :used_bytes].view(kind)
        pixels = pixels.reshape((rows, columns, channels)[: 2 + (channels > 1)])
        if to_rgb is None:
            return pixels.astype(kind.newbyteorder("="), order="C")
        # OpenCV misreads 16-bit rows that start at an odd byte.
        return cv2.cvtColor(np.require(pixels, kind.newbyteorder("="), ["C", "A"]), to_rgb)


class EncodedImages(Mapping[str, Image]):
    """Decodes each image on first use, so that workers share the decoding and a bad one spoils only its set."""

    def __init__(self, encoded: Mapping[str, Encoded]) -> None:
        self._encoded = encoded
        self._decoded: dict[str, Image] = {}

    def __getitem__(self, name: str) -> Image:
        if name not in self._decoded:
            self._decoded[name] = self._encoded[name].decode()
        return self._decoded[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._encoded)

    def __len__(self) -> int:
        return len(self._encoded)
