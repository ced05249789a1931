"""Choose the views of a board that are worth keeping, and say what to show next."""

import logging
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from stereo.calibration import Board, Calibration, Observations, calibrate
from stereo.calibration.boards import Sighting
from stereo.calibration.coverage import GRID, blind_cells, coverage_grid, empty_regions
from stereo.calibration.verdict import GOOD_POSES
from stereo.capture import FrameSet, Source
from stereo.geometry.arrays import Floats
from stereo.guidance.quality import blur_limit_px, board_blur_px
from stereo.guidance.target import next_outline
from stereo.support.errors import CalibrationError

log = logging.getLogger(__name__)

# Both are shares of the image's diagonal, for the corner that moved most.
STILL = 0.002
NEW = 0.04
PATIENCE_S = 120.0
MAX_VIEWS = 200
DONE = "The calibration is good. You can put the board down."


@dataclass(frozen=True)
class Guidance:
    """Where the capture stands after the latest frame set."""

    prompt: str  # what to do this moment
    advice: tuple[str, ...] = ()  # what the views so far lack
    kept: int = 0
    pixels: Mapping[str, Floats] = field(default_factory=dict)  # of the cameras that see the board
    coverage: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)
    target: Mapping[str, Floats] = field(default_factory=dict)  # where to hold the board, as `next_outline` gives it


class Guide:
    """Keeps only still, sharp and new poses of a board, until they give a good calibration.

    Args:
        patience_s: Give up after this long without a new view.

    Attributes:
        calibration: From the views kept so far, once they give one.
    """

    def __init__(self, board: Board, *, patience_s: float = PATIENCE_S) -> None:
        self.board = board
        self.guidance = Guidance("Show the board to every camera.")
        self.calibration: Calibration | None = None
        self.done = False
        self._patience_s, self._symmetries = patience_s, board.symmetries
        self._views: list[dict[str, Floats]] = []
        self._sightings: dict[str, dict[int, Sighting]] = {}
        self._keys: list[str] = []
        self._sizes: dict[str, tuple[int, int]] = {}
        self._advice: tuple[str, ...] = (f"Show at least {GOOD_POSES} poses, tilted and all over the image.",)
        self._coverage: dict[str, NDArray[np.bool_]] = {}

    def select(self, source: Source) -> Source:
        """The views of `source` that are worth keeping. It ends when the verdict is good."""

        def kept(sets: Iterator[FrameSet]) -> Iterator[FrameSet]:
            deadline = time.monotonic() + self._patience_s
            for frames in sets:
                # Photos have no neighbour in time to compare with.
                if self.consider(frames, must_be_still=source.live or frames.clock == "video"):
                    yield frames
                    deadline = time.monotonic() + self._patience_s
                if self.done:
                    return
                if source.live and time.monotonic() > deadline:
                    log.warning("Stopped after %g s without a new view. %s", self._patience_s, self.guidance.prompt)
                    return

        return source.through(kept).take(MAX_VIEWS)

    def consider(self, frames: FrameSet, *, must_be_still: bool = True) -> bool:
        """Look at one frame set, update `guidance`, and say whether the set is kept."""
        self._sizes = {name: (image.shape[1], image.shape[0]) for name, image in frames.items()}
        sightings = {name: sighting for name, image in frames.items() if (sighting := self.board.sight(image))}
        found = {name: sighting.first_pixels for name, sighting in sightings.items()}
        # A close-up may fit two layouts of a ChArUco board, and is then read as the last view that could tell.
        self.board = next((each.board for each in sightings.values() if not each.alternatives), self.board)
        objection = self._objection(frames, found, must_be_still)
        if objection is None:
            self._keep(frames, sightings)
        prompt = DONE if self.done else objection or "Kept. Move the board to a new pose."
        if found and not self.done and (blind := [repr(name) for name in frames if name not in found]):
            prompt += f" Camera{'s' * (len(blind) > 1)} {' and '.join(blind)} can't see the board."
        self.guidance = Guidance(prompt, self._advice, len(self._views), found, self._coverage, self._target())
        return objection is None

    def _target(self) -> dict[str, Floats]:
        if self.done:
            return {}
        covered = {name: self._coverage.get(name, np.zeros(GRID, bool)) for name in self._sizes}
        if self.calibration:
            covered = {name: cells | blind_cells(self.calibration.rig[name]) for name, cells in covered.items()}
        return next_outline(covered, len(self._views))

    def _objection(self, frames: FrameSet, found: Mapping[str, Floats], must_be_still: bool) -> str | None:
        if not found:
            return f"No camera sees the board. Show all of it, and check that it is {self.board}."
        if not any(self._is_new(found, name) for name in found):
            return "Move the board to a new place, distance or tilt."
        before = self.guidance.pixels
        if must_be_still and any(self._moved(name, found[name], before.get(name)) > STILL for name in found):
            return "Hold the board still."
        for name, pixels in found.items():
            blur_px = board_blur_px(frames[name], self.board, pixels)
            if blur_px is None:
                return f"The board is too faint in camera {name!r}. Add light."
            if blur_px > blur_limit_px(frames[name]):
                return f"Camera {name!r} sees the board blurred. Focus it, change the distance or shorten the exposure."
        return None

    def _is_new(self, found: Mapping[str, Floats], name: str) -> bool:
        return all(self._moved(name, found[name], view.get(name)) > NEW for view in self._views)

    def _moved(self, name: str, pixels: Floats, earlier: Floats | None) -> float:
        """How far the board is from where it was, whichever corner the finder started at."""
        if earlier is None:
            return np.inf
        distances = [np.linalg.norm(pixels[order] - earlier, axis=1) for order in self._symmetries]
        farthest = [np.nanmax(each) for each in distances if not np.isnan(each).all()]
        return float(min(farthest, default=np.inf) / np.hypot(*self._sizes[name]))

    def _keep(self, frames: FrameSet, sightings: Mapping[str, Sighting]) -> None:
        for name, sighting in sightings.items():
            self._sightings.setdefault(name, {})[len(self._views)] = sighting
        self._views.append({name: sighting.first_pixels for name, sighting in sightings.items()})
        self._keys.append(frames.key)
        unseen = np.full((len(self.board.points_m), 2), np.nan)
        pixels = {name: np.array([view.get(name, unseen) for view in self._views]) for name in self._sizes}
        self._coverage = {name: coverage_grid(pixels[name], size) for name, size in self._sizes.items()}
        if len(self._views) < GOOD_POSES:
            regions = ", ".join(empty_regions(np.logical_and.reduce(list(self._coverage.values())))[:3])
            where = f" The emptiest parts are the {regions}." if regions else ""
            self._advice = (f"Show at least {GOOD_POSES - len(self._views)} more, tilted different ways.{where}",)
        else:
            serials = {name: info.serial for name, info in frames.info.items() if info.serial}
            readouts = {name: info.readout for name, info in frames.info.items() if info.readout}
            self._judge(Observations(self.board, pixels, self._sizes, self._keys, serials, readouts, self._sightings))
        log.info("Kept view %d. %s", len(self._views), self._advice[0] if self._advice else DONE)

    def _judge(self, observations: Observations) -> None:
        try:
            self.calibration = calibrate(observations)
        except CalibrationError as error:
            self._advice = (str(error),)
        else:
            self._advice, self.done = self.calibration.verdict.advice, self.calibration.verdict.good
