"""Rectified frame sets."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stereo.capture.fitting import fit_rig
from stereo.depth.checks import check_matchable
from stereo.depth.rectification import Rectification
from stereo.formats.images import Image
from stereo.geometry import Camera, Rig
from stereo.support.errors import InputError

logger = logging.getLogger(__name__)

_NOTABLE_LOSS = 0.1


@dataclass(frozen=True, eq=False)
class RectifiedPair:
    """The rectified images of the reference camera and of one other."""

    rectification: Rectification
    first: Image
    second: Image

    @property
    def second_camera(self) -> Camera:
        return self.rectification.rig[self.rectification.names[1]]


@dataclass(frozen=True, eq=False)
class RectifiedFrames:
    """A frame set, rectified.

    Attributes:
        pair: The first two cameras. Depth is given in the view of its first image.
        to_match: The reference camera with each of the others, lit by the pattern projector if there is one.
        inputs: The recording and the files that it was read from, if any.
    """

    pair: RectifiedPair
    to_match: tuple[RectifiedPair, ...]
    key: str = "0"
    inputs: tuple[Path, ...] = ()

    @property
    def image(self) -> Image:
        """The reference image."""
        return self.pair.first

    @property
    def camera(self) -> Camera:
        return self.pair.rectification.camera

    @property
    def valid(self) -> NDArray[np.bool_]:
        """Where `image` shows the scene."""
        return self.pair.rectification.valid(self.pair.rectification.names[0])


class Rectifier:
    """Rectifies frame sets, pairing the first of `cameras` with each of the rest. By default it uses all the rig's."""

    def __init__(self, rig: Rig, cameras: Sequence[str] | None = None) -> None:
        self.rig = rig
        self.names = tuple(cameras or rig.names)
        if len(set(self.names)) < max(len(self.names), 2):
            raise InputError(f"Depth needs two or more different cameras, not {', '.join(self.names)}.")
        self.rectifications = self._pair_up(rig)
        self._fitted = self.rectifications
        first, second = self.names[:2]
        if (
            self.rectifications[0].axis == 0
            and self.rectifications[0].side < 0
            and (first, second) == ("left", "right")
        ):
            logger.warning(
                "The cameras' names are swapped: 'right' stands to the left of 'left'. Depth is still right."
            )
        if (retained := self.rectifications[0].retained(first)) < 1 - _NOTABLE_LOSS:
            logger.warning("The rectified view keeps %.0f%% of the image from %r.", 100 * retained, first)

    def __call__(self, frames: Mapping[str, Image]) -> RectifiedFrames:
        """Rectify one frame set. The rig follows any binning, region or mirroring that its metadata records."""
        for name, image in frames.items():
            check_matchable(image, f"The frame of {name!r}")
        rig, frames = fit_rig(self.rig, frames)
        if absent := [name for name in self.names if name not in frames]:
            raise InputError(
                f"Frame set {frames.key} has no image from {absent[0]!r}. Add it, or name the cameras to use."
            )
        rectifications = self._fitted
        if rectifications[0].raw is not rig:
            rectifications = self._fitted = self._pair_up(rig)
        pair = _rectify_pair(rectifications[0], frames)
        to_match = [
            pair if each is pair.rectification and not frames.pattern else _rectify_pair(each, frames.for_depth)
            for each in rectifications
        ]
        inputs = filter(None, [frames.origin.folder, *(info.path for info in frames.info.values())])
        return RectifiedFrames(pair, tuple(to_match), frames.key, tuple(inputs))

    def _pair_up(self, rig: Rig) -> tuple[Rectification, ...]:
        return tuple(Rectification(rig, self.names[0], other) for other in self.names[1:])


def _rectify_pair(rectification: Rectification, images: Mapping[str, Image]) -> RectifiedPair:
    return RectifiedPair(rectification, *(rectification.rectify(name, images[name]) for name in rectification.names))
