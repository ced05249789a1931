"""Depth as files that other tools read, and as a picture."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.formats.images import write_image
from stereo.support.errors import InputError
from stereo.support.files import PathLike, write_file

_MAX_MILLIMETRES = 65_535
_SUFFIXES = (".png", ".tif", ".tiff")


def write_depth(path: PathLike, z_m: NDArray[np.float32], *, overwrite: bool = False) -> None:
    """Write a TIFF of float metres with NaN for unknown, or a 16-bit PNG of millimetres with 0 for unknown."""
    suffix = Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        raise InputError(f"{path} should end in .tif, for float metres, or .png, for 16-bit millimetres.")
    if suffix != ".png":
        uncompressed = [cv2.IMWRITE_TIFF_COMPRESSION, cv2.IMWRITE_TIFF_COMPRESSION_NONE]
        write_file(
            path, cv2.imencode(suffix, np.asarray(z_m, np.float32), uncompressed)[1].tobytes(), overwrite=overwrite
        )
        return
    millimetres = np.rint(z_m * 1000)
    if unfit := np.count_nonzero((millimetres < 1) | (millimetres > _MAX_MILLIMETRES)):
        raise InputError(
            f"{Path(path).name} can hold 0.001 to 65.535 m, but {unfit} pixels lie outside that. "
            "Write a TIFF instead, or narrow the range of distances."
        )
    write_image(path, np.nan_to_num(millimetres).astype(np.uint16), overwrite=overwrite)


def read_depth(path: PathLike) -> NDArray[np.float32]:
    """Read metres from an image of float metres or of 16-bit millimetres. NaN where unknown."""
    encoded = np.fromfile(path, np.uint8)
    stored = cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED) if encoded.size else None
    if stored is None or stored.ndim != 2 or stored.dtype not in (np.uint16, np.float32, np.float64):
        raise InputError(
            f"{path} is not a depth image. It must hold one channel of float metres or 16-bit millimetres."
        )
    z_m = stored.astype(np.float32) / np.float32(1000 if stored.dtype == np.uint16 else 1)
    return np.where(np.isfinite(z_m) & (z_m > 0), z_m, np.float32(np.nan))


def colour_depth(z_m: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Give an RGB picture: red for near, blue for far, and black for unknown."""
    known = z_m > 0
    if not known.any():
        return np.zeros((*z_m.shape, 3), np.uint8)
    sample = z_m[known]
    far, near = 1 / np.percentile(sample[:: len(sample) // 20_000 + 1], [99, 1])
    shade = np.nan_to_num((1 / z_m - far) * np.float32(230 / max(near - far, 1e-9)) + 15).clip(0, 255).astype(np.uint8)
    picture = cv2.cvtColor(cv2.applyColorMap(shade, cv2.COLORMAP_TURBO), cv2.COLOR_BGR2RGB)
    return np.asarray(cv2.copyTo(picture, known.view(np.uint8)), np.uint8)
