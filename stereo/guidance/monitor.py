"""What the live page shows. Nothing is drawn or matched until a browser asks."""

import threading
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from stereo.capture import FrameSet, Recorder, Source
from stereo.formats.images import Image, encode_image, to_rgb8
from stereo.geometry import Rig
from stereo.guidance.ending import Ending, failed
from stereo.guidance.guide import Guidance
from stereo.guidance.quality import blur_limit_px, board_blur_px, judge_exposure, scene_blur_px
from stereo.support.errors import RigsightError

if TYPE_CHECKING:
    from stereo.calibration import Board
    from stereo.depth import DepthEstimator

VIEW_WIDTH_PX = 960
_MOST_ADVICE = 3


@dataclass(frozen=True)
class _Moment:
    number: int
    frames: FrameSet
    guidance: Guidance | None


class Monitor:
    """The latest frame set, shared between the capture and the server's threads.

    Attributes:
        rig: Set it to show live depth.
        prompt: What to do next, when no board is being captured.
        details: More lines below that prompt.
        recorder: Whose finished sets are counted.
        ending: Set once the capture is over.
    """

    def __init__(self, source: Source, board: "Board | None" = None) -> None:
        self.rig: Rig | None = None
        self.prompt = ""
        self.details: tuple[str, ...] = ()
        self.recorder: Recorder | None = None
        self.ending: Ending | None = None
        self._source, self._board = source, board
        self._latest: _Moment | None = None
        self._matching = threading.Lock()
        self._estimator: DepthEstimator | None = None
        self._depth_note = ""

    @property
    def saved(self) -> int:
        """The sets that are whole on disk."""
        return self.recorder.written if self.recorder else 0

    def show(self, frames: FrameSet, guidance: Guidance | None = None) -> None:
        self._latest = _Moment(self._latest.number + 1 if self._latest else 1, frames, guidance)

    def state(self) -> dict[str, Any]:
        # The ending is read first, so that it never comes with an earlier count.
        ending = self.ending
        if ending is None and self.recorder and (failure := self.recorder.failure):  # The next set may be far off.
            ending = failed(failure, self.saved, self.recorder.folder)
        always = {"ending": ending and asdict(ending), "saved": self.saved}
        if (latest := self._latest) is None:
            return always | {"number": 0, "prompt": "Waiting for the first frames.", "advice": [], "cameras": []}
        frames, guidance = latest.frames, latest.guidance
        return always | {
            "number": latest.number,
            "prompt": guidance.prompt if guidance else self.prompt,
            "advice": guidance.advice[:_MOST_ADVICE] if guidance else self.details,
            "dropped": self._source.losses.dropped,
            "skew_ms": frames.skew_s and frames.skew_s * 1000,
            "depth": self._depth_note if self.rig is not None and len(self.rig) > 1 else None,
            "cameras": [self._camera_state(name, frames, guidance) for name in frames],
        }

    def _camera_state(self, name: str, frames: FrameSet, guidance: Guidance | None) -> dict[str, Any]:
        image, info = frames[name], frames.info[name]
        pixels = guidance.pixels.get(name) if guidance else None
        coverage = guidance.coverage.get(name) if guidance else None
        blur_px = (
            scene_blur_px(image) if pixels is None or not self._board else board_blur_px(image, self._board, pixels)
        )
        return {
            "name": name,
            "serial": info.serial,
            "size": image.shape[1::-1],
            "corners": guidance and ([] if pixels is None else pixels[~np.isnan(pixels[:, 0])].round(1).tolist()),
            "coverage": None if coverage is None else coverage.tolist(),
            "target": guidance.target[name].tolist() if guidance and name in guidance.target else None,
            "blur_px": blur_px,
            "sharp": blur_px is not None and blur_px <= blur_limit_px(image),
            "exposure": judge_exposure(image, info.bit_depth, pixels),
        }

    def view_jpeg(self, index: int) -> bytes | None:
        if (latest := self._latest) is None or index >= len(latest.frames):
            return None
        name = list(latest.frames)[index]
        return _jpeg(to_rgb8(latest.frames[name], latest.frames.info[name].bit_depth))

    def depth_jpeg(self) -> bytes | None:
        from stereo.depth import DepthEstimator
        from stereo.depth.files import colour_depth

        if (latest := self._latest) is None or self.rig is None:
            return None
        with self._matching:
            try:
                self._estimator = self._estimator or DepthEstimator(self.rig)
                depth = self._estimator(latest.frames)
            except RigsightError as error:
                self._depth_note = str(error)
                return None
        known = depth.z_m[np.isfinite(depth.z_m)]
        self._depth_note = "No depth: the scene has too little texture."
        if known.size:
            self._depth_note = "Red is {:.2f} m away, and blue {:.2f} m".format(*np.percentile(known[::16], [1, 99]))
        return _jpeg(colour_depth(depth.z_m))


def _jpeg(image: Image) -> bytes:
    scale = min(1.0, VIEW_WIDTH_PX / image.shape[1])
    return encode_image(cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), ".jpg")
