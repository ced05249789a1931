"""Frame sets from one video file a camera."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import cv2

from stereo.capture.frames import FrameInfo, FrameSet
from stereo.capture.origin import Unread, warn_of
from stereo.capture.source import Losses
from stereo.capture.sync import Frame, Synchroniser
from stereo.capture.video_lag import WINDOW_FRAMES, Motion, find_lag
from stereo.support.errors import InputError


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
        self.read, self.motion = 0, Motion()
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


def count_video_sets(paths: Mapping[str, Path]) -> int:
    """The frames of the shortest video, as its header gives them."""
    return max(1, min(_Video(path).stated_length for path in paths.values()))


def _refuse_lag(first: _Video, *others: _Video) -> None:
    for other in others:
        if lag := find_lag(first.motion, other.motion):
            early, late = (other, first) if lag > 0 else (first, other)
            lead_s = abs(lag) / min(first.rate_hz, other.rate_hz)
            raise InputError(
                f"By what moves in them, {early.path} started {lead_s:.3f} s before {late.path.name}, so their frames "
                f"don't pair. Cut that much from its start, as with ffmpeg -ss {lead_s:.3f}."
            )


def read_videos(
    paths: Mapping[str, Path], losses: Losses, unread: list[Unread] | None = None, *, upright: bool = True
) -> Iterator[FrameSet]:
    """Pair frames by their times from the start, so that a frame missing from one file shifts nothing.

    Args:
        unread: Gets the videos that end early or have frames left over. By default they are only logged.
        upright: Apply the rotation tag. Geometry needs the sensor's own orientation.
    """
    videos = {name: _Video(path, upright) for name, path in paths.items()}
    pairs = Synchroniser(list(videos), losses, 0.45 / max(video.rate_hz for video in videos.values()), "video")
    delivered = 0
    with suppress(StopIteration):  # The shortest video has ended.
        while True:
            for name in pairs.wanting:
                pairs.add(name, next(videos[name]))
            if (frames := pairs.pop()) is not None:
                delivered += 1
                for name, video in videos.items():
                    video.motion.add(frames[name])
                if delivered % (WINDOW_FRAMES // 4) == 0:
                    _refuse_lag(*videos.values())
                yield frames
    _refuse_lag(*videos.values())
    found = []
    for video in videos.values():
        for _ in video:
            pass
        # Some containers only estimate their length.
        if video.read < max(1, 0.98 * video.stated_length - 1):
            reason = f"It ends after {video.read} of its {video.stated_length} frames. Copy it again."
            found.append(Unread(video.path, reason))
        if video.read > delivered:
            reason = f"{video.read - delivered} of its {video.read} frames have no partner in the other videos."
            found.append(Unread(video.path, reason))
    losses.dropped = max(losses.dropped, max(video.read for video in videos.values()) - delivered)
    if unread is None:
        warn_of(found)
    else:
        unread += found
