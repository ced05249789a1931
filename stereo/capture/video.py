"""Frame sets from one video file a camera."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path

import cv2

from stereo.capture.frames import FrameInfo, FrameSet
from stereo.capture.source import Losses
from stereo.formats.images import Image
from stereo.support.errors import InputError

log = logging.getLogger(__name__)


class _Video:
    def __init__(self, path: Path) -> None:
        self.path = path
        # Absolute, so that FFmpeg never takes the start of a name for a protocol.
        self._capture = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
        self.length = int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT))
        self.rate_hz = self._capture.get(cv2.CAP_PROP_FPS)
        self.number = -1
        self.advance()
        if self.image is None:
            raise InputError(f"{path} is damaged, or not a video that FFmpeg reads. Copy or convert it again.")

    def advance(self) -> None:
        read, image = self._capture.read()
        self.image: Image | None = cv2.cvtColor(image, cv2.COLOR_BGR2RGB) if read else None
        self.time_s = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        self.number += 1


def count_video_sets(paths: Mapping[str, Path]) -> int:
    """The frames of the shortest video, as its header gives them."""
    return max(1, min(_Video(path).length for path in paths.values()))


def read_videos(paths: Mapping[str, Path], losses: Losses) -> Iterator[FrameSet]:
    """Pair frames by their times from the start, so that a frame missing from one file shifts nothing."""
    videos = {name: _Video(path) for name, path in paths.items()}
    tolerance_s = 0.45 / max(1.0, *(video.rate_hz for video in videos.values()))
    dropped = 0
    while waiting := {name: video for name, video in videos.items() if video.image is not None}:
        earliest_s = min(video.time_s for video in waiting.values())
        due = {name: video for name, video in waiting.items() if video.time_s - earliest_s <= tolerance_s}
        if len(due) == len(videos):
            yield FrameSet(
                {name: video.image for name, video in due.items() if video.image is not None},
                key=f"{next(iter(due.values())).number:06d}",
                info={
                    name: FrameInfo(number=video.number, device_time_s=video.time_s, path=video.path)
                    for name, video in due.items()
                },
                skew_s=max(video.time_s for video in due.values()) - earliest_s,
                clock="video",
            )
        else:
            dropped += 1
            losses.dropped += 1
            losses.missing.update(videos.keys() - due.keys())
        for video in due.values():
            video.advance()
    for video in videos.values():
        # Some containers only estimate their length.
        if video.number < 0.98 * video.length - 1:
            log.warning("%s ends after %d of its %d frames: it is damaged.", video.path, video.number, video.length)
    if dropped:
        log.warning(
            "%d moment(s) are missing from some of the videos (%s). Frames are paired by their time from the start, "
            "which is right only if the videos started together.",
            dropped,
            ", ".join(f"{video.path.name}: {video.number} frames" for video in videos.values()),
        )
