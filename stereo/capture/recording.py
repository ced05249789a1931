"""Frame sets stored on disk, by us or by any other program."""

import copy
import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stereo.capture.frames import FrameInfo, FrameSet
from stereo.capture.layouts import Layout, find_layout, layout_from_patterns
from stereo.capture.naming import View
from stereo.capture.source import Source
from stereo.capture.splitting import HALVES, check_split, split_frames, split_image
from stereo.capture.video import count_video_sets, read_videos
from stereo.formats.images import Image, read_image
from stereo.support.errors import InputError
from stereo.support.files import PathLike
from stereo.support.limits import check_camera_count

if TYPE_CHECKING:
    from stereo.capture.manifest import Entry

log = logging.getLogger(__name__)


class _ImageFiles(Mapping[str, Image]):
    """Decodes each file on first use, so that workers share the decoding and one bad file spoils only its set."""

    def __init__(self, files: Mapping[str, Path], split: str | None, grey: bool = False) -> None:
        self.files = dict.fromkeys(HALVES, *files.values()) if split else files
        self._split, self._grey = split, grey
        self._decoded: dict[str, Image] = {}

    def __getitem__(self, name: str) -> Image:
        if name not in self._decoded:
            path = self.files[name]
            image = read_image(path, grey=self._grey)
            self._decoded |= split_image(image, self._split, path) if self._split else {name: image}
        return self._decoded[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)


class Recording(Source):
    """The frame sets in a folder, paired by key and in natural order.

    The folder is one of our recordings, or holds a subfolder or a video for each camera, a subfolder for each view,
    or files whose names tell the camera (`left01.jpg`, `16_L.png`). Images are decoded on first use: a damaged file
    raises `InputError` at `frames[name]`.

    Args:
        split: "side-by-side" or "top-bottom", if each image holds both views.
        cameras: A glob, subfolder or video below `folder` for each camera, where names are ambiguous.

    Attributes:
        orphans: The key of each view that lacks a camera, with the cameras that it lacks.
    """

    def __init__(self, folder: PathLike, *, split: str | None = None, cameras: Mapping[str, str] | None = None) -> None:
        self.folder = Path(folder)
        if not self.folder.exists():
            raise InputError(f"{self.folder} does not exist. Give the folder that holds the images.")
        self._split, self._grey = split, False
        self._entries: dict[str, Entry] = {}
        self._settings: Mapping[str, Mapping[str, Any]] = {}
        if (self.folder / "recording.json").is_file():
            self._layout = self._own_layout(cameras)
        elif cameras:
            self._layout = layout_from_patterns(self.folder, cameras)
        else:
            self._layout = find_layout(self.folder, one_camera=split is not None)
        devices, views = self._layout.names, self._layout.views
        check_camera_count(len(devices), str(self.folder))
        check_split(split, len(devices))
        self.names = HALVES if split else devices
        lacking = {view.key: tuple(name for name in devices if name not in view.files) for view in views}
        self.orphans = {key: names for key, names in lacking.items() if names}
        self.count: int = (
            count_video_sets(self._layout.videos) if self._layout.videos else len(views) - len(self.orphans)
        )
        self._report_orphans()

    def _own_layout(self, patterns: Mapping[str, str] | None) -> Layout:
        # Here, so that plain folders don't wait for pydantic to load.
        from stereo.capture.manifest import image_path, read_index, read_manifest

        self._settings = read_manifest(self.folder).cameras
        self._entries = {entry.key: entry for entry in read_index(self.folder)}
        if not self._entries:
            raise InputError(f"The recording in {self.folder} holds no finished frame set. Record it again.")
        if patterns:
            return layout_from_patterns(self.folder, patterns)
        views = [
            View(key, {name: path for name in self._settings if (path := image_path(self.folder, name, key)).is_file()})
            for key in self._entries
        ]
        # A set whose images are all gone was deleted on purpose.
        return Layout(tuple(self._settings), [view for view in views if view.files])

    def _report_orphans(self) -> None:
        self.losses.dropped += len(self.orphans)
        self.losses.missing.update(name for names in self.orphans.values() for name in names)
        if self.orphans:
            some = [f"{key} lacks {' and '.join(names)}" for key, names in list(self.orphans.items())[:5]]
            log.warning("%d view(s) in %s are incomplete: %s.", len(self.orphans), self.folder, "; ".join(some))

    @property
    def settings(self) -> Mapping[str, Mapping[str, Any]]:
        return self._settings

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[FrameSet]:
        return (frames for frames in self.with_incomplete() if len(frames) == len(self.names))

    def colour_unneeded(self) -> "Recording":
        grey = copy.copy(self)
        grey._grey = True
        return grey

    def with_incomplete(self) -> Iterator[FrameSet]:
        if not self._layout.videos:
            return map(self._frame_set, self._layout.views)
        self.losses.dropped = 0
        self.losses.missing.clear()
        sets = read_videos(self._layout.videos, self.losses)
        return (split_frames(frames, self._split) for frames in sets) if self._split else sets

    def _frame_set(self, view: View) -> FrameSet:
        images = _ImageFiles(view.files, self._split, self._grey)
        entry = self._entries.get(next(iter(view.files.values())).stem)
        stored = entry.cameras if entry else {}
        info = {
            name: replace(stored.get(path.parent.name, FrameInfo()), path=path) for name, path in images.files.items()
        }
        if entry is None:
            return FrameSet(images, key=view.key, info=info)
        lit = {name: path.parent / "pattern" / path.name for name, path in view.files.items()}
        pattern = _ImageFiles(lit, self._split) if entry.pattern else None
        return FrameSet(images, key=view.key, info=info, skew_s=entry.skew_s, clock=entry.clock, pattern=pattern)
