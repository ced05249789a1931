"""What to ask of a camera."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from stereo.support.errors import InputError
from stereo.support.files import PathLike


@dataclass(frozen=True, kw_only=True)
class CameraSettings:
    """A GenICam camera's settings. None leaves one as the camera has it. Each is read back, and refused if it differs.

    Attributes:
        pfs: A settings file from the pylon Viewer, for Basler cameras. The other fields override it.
        gain_raw: For older GigE cameras, whose gain has no unit.
        region: (x, y, width, height), in binned pixels.
        pixel_format: The camera's name for it, such as "Mono8", "BayerRG8" or "Mono12p".
        white_balance: "once", "continuous", or fixed (red, green, blue) ratios.
        strobe: An output line, such as "Line2", that is high during each exposure. "Line2:low" is low then.
        nodes: Any other nodes, set last and in order: a dict, or (name, value) pairs if a selector recurs.
    """

    pfs: PathLike | None = None
    exposure_s: float | None = None
    gain_db: float | None = None
    gain_raw: int | None = None
    region: tuple[int, int, int, int] | None = None
    binning: int | None = None
    pixel_format: str | None = None
    white_balance: str | tuple[float, float, float] | None = None
    strobe: str | None = None
    nodes: Mapping[str, str | int | float] | Sequence[tuple[str, str | int | float]] = ()

    def __post_init__(self) -> None:
        if self.exposure_s is not None and not 0 < self.exposure_s < math.inf:
            raise InputError(f"The exposure must be a positive time, not {self.exposure_s} s.")
        if self.region is not None and (len(self.region) != 4 or min(self.region) < 0 or 0 in self.region[2:]):
            raise InputError(f"A region is x, y, width and height in pixels, not {self.region}.")
        if isinstance(self.white_balance, str) and self.white_balance not in ("once", "continuous"):
            raise InputError(f"White balance is once, continuous or three ratios, not {self.white_balance!r}.")
