"""The seam between an inspection and its detectors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from detection.detections import Detections
from stereo.formats.images import Image
from stereo.support.errors import InputError

if TYPE_CHECKING:
    from stereo.depth import DepthMap


@dataclass(frozen=True, eq=False, kw_only=True)
class View:
    """What a detector is shown of one frame set.

    Attributes:
        image: The reference camera's, rectified if there is a rig.
        bit_depth: The bits that the sensor fills, if the image is uint16 and they are known.
        valid: Where the image shows the scene, or None for everywhere.
        measure_depth: Gives the depth of the whole image. None without a rig.
    """

    image: Image
    bit_depth: int | None = None
    valid: NDArray[np.bool_] | None = None
    measure_depth: Callable[[], "DepthMap"] | None = None

    @cached_property
    def depth(self) -> "DepthMap":
        """Measured when a detector first asks for it."""
        if self.measure_depth is None:
            raise InputError("This detector needs depth, which one camera can't give. Give a rig.")
        return self.measure_depth()


@dataclass(frozen=True, kw_only=True)
class Scope:
    """What a detector looks for.

    Attributes:
        classes: The labels that it can give, or None if it doesn't say.
        notices_unknown: Whether it can notice a defect of a kind that nobody named. Only then can an asset be clean.
        needs_depth: Whether it asks every view for its depth.
        box_error: The RMS error of its boxes' edges, as a share of their sides, if it was measured.
    """

    classes: tuple[str, ...] | None = None
    notices_unknown: bool = False
    needs_depth: bool = False
    box_error: float | None = None


@runtime_checkable
class ViewDetector(Protocol):
    """Anything that an `Inspector` can ask what a view shows."""

    @property
    def scope(self) -> Scope: ...

    def detect(self, view: View) -> Detections: ...
