"""Which part of a sensor an image shows."""

from dataclasses import dataclass

from stereo.support.errors import InputError


@dataclass(frozen=True)
class Readout:
    """A camera's region, binning and mirroring. Each pair is (x, y).

    Attributes:
        sensor_size: The whole sensor, in its own pixels.
        origin: The region's corner nearest the sensor's origin, in the sensor's pixels and before any mirroring.
        binning: Sensor pixels to an image pixel.
        mirrored: Whether the image is reversed along each axis.
    """

    sensor_size: tuple[int, int]
    origin: tuple[int, int] = (0, 0)
    binning: tuple[int, int] = (1, 1)
    mirrored: tuple[bool, bool] = (False, False)

    def __post_init__(self) -> None:
        if min(*self.sensor_size, *self.binning) < 1 or min(self.origin) < 0:
            raise InputError(f"A readout needs a positive sensor size and binning, and no negative origin: {self}.")
