"""Stereo devices that deliver both views in one image."""

import numpy as np

from stereo.capture.frames import FrameSet
from stereo.formats.images import Image
from stereo.support.errors import InputError

SPLITS = {"side-by-side": 1, "top-bottom": 0}
HALVES = ("left", "right")


def check_split(split: str | None, devices: int) -> None:
    """Raise unless `split` is None, or a known way to cut the images of one device."""
    if split is not None and split not in SPLITS:
        raise InputError(f"{split!r} is not a way to split an image. Use {' or '.join(SPLITS)}.")
    if split is not None and devices != 1:
        raise InputError(f"A {split} split is for one device that holds both views, but here are {devices}. Omit it.")


def split_image(image: Image, split: str, origin: object) -> dict[str, Image]:
    """Cut an image in two. The left or top half is named "left"."""
    if image.shape[SPLITS[split]] % 2:
        raise InputError(
            f"{origin} is {image.shape[1]}x{image.shape[0]}, which has no equal {split} halves. Use uncropped images."
        )
    return dict(zip(HALVES, map(np.ascontiguousarray, np.split(image, 2, axis=SPLITS[split])), strict=True))


def split_frames(frames: FrameSet, split: str) -> FrameSet:
    """Turn one device's frame set into a pair."""
    [(name, info)] = frames.info.items()
    halves = split_image(frames[name], split, info.path or f"The image of camera {name!r}")
    return frames.replace(halves, info=dict.fromkeys(HALVES, info), skew_s=0.0, clock="device")
