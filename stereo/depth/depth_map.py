"""Metric depth for each pixel of a rectified view."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from stereo.depth.cloud import PointCloud, cloud_from_depth
from stereo.depth.filling import fill_holes
from stereo.depth.matching.tiles import whole_pixels
from stereo.depth.rectified import RectifiedPair
from stereo.depth.reliability import Reliability
from stereo.formats.images import Image, to_rgb8
from stereo.geometry import Camera
from stereo.geometry.arrays import Floats
from stereo.support.errors import InputError


@dataclass(frozen=True, eq=False, kw_only=True)
class DepthMap:
    """Depth in the rectified view of the reference camera.

    Attributes:
        z_m: (height, width) distance along the camera's axis; NaN where unknown.
        image: What the camera saw.
        camera: A pinhole, with its place in the rig.
        baseline_m: To the second camera.
        confidence: The probability that each disparity is within a pixel of the truth. 0 where none was measured.
        reliability: Turns confidence into `sigma_m`. None unless the built-in matcher matched at full size.
        pair: The rectified images of the first two cameras.
        matched: The rectified pairs that were matched: the reference camera with each of the others.
        range_m: The distances that were searched.
        boxes: (N, 4) edge coordinates, outside which nothing was matched. None for the whole image.
        inferred: Where `with_planes` or `filled` gave a depth that wasn't measured. None if neither was applied.
    """

    z_m: NDArray[np.float32]
    image: Image
    camera: Camera
    baseline_m: float
    confidence: NDArray[np.float32] | None = None
    reliability: Reliability | None = None
    pair: RectifiedPair | None = None
    matched: tuple[RectifiedPair, ...] = ()
    range_m: tuple[float, float] | None = None
    boxes: Floats | None = None
    inferred: NDArray[np.bool_] | None = None
    key: str = "0"

    def __post_init__(self) -> None:
        shape = self.camera.image_size[::-1]
        if np.shape(self.z_m) != shape or self.image.shape not in (shape, (*shape, 3)):
            raise InputError(f"z_m {np.shape(self.z_m)} and image {self.image.shape} must fit the camera's {shape}.")
        if self.camera.lens == "fisheye" or self.camera.distortion.any():
            raise InputError("A depth map's camera must have no distortion. Use a rectified one.")
        if np.asarray(self.z_m).dtype.kind != "f":
            raise InputError("z_m must hold floats, in metres. `read_depth` converts files of millimetres.")
        object.__setattr__(self, "z_m", np.asarray(self.z_m, np.float32))

    @property
    def density(self) -> float:
        """The share of pixels that have a depth."""
        return np.count_nonzero(self.z_m > 0) / self.z_m.size

    @cached_property
    def disparity_px(self) -> NDArray[np.float32]:
        """The parallax between the first two cameras, which is 0 at infinity."""
        return np.float32(self.camera.matrix[0, 0] * self.baseline_m) / self.z_m

    @cached_property
    def sigma_m(self) -> NDArray[np.float32]:
        """What each depth's error from matching is within, 68 times in 100. NaN where the confidence is 0."""
        if self.reliability is None or self.confidence is None:
            raise InputError(
                "The errors of this depth map aren't known. They are for images matched at full size by the "
                "built-in matcher. Use `confidence` to rank its depths."
            )
        return self.reliability.sigma_px(self.confidence) * self.z_m / self.disparity_px

    @cached_property
    def warped(self) -> Image:
        """The second camera's image, moved onto `image` by the depth. Black where depth is unknown."""
        if self.pair is None:
            raise InputError("This depth map has no second image to warp. Make it with a DepthEstimator.")
        rectification = self.pair.rectification
        places = list(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in self.camera.image_size)))
        places[rectification.axis] -= rectification.side * (self.disparity_px + np.float32(rectification.offset_px))
        cv2.patchNaNs(places[rectification.axis], -8)
        return cv2.remap(self.pair.second, places[0], places[1], cv2.INTER_LINEAR)

    def with_planes(self) -> "DepthMap":
        """Give plain paint the plane on which its marks agree, also where it took the depth of a nearer edge."""
        from stereo.depth.paint_planes import infer_planes  # SciPy's graphs are slow to import

        disparity = infer_planes(to_rgb8(self.image), self.measured().disparity_px, self._trust(), self._searched())
        z_m = np.float32(self.camera.matrix[0, 0] * self.baseline_m) / disparity
        near_m, far_m = self.range_m or (0, np.inf)
        return self._with_inferred(z_m, (z_m > near_m) & (z_m < far_m))

    def filled(self) -> "DepthMap":
        """Guess each unknown depth from the farther surface beside it."""
        is_upright = self.pair is not None and self.pair.rectification.axis
        disparity = fill_holes(self.disparity_px.T).T if is_upright else fill_holes(self.disparity_px)
        z_m = np.float32(self.camera.matrix[0, 0] * self.baseline_m) / disparity
        return self._with_inferred(z_m, np.isnan(self.z_m) & (z_m > 0) & self._searched())

    def measured(self) -> "DepthMap":
        """Make the `inferred` depths unknown. Whatever measures or judges a shape starts with this."""
        if self.inferred is None:
            return self
        return replace(self, z_m=np.where(self.inferred, np.float32(np.nan), self.z_m), inferred=None)

    def _searched(self) -> NDArray[np.bool_]:
        searched = np.full(self.z_m.shape, self.boxes is None)
        for left, top, right, bottom in () if self.boxes is None else whole_pixels(self.boxes, self.camera.image_size):
            searched[top:bottom, left:right] = True
        if self.pair:
            searched &= self.pair.rectification.valid(self.pair.rectification.names[0])
        return searched

    def _trust(self) -> NDArray[np.float32]:
        return (self.z_m > 0).astype(np.float32) if self.confidence is None else self.confidence

    def _with_inferred(self, z_m: NDArray[np.float32], where: NDArray[np.bool_]) -> "DepthMap":
        return replace(
            self,
            z_m=np.where(where, z_m, self.z_m),
            confidence=self._trust() * ~where,
            inferred=where if self.inferred is None else where | self.inferred,
        )

    def to_cloud(self) -> PointCloud:
        """Give a coloured point for each pixel that has a depth, row by row."""
        return cloud_from_depth(self.z_m, to_rgb8(self.image), self.camera)
