"""Image files, as RGB or grey arrays of uint8 or uint16."""

import io
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
from numpy.typing import NDArray

from stereo.formats.media import is_decoded
from stereo.formats.png import PngRows
from stereo.support.errors import InputError
from stereo.support.files import PathLike, atomic_file, write_file
from stereo.support.limits import check_file_size

Image = NDArray[Any]
"""(height, width) grey or (height, width, 3) RGB; uint8 or uint16."""

MAX_FILE_MB = 2048
WRITTEN_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"})
# A JPEG decoder reads a few bytes ahead, so without these a file that lacks only its end marker would seem cut.
_READ_AHEAD = bytes(16)


def check_image_file(path: PathLike) -> None:
    """Refuse an image that is too large, from its header alone. Damage is for its decoder to find."""
    check_file_size(path, MAX_FILE_MB, "an image")
    _refuse_huge(Path(path), path)


def _refuse_huge(file: Path | io.BytesIO, path: object) -> None:
    try:
        PIL.Image.open(file).close()
    except PIL.Image.DecompressionBombError as error:
        raise InputError(f"{path} has over 178 megapixels, the limit for an image. Cut it into parts.") from error
    except Exception:  # Any other fault is for the decoder to name.
        return


def read_image(path: PathLike, *, upright: bool = False, grey: bool = False) -> Image:
    """Read an image in any format that Pillow or OpenCV knows, with its bit depth kept. Of several pages, the first.

    Args:
        upright: Apply the EXIF orientation, as labelling tools do. Geometry needs the sensor's own orientation.
        grey: Leave the colour out, which halves the time of reading a JPEG file.
    """
    check_image_file(path)
    return _decode(Path(path).read_bytes(), path, upright, grey)


def decode_image(encoded: bytes, where: str) -> Image:
    """Decode the bytes of an image file. `where` names them in an error."""
    _refuse_huge(io.BytesIO(encoded), where)
    return _decode(encoded, where, False, False)


def _decode(encoded: bytes, path: object, upright: bool, grey: bool) -> Image:
    try:
        image = _decode_quickly(encoded, upright, grey)
        image = _decode_any(encoded, upright, grey) if image is None else image
    except Exception as error:  # Each of Pillow's decoders fails in its own way.
        raise InputError(f"{path} is damaged, cut short or not an image. Copy it again, or remove it.") from error
    if image.dtype not in (np.uint8, np.uint16):
        raise InputError(f"{path} holds {image.dtype} pixels. Save it with 8 or 16 unsigned bits a channel.")
    return image


def _decode_quickly(encoded: bytes, upright: bool, grey: bool) -> Image | None:
    """OpenCV is the faster, and alone keeps 16-bit colour. Unlike imread, imdecode fails on a truncated JPEG."""
    flags = (
        cv2.IMREAD_ANYDEPTH | (0 if grey else cv2.IMREAD_ANYCOLOR) | (0 if upright else cv2.IMREAD_IGNORE_ORIENTATION)
    )
    try:
        image = cv2.imdecode(np.frombuffer(encoded, np.uint8), flags)
        return cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if image is not None and image.ndim == 3 else image
    except cv2.error:
        return None


def _decode_any(encoded: bytes, upright: bool, grey: bool) -> Image:
    with PIL.Image.open(io.BytesIO(encoded + _READ_AHEAD * encoded.startswith(b"\xff\xd8"))) as opened:
        if not is_decoded(opened):
            raise ValueError(f"{opened.format} is no format of photos")
        image = PIL.ImageOps.exif_transpose(opened) if upright else opened
        if image.mode.startswith("I;16"):
            return np.array(image).astype(np.uint16)
        if image.mode in ("I", "F"):
            return np.array(image)
        return np.array(image.convert("L" if grey or image.mode in ("1", "L", "LA") else "RGB"))


def encode_image(image: Image, suffix: str) -> bytes:
    """Encode an image in the format that a suffix such as `.png` names."""
    if suffix.lower() not in WRITTEN_SUFFIXES:
        raise InputError(f"{suffix!r} is not an image format. Use one of {', '.join(sorted(WRITTEN_SUFFIXES))}.")
    if image.dtype != np.uint8 and suffix.lower() in {".bmp", ".jpeg", ".jpg", ".webp"}:
        raise InputError(f"{suffix} files can't hold {image.dtype} pixels. Use .png or .tif.")
    return cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image)[1].tobytes()


def write_image(path: PathLike, image: Image, *, overwrite: bool = False) -> None:
    """Write an image atomically, in the format that its suffix names."""
    check_image(image, f"The image for {path}")
    if Path(path).suffix.lower() == ".png":
        with atomic_file(path, overwrite=overwrite) as draft:
            PngRows(image).write(draft, compress=True)
    else:
        write_file(path, encode_image(image, Path(path).suffix), overwrite=overwrite)


def check_image(image: Image, what: str = "An image") -> None:
    """Refuse anything but an `Image`. Kernels index raw memory, so nothing reaches them unchecked."""
    if not isinstance(image, np.ndarray):
        raise InputError(f"{what} must be a NumPy array, not {type(image).__name__}.")
    has_shape = image.size > 0 and (image.ndim == 2 or image.shape[2:] == (3,))
    if not has_shape or image.dtype not in (np.uint8, np.uint16):
        raise InputError(f"{what} must be grey or RGB, in uint8 or uint16, not {image.dtype} of shape {image.shape}.")


def filled_bits(image: Image) -> int:
    """The least of 8, 10, 12, 14 and 16 bits that holds an image."""
    return max(8, -(-int(image.max()).bit_length() // 2) * 2)


def to_grey(image: Image) -> Image:
    """Convert RGB to grey, keeping the bit depth."""
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image


def to_uint8(image: Image, bit_depth: int | None = None) -> NDArray[np.uint8]:
    """Scale an image to 8 bits.

    Args:
        bit_depth: The bits that the sensor fills. By default, `filled_bits`.
    """
    if image.dtype == np.uint8:
        return image
    bits = bit_depth or filled_bits(image)
    return np.asarray(cv2.convertScaleAbs(image, alpha=255 / (2**bits - 1)), np.uint8)


def to_rgb8(image: Image, bit_depth: int | None = None) -> NDArray[np.uint8]:
    """Convert any image to 8-bit RGB."""
    image = to_uint8(image, bit_depth)
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_GRAY2RGB), np.uint8) if image.ndim == 2 else image
