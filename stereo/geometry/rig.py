"""Cameras that are fixed to one another."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from stereo.geometry.arrays import Floats, frozen_array
from stereo.geometry.camera import Camera
from stereo.geometry.lens_models import COEFFICIENT_SLOTS, LENS_PARAMETERS
from stereo.geometry.pose import Pose
from stereo.support.errors import InputError
from stereo.support.files import PathLike
from stereo.support.limits import check_camera_count

CAMERA_PARAMETERS = LENS_PARAMETERS + 6
"""A camera's share of a rig's covariance: its lens's slots, then a small turn and a shift in its own frame."""
PLAUSIBLE_BASELINE_M = (0.005, 10.0)


@dataclass(frozen=True)
class ScaleCheck:
    """What the rig measured for an object of known length."""

    checked_at: datetime
    known_m: float
    measured_m: float


@dataclass(frozen=True, eq=False)
class Rig(Mapping[str, Camera]):
    """Named cameras. A calibration puts the rig's frame at the first of them.

    Attributes:
        covariance: The calibration's uncertainty, with `CAMERA_PARAMETERS` rows a camera, or None if unknown.
        scale_check: The latest check against a known length, or None if scale rests on the board's stated size.
    """

    cameras: Mapping[str, Camera]
    covariance: Floats | None = None
    scale_check: ScaleCheck | None = None

    # Mapping would compare the cameras, and make a rig unhashable.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __post_init__(self) -> None:
        if not self.cameras or not all(isinstance(name, str) and name for name in self.cameras):
            raise InputError("A rig needs at least one camera, and each camera a name.")
        check_camera_count(len(self.cameras))
        object.__setattr__(self, "cameras", dict(self.cameras))
        if self.covariance is not None:
            size = CAMERA_PARAMETERS * len(self)
            object.__setattr__(self, "covariance", frozen_array(self.covariance, (size, size), "covariance"))

    def __getitem__(self, name: str) -> Camera:
        return self.cameras[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.cameras)

    def __len__(self) -> int:
        return len(self.cameras)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.cameras)

    def baseline_m(self, first: str | None = None, second: str | None = None) -> float:
        """Give the distance between two cameras, by default the first two."""
        if len(self) < 2:
            raise InputError(f"A baseline needs two cameras, but this rig has only {self.names[0]!r}.")
        first = first or next(name for name in self if name != second)
        second = second or next(name for name in self if name != first)
        return float(np.linalg.norm(self[first].position_in_rig_m - self[second].position_in_rig_m))

    def in_first_camera_frame(self) -> "Rig":
        """Give the same cameras with the rig's frame moved to the first. The covariance is left behind."""
        rig_from_first = self[self.names[0]].camera_from_rig.inverse()
        poses = [Pose.identity()] + [self[name].camera_from_rig @ rig_from_first for name in self.names[1:]]
        cameras = {name: replace(self[name], camera_from_rig=pose) for name, pose in zip(self, poses, strict=True)}
        return Rig(cameras, scale_check=self.scale_check)

    def check_serials(self, serials: Mapping[str, str | None]) -> None:
        """Refuse frames from devices other than those calibrated. An unknown serial, on either side, passes."""
        for name, camera in self.items():
            serial = serials.get(name)
            if serial and camera.serial and serial != camera.serial:
                role = next((other for other in self if self[other].serial == serial), None)
                remedy = (
                    f"That is the rig's {role!r}: swap the names" if role else "Use that camera, or calibrate again"
                )
                raise InputError(
                    f"The rig's {name!r} was calibrated with serial {camera.serial}, "
                    f"but its frames come from {serial}. {remedy}."
                )

    @classmethod
    def from_opencv(
        cls,
        K1: ArrayLike,
        D1: ArrayLike,
        K2: ArrayLike,
        D2: ArrayLike,
        R: ArrayLike,
        T: ArrayLike,
        *,
        image_size: tuple[int, int],
        fisheye: bool = False,
    ) -> Self:
        """Build "left" and "right" from the results of `cv2.stereoCalibrate`, with T in metres.

        Args:
            fisheye: The results are those of `cv2.fisheye.stereoCalibrate`.
        """
        right_from_left = Pose.from_rotation_vector(R, T) if np.size(R) == 3 else Pose(np.asarray(R), np.asarray(T))
        return cls(
            {
                name: Camera(image_size, np.asarray(K), opencv_lens(D, fisheye=fisheye), np.asarray(D), pose)
                for name, K, D, pose in [("left", K1, D1, Pose.identity()), ("right", K2, D2, right_from_left)]
            }
        )

    @classmethod
    def load(cls, path: PathLike) -> "Rig":
        """Read a rig file. `stereo.read_calibration` reads those of other tools."""
        from stereo.formats.rig_file import read_rig

        return read_rig(path)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        from stereo.formats.rig_file import write_rig

        write_rig(self, path, overwrite=overwrite)


def opencv_lens(distortion: ArrayLike, *, fisheye: bool = False) -> str:
    """Name the lens model that OpenCV's distortion coefficients describe."""
    coefficients = np.ravel(distortion)
    if coefficients[len(COEFFICIENT_SLOTS["rational"]) :].any():
        raise InputError(
            "OpenCV's thin-prism and tilted-sensor lenses are not supported. Calibrate again with `stereo calibrate`."
        )
    if fisheye:
        return "fisheye"
    return "rational" if coefficients[len(COEFFICIENT_SLOTS["brown"]) :].any() else "brown"
