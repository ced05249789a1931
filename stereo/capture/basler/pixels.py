"""From a camera's pixel formats to RGB or grey."""

import re
from dataclasses import dataclass
from typing import Any, Self

import cv2
from pypylon import pylon

from stereo.formats.images import Image
from stereo.support.errors import CaptureError

# A camera names the first two pixels of the first row. OpenCV's two-letter codes name those of the second row.
_TO_RGB = {
    "BayerRG": cv2.COLOR_BayerRGGB2RGB,
    "BayerGR": cv2.COLOR_BayerGRBG2RGB,
    "BayerGB": cv2.COLOR_BayerGBRG2RGB,
    "BayerBG": cv2.COLOR_BayerBGGR2RGB,
    "BGR": cv2.COLOR_BGR2RGB,
    "RGB": None,
    "Mono": None,
}
_FORMAT = re.compile(rf"({'|'.join(_TO_RGB)})(8|10|12|16)(p|Packed)?")


@dataclass(frozen=True)
class PixelFormat:
    bit_depth: int
    to_rgb: int | None = None
    through_pylon: bool = False

    @classmethod
    def named(cls, name: str, label: str) -> Self:
        found = _FORMAT.fullmatch(name)
        if found and (found[2] == "8" or found[1].startswith(("Mono", "Bayer"))):
            return cls(int(found[2]), _TO_RGB[found[1]])
        if name.startswith(("YUV", "YCbCr", "BGRA8")):
            return cls(8, through_pylon=True)
        raise CaptureError(f"{label} is set to {name}, which Rigsight can't read. Use a Mono, Bayer or RGB8 format.")

    def decode(self, grabbed: Any) -> Image:
        """Copy a grab result's pixels out of pylon's buffer, which the camera will fill again."""
        if self.through_pylon:
            converter = pylon.ImageFormatConverter()
            converter.OutputPixelFormat = pylon.PixelType_RGB8packed
            return converter.Convert(grabbed).GetArray()
        image = grabbed.GetArray()  # It unpacks 10 and 12-bit formats.
        return image if self.to_rgb is None else cv2.cvtColor(image, self.to_rgb)
