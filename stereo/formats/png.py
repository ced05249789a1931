"""PNG files, streamed in small pieces. With ISA-L's deflate they are as small as OpenCV's, in a quarter of the time."""

import struct
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_GREY, _RGB = 0, 2
_NO_FILTER, _MINUS_ROW_ABOVE = 0, 2
_PIECE_BYTES = 120_000  # Small enough for the allocator to reuse.


class PngRows:
    """A copy of an image, laid out as PNG wants it: each row is a filter's number, then big-endian pixels."""

    def __init__(self, image: NDArray[Any]) -> None:
        height, width = image.shape[:2]
        self._header = struct.pack(">IIBB3x", width, height, 8 * image.itemsize, _RGB if image.ndim == 3 else _GREY)
        self._rows = np.empty((height, 1 + image.nbytes // height), np.uint8)
        self._rows[:, 0] = _NO_FILTER
        self._rows[:, 1:].view(f">u{image.itemsize}")[:] = image.reshape(height, -1)
        self.nbytes = self._rows.nbytes

    def write(self, path: Path, *, compress: bool) -> None:
        """Write the file, once. Compressing takes several times as long, and halves a real sensor's noisy image."""
        if compress:
            self._rows[1:] -= self._rows[:-1]
            self._rows[:, 0] = _MINUS_ROW_ABOVE
        # ISA-L has no level that only stores.
        deflate, data = isal_zlib.compressobj(1) if compress else zlib.compressobj(0), self._rows.reshape(-1).data
        with path.open("wb", buffering=2 * _PIECE_BYTES) as file:
            file.write(_SIGNATURE)
            _write_chunk(file, b"IHDR", self._header)
            for start in range(0, len(data), _PIECE_BYTES):
                _write_chunk(file, b"IDAT", deflate.compress(data[start : start + _PIECE_BYTES]))
            _write_chunk(file, b"IDAT", deflate.flush())
            _write_chunk(file, b"IEND", b"")


def _write_chunk(file: BinaryIO, kind: bytes, data: bytes) -> None:
    checksum = isal_zlib.crc32(data, isal_zlib.crc32(kind))
    file.writelines([struct.pack(">I", len(data)), kind, data, struct.pack(">I", checksum)])
