"""Where each camera saw a board's points."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stereo.calibration.boards import Board, Sighting
from stereo.geometry import Readout
from stereo.support.errors import InputError
from stereo.support.limits import check_camera_count


class LeftOut(NamedTuple):
    """A photo that a calibration doesn't use."""

    camera: str | None
    """None if it was never matched to one."""
    photo: str
    """Its file, or else its view."""
    reason: str


@dataclass(frozen=True, eq=False)
class Observations:
    """A board's points in each view of each camera. The first camera becomes the rig's frame."""

    board: Board
    pixels: Mapping[str, NDArray[np.float64]]
    """By camera, (views, points, 2) in the order of `board.points_m`; NaN where unseen."""
    image_sizes: Mapping[str, tuple[int, int]]
    """By camera, width and height."""
    keys: Sequence[str] = ()
    """What messages call each view. By default, its index."""
    serials: Mapping[str, str] = field(default_factory=dict)
    """The serial numbers that are known, by camera."""
    readouts: Mapping[str, Readout] = field(default_factory=dict)
    """The sensor regions, binning and mirroring that are known, by camera."""
    sightings: Mapping[str, Mapping[int, Sighting]] = field(default_factory=dict, repr=False)
    """By camera and view, how `find_corners` measured the pixels, so that a known lens can improve them."""
    photos: Mapping[str, Mapping[int, str]] = field(default_factory=dict, repr=False)
    """By camera and view, what to call each image that `find_corners` read."""
    left_out: Sequence[LeftOut] = field(default=(), repr=False)
    """The photos that gave `find_corners` no points."""

    def __post_init__(self) -> None:
        if not self.pixels:
            raise InputError("The observations hold no camera. Give pixels for at least one.")
        check_camera_count(len(self.pixels))
        pixels = {name: self._checked_pixels(name) for name in self.pixels}
        counts = {name: len(views) for name, views in pixels.items()}
        views = max(counts.values())
        if min(counts.values()) != views:
            raise InputError(f"The cameras have different numbers of views: {counts}. Fill unseen views with NaN.")
        if len(self.keys) not in (0, views):
            raise InputError(f"There are {len(self.keys)} keys for {views} views. Give one for each.")
        object.__setattr__(self, "pixels", pixels)
        object.__setattr__(self, "image_sizes", {name: self._checked_size(name) for name in pixels})
        object.__setattr__(self, "keys", tuple(map(str, self.keys if len(self.keys) else range(views))))

    @property
    def names(self) -> tuple[str, ...]:
        """The cameras, in order."""
        return tuple(self.pixels)

    def _checked_pixels(self, name: str) -> NDArray[np.float64]:
        pixels, points = np.array(self.pixels[name], np.float64), len(self.board.points_m)
        if pixels.shape[1:] != (points, 2):
            raise InputError(
                f"Camera {name!r} has pixels of shape {pixels.shape}, but {self.board} needs (views, {points}, 2)."
            )
        pixels[~np.isfinite(pixels).all(axis=2)] = np.nan
        return pixels

    def _checked_size(self, name: str) -> tuple[int, int]:
        size = self.image_sizes.get(name, ())
        if len(size) != 2 or min(size) < 1:
            raise InputError(f"Camera {name!r} needs an image size. Give its (width, height) in image_sizes.")
        return int(size[0]), int(size[1])
