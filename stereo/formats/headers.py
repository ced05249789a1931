"""What an image file says about itself, without decoding it."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import PIL.Image
from PIL.ExifTags import GPS, IFD, Base

_PNG_HEAD_BYTES = 4096
_TIFF_PREVIEW_OR_MASK = 0b101  # bits of NewSubfileType
_DAMAGE = Exception  # Each of Pillow's readers fails in its own way. Whoever decodes the file reports that.


def capture_time(path: Path) -> datetime | None:
    """When a photo was taken, by its EXIF. A time without a zone is taken to be in this computer's."""
    with suppress(_DAMAGE), PIL.Image.open(path) as image:
        # PNG's own getexif decodes the whole image.
        exif = image.getexif() if image.format != "PNG" else PIL.Image.Image.getexif(image)
        tags, gps = exif.get_ifd(IFD.Exif), exif.get_ifd(IFD.GPSInfo)
        if Base.OffsetTimeOriginal not in tags and GPS.GPSDateStamp in gps and GPS.GPSTimeStamp in gps:
            clock = ":".join(str(int(part)) for part in gps[GPS.GPSTimeStamp])
            return datetime.strptime(f"{gps[GPS.GPSDateStamp]} {clock}", "%Y:%m:%d %H:%M:%S").replace(tzinfo=UTC)
        day, _, clock = str(tags.get(Base.DateTimeOriginal)).strip("\0 ").partition(" ")
        # EXIF fills what it doesn't know with blanks.
        fraction, zone = (
            str(tags.get(tag, "")).strip("\0 :") for tag in (Base.SubsecTimeOriginal, Base.OffsetTimeOriginal)
        )
        taken = datetime.fromisoformat(f"{day.replace(':', '-')}T{clock}.{fraction or 0}{zone}")
        return taken if zone else taken.astimezone()
    return None


def has_more_pages(path: Path) -> bool:
    """Whether a file holds a second image, as an animation or a stack does. A preview of the first is none."""
    with suppress(_DAMAGE), PIL.Image.open(path) as image:
        size = image.size
        while True:  # Seeking past the last page raises.
            image.seek(image.tell() + 1)
            if image.format == "TIFF":
                if not image.getexif().get(Base.NewSubfileType, 0) & _TIFF_PREVIEW_OR_MASK:
                    return True
            elif image.size == size:
                return True
    return False


def stated_bit_depth(path: Path) -> int | None:
    """The bits that a 16-bit file's decoded pixels fill, if it says. A container of 16 bits alone says nothing."""
    with suppress(_DAMAGE), PIL.Image.open(path) as image:
        if image.format == "PPM" and image.tile[0].codec_name != "raw":
            bits = int(image.tile[0].args[-1]).bit_length()  # type: ignore[index]
            return bits if 8 < bits < 16 else None
        if image.format == "PNG":
            # A PNG file that notes its sensor's bits holds them scaled to its whole range.
            with path.open("rb") as file:
                return 16 if b"sBIT" in file.read(_PNG_HEAD_BYTES).partition(b"IDAT")[0] else None
        if image.format == "TIFF":
            # OpenCV shifts packed samples up to 16 bits.
            return 16 if image.getexif().get(Base.BitsPerSample) in (10, 12, 14) else None
    return None
