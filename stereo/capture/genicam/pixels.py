"""From a camera's pixel formats to RGB or grey."""

import re
from dataclasses import dataclass
from typing import Self

import cv2

from stereo.formats.images import Image
from stereo.support.errors import CaptureError

# A camera names the first two pixels of the first row. OpenCV's two-letter codes name those of the second row.
_TO_RGB = {
    "BayerRG": cv2.COLOR_BayerRGGB2RGB,
    "BayerGR": cv2.COLOR_BayerGRBG2RGB,
    "BayerGB": cv2.COLOR_BayerGBRG2RGB,
    "BayerBG": cv2.COLOR_BayerBGGR2RGB,
    "BGRa": cv2.COLOR_BGRA2RGB,
    "RGBa": cv2.COLOR_RGBA2RGB,
    "BGRA": cv2.COLOR_BGRA2RGB,
    "RGBA": cv2.COLOR_RGBA2RGB,
    "BGR": cv2.COLOR_BGR2RGB,
    "RGB": None,
    "Mono": None,
}
_FORMAT = re.compile(rf"({'|'.join(_TO_RGB)})(8|10|12|14|16)(p|Packed)?")


@dataclass(frozen=True)
class PixelFormat:
    bit_depth: int
    to_rgb: int | None = None
    channels: int = 1
    packed: bool = False

    @classmethod
    def named(cls, name: str, label: str) -> Self:
        found = _FORMAT.fullmatch(name)
        if found and found[1].startswith(("Mono", "Bayer")):
            return cls(int(found[2]), _TO_RGB[found[1]], packed=bool(found[3]))
        if found and found[2] == "8":
            return cls(8, _TO_RGB[found[1]], len(found[1]))
        raise CaptureError(
            f"{label} is set to {name}, which Rigsight can't read. Give --pixel-format a Mono, Bayer or RGB8 format."
        )

    def develop(self, pixels: Image) -> Image:
        """Turn unpacked pixels into RGB or grey."""
        return pixels if self.to_rgb is None else cv2.cvtColor(pixels, self.to_rgb)
