"""Frame sets from one video file a camera."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import cv2

from stereo.capture.frames import FrameInfo, FrameSet
from stereo.capture.origin import Unread, warn_of
from stereo.capture.source import Losses
from stereo.capture.sync import Frame, Synchroniser
from stereo.capture.video_lag import WINDOW_FRAMES, Motion, find_lag
from stereo.support.errors import InputError

_SHARE_OF_PERIOD = 0.45  # Under a half, a neighbour can't pass for the partner.
_COMPARED_EVERY = WINDOW_FRAMES // 8
# A container that doesn't count its frames states a duration, in which the sound may outlast the picture.
_SOUND_OUTLASTS_S = 0.15
_HEAD_BYTES = 12


class _Video(Iterator[Frame]):
    def __init__(self, path: Path, upright: bool = False) -> None:
        self.path = path
        # Absolute, so that FFmpeg never takes the start of a name for a protocol.
        self._capture = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
        if not self._capture.isOpened():
            raise InputError(f"{path} is damaged, or not a video that FFmpeg reads. Copy or convert it again.")
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, float(upright))
        self.stated_length = int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT))
        self.rate_hz = max(1.0, self._capture.get(cv2.CAP_PROP_FPS))
        self.read = 0
        self._time_s = -1.0

    def __next__(self) -> Frame:
        found, image = self._capture.read()
        if not found:
            raise StopIteration
        stamp_s = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        # A raw stream has no times, and OpenCV then gives 0.
        self._time_s = stamp_s if stamp_s > self._time_s else self._time_s + 1 / self.rate_hz
        self.read += 1
        info = FrameInfo(number=self.read - 1, device_time_s=self._time_s, path=self.path)
        return Frame(cv2.cvtColor(image, cv2.COLOR_BGR2RGB), info, self._time_s)

    def finish(self, paired: int) -> Iterator[str]:
        """Read to the end, and say why any frames were not among those `paired`."""
        for _ in self:
            pass
        if not self.read:
            yield "It holds no frame that can be read. Copy or convert it again."
        elif self.read < self.stated_length and self._is_short():
            yield f"Only {self.read} of its {self.stated_length} frames can be read. Copy or convert it again."
        if self.read > paired:
            yield f"{self.read - paired} of its {self.read} frames have no partner in the other videos."

    def _is_short(self) -> bool:
        with self.path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        if head[4:8] == b"ftyp":  # MP4 and QuickTime count exactly.
            return True
        # AVI counts periods, of which a frame may last several.
        slack_s = 0.0 if head.startswith(b"RIFF") else _SOUND_OUTLASTS_S
        return self._time_s + 1.5 / self.rate_hz + slack_s < self.stated_length / self.rate_hz


def count_video_sets(paths: Mapping[str, Path]) -> int:
    """The frames of the shortest video, as its header gives them."""
    return max(1, min(_Video(path).stated_length for path in paths.values()))


class _Pairing(Iterator[FrameSet]):
    """Joins the videos' frames by time, and raises if their motion shows that they are out of step.

    Attributes:
        agreed: Their motion has shown that they are in step.
    """

    def __init__(self, paths: Mapping[str, Path], losses: Losses, upright: bool) -> None:
        self.videos = {name: _Video(path, upright) for name, path in paths.items()}
        tolerance_s = _SHARE_OF_PERIOD / max(video.rate_hz for video in self.videos.values())
        self._pairs = Synchroniser(list(paths), losses, tolerance_s, "video")
        self._motions = {name: Motion() for name in paths} if len(paths) > 1 else {}
        self.delivered, self.agreed = 0, not self._motions

    def __next__(self) -> FrameSet:
        while (frames := self._pairs.pop()) is None:
            for name in self._pairs.wanting:
                if (frame := next(self.videos[name], None)) is None:
                    self._compare_motion()
                    raise StopIteration
                self._pairs.add(name, frame)
        self.delivered += 1
        for name, motion in self._motions.items():
            motion.add(frames[name])
        if self.delivered % _COMPARED_EVERY == 0:
            self._compare_motion()
        return frames

    def _compare_motion(self) -> None:
        (first, leading), *others = self.videos.items()
        lags = {other: find_lag(self._motions[first], self._motions[name]) for name, other in others}
        self.agreed |= all(lag == 0 for lag in lags.values())
        for other, lag in lags.items():
            if lag:
                early, late = (other, leading) if lag > 0 else (leading, other)
                lead_s = abs(lag) / min(leading.rate_hz, other.rate_hz)
                raise InputError(
                    f"By what moves in them, {early.path} started {lead_s:.3f} s before {late.path.name}, so their "
                    f"frames don't pair. Cut that much from its start, as with ffmpeg -ss {lead_s:.3f}."
                )


def read_videos(
    paths: Mapping[str, Path], losses: Losses, unread: list[Unread] | None = None, *, upright: bool = True
) -> Iterator[FrameSet]:
    """Pair frames by their times from the start, so that a frame missing from one file shifts nothing.

    Args:
        unread: Gets the videos that end early or have frames left over. By default they are only logged.
        upright: Apply the rotation tag. Geometry needs the sensor's own orientation.
    """
    pairing = _Pairing(paths, losses, upright)
    # Until the videos are known to be in step, a second reading runs ahead, to refuse them before any wrong pair.
    ahead = None if pairing.agreed else _Pairing(paths, Losses(), upright)
    for frames in pairing:
        while ahead and ahead.delivered < pairing.delivered + WINDOW_FRAMES:
            if ahead.agreed or next(ahead, None) is None:
                ahead = None
        yield frames
    found = [
        Unread(video.path, reason) for video in pairing.videos.values() for reason in video.finish(pairing.delivered)
    ]
    losses.dropped = max(losses.dropped, max(video.read for video in pairing.videos.values()) - pairing.delivered)
    if unread is None:
        warn_of(found)
    else:
        unread += found
