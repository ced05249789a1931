"""From photos of a board to observations."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from stereo.calibration.boards import Board
from stereo.calibration.observations import Observations
from stereo.support.errors import CalibrationError, InputError
from stereo.support.progress import progress

if TYPE_CHECKING:
    from stereo.capture import FrameSet


def find_corners(source: Iterable["FrameSet"], board: Board) -> Observations:
    """Find the board in every image of a source. Each frame set becomes one view."""
    found: dict[str, dict[int, np.ndarray]] = {}
    sizes: dict[str, tuple[int, int]] = {}
    keys: list[str] = []
    for view, frames in enumerate(progress(source, "Finding the board")):
        keys.append(str(getattr(frames, "key", view)))
        for name, image in frames.items():
            size = image.shape[1], image.shape[0]
            if sizes.setdefault(name, size) != size:
                raise InputError(f"Camera {name!r} has images of different sizes: {sizes[name]} and {size}.")
            found.setdefault(name, {})
            if (pixels := board.detect(image)) is not None:
                found[name][view] = pixels
    if not any(found.values()):
        raise CalibrationError(f"No image shows {board}. Check the board's kind and size.")
    unseen = np.full((len(board.points_m), 2), np.nan)
    stacked = {name: np.stack([views.get(view, unseen) for view in range(len(keys))]) for name, views in found.items()}
    return Observations(board, stacked, sizes, keys)
