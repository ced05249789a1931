"""Frame sets stored on disk, by us or by any other program."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stereo.capture.bit_depth import FilesBitDepth, SampledBitDepth, check_bit_depth
from stereo.capture.frames import FrameInfo, FrameSet
from stereo.capture.layouts import ONLY_CAMERA, Layout, find_layout, layout_from_patterns, one_camera_layout
from stereo.capture.naming import View
from stereo.capture.origin import Inventory, Unread, more_pages, warn_of
from stereo.capture.poses import check_keys, posed, stored_poses
from stereo.capture.source import Source
from stereo.capture.splitting import HALVES, check_split, split_frames, split_image
from stereo.capture.timestamps import find_stamp, listed_files, listed_times
from stereo.capture.video import count_video_sets, read_videos
from stereo.formats.headers import capture_time, has_more_pages
from stereo.formats.images import Image, read_image
from stereo.geometry import Pose, Rig
from stereo.support.errors import InputError
from stereo.support.files import PathLike
from stereo.support.limits import check_camera_count

if TYPE_CHECKING:
    from stereo.capture.manifest import Entry


class _ImageFiles(Mapping[str, Image]):
    """Decodes each file on first use, so that workers share the decoding and one bad file spoils only its set."""

    def __init__(self, files: Mapping[str, Path], split: str | None, grey: bool = False, upright: bool = False) -> None:
        self.files = dict.fromkeys(HALVES, *files.values()) if split else files
        self._split, self._grey, self._upright = split, grey, upright
        self._decoded: dict[str, Image] = {}

    def __getitem__(self, name: str) -> Image:
        if name not in self._decoded:
            path = self.files[name]
            image = read_image(path, grey=self._grey, upright=self._upright)
            self._decoded |= split_image(image, self._split, path) if self._split else {name: image}
        return self._decoded[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)


class Recording(Source):
    """The frame sets in a folder, paired by key and in natural order.

    The folder is one of our recordings, or holds a subfolder or a video for each camera, a subfolder for each view,
    or files whose names tell the camera (`left01.jpg`, `16_L.png`). It may also be a ROS bag. Images are decoded on
    first use: a damaged file raises `InputError` at `frames[name]`.

    Args:
        split: "side-by-side" or "top-bottom", if each image holds both views.
        cameras: A glob, subfolder or video below `folder` for each camera, or a bag's topic, where names are ambiguous.
        one_camera: Take all photos and videos for one camera's, whatever their names and sizes, and turn them upright.
        bit_depth: The bits that the sensor fills in 16-bit files. By default, the files tell.
        max_skew_s: How far apart the stamps of a bag's images may be, to pair. By default, 5 ms.

    Attributes:
        orphans: The key of each view that lacks a camera, with the cameras that it lacks.
    """

    def __init__(
        self,
        folder: PathLike,
        *,
        split: str | None = None,
        cameras: Mapping[str, str] | None = None,
        one_camera: bool = False,
        bit_depth: int | None = None,
        max_skew_s: float | None = None,
    ) -> None:
        self.folder = Path(folder)
        if not self.folder.exists():
            raise InputError(f"{self.folder} does not exist. Give the folder that holds the images.")
        if one_camera and (split or len(cameras or ()) > 1):
            raise InputError("A split, or several cameras, need a rig. For one camera, leave them out.")
        check_bit_depth(bit_depth)
        # Before anything is read, so that the signature never vouches for what came later.
        inventory = Inventory(self.folder)
        self._split, self._grey, self._upright, self._declared_bits = split, False, one_camera, bit_depth
        self._entries: dict[str, Entry] = {}
        self._settings: Mapping[str, Mapping[str, Any]] = {}
        self._passed_over: list[Unread] = []
        self._found_unread: list[Unread] = []  # by the latest iteration
        if (self.folder / "recording.json").is_file():
            self._layout = self._own_layout(cameras, one_camera)
        elif cameras:
            self._layout = layout_from_patterns(self.folder, cameras)
        elif one_camera:
            self._layout = one_camera_layout(self.folder)
        else:
            self._layout = find_layout(self.folder, one_camera=split is not None)
        bag, self._max_skew_s = self._layout.bag, max_skew_s
        if max_skew_s is not None and not (bag and max_skew_s > 0):
            raise InputError("The largest skew is a positive time, and only for a bag or for cameras. Leave it out.")
        devices, views = self._layout.names, self._layout.views
        check_camera_count(len(devices), str(self.folder))
        check_split(split, len(devices))
        self.names = HALVES if split else devices
        lacking = {view.key: tuple(name for name in devices if name not in view.files) for view in views}
        self.orphans = {key: names for key, names in lacking.items() if names}
        self.count: int = len(views) - len(self.orphans) + self._count_filmed() + (bag.count if bag else 0)
        self._account_for(inventory, by_pattern=bool(cameras))
        self._bit_depth = self._recorded_bits() or (
            SampledBitDepth(bag.deep_sample, self.folder, bit_depth)
            if bag
            else FilesBitDepth(self._layout.files, bit_depth)
        )
        self._set_poses(stored_poses(self.folder))
        self.posed |= bool(bag and bag.tree) or any(entry.asset_from_rig for entry in self._entries.values())

    def _own_layout(self, patterns: Mapping[str, str] | None, one_camera: bool) -> Layout:
        # Here, so that plain folders don't wait for pydantic to load.
        from stereo.capture.manifest import image_path, read_index, read_manifest

        self._settings = read_manifest(self.folder).cameras
        self._entries = {entry.key: entry for entry in read_index(self.folder)}
        if not self._entries:
            raise InputError(f"The recording in {self.folder} holds no finished frame set. Record it again.")
        if patterns:
            return layout_from_patterns(self.folder, patterns)
        views = []
        for key in self._entries:
            paths = {name: image_path(self.folder, name, key) for name in self._settings}
            if files := {name: path for name, path in paths.items() if path.is_file()}:
                views.append(View(key, files))
            else:
                reason = "The index lists its set, but every image is gone. Restore them, or delete its line."
                self._passed_over.append(Unread(next(iter(paths.values())), reason))
        if one_camera and len(self._settings) > 1:
            photos = [(f"{view.key}_{name}", path) for view in views for name, path in view.files.items()]
            return Layout((ONLY_CAMERA,), [View(key, {ONLY_CAMERA: path}) for key, path in photos])
        return Layout(tuple(self._settings), views)

    def _count_filmed(self) -> int:
        """Count the videos' sets. One damaged video among other input is named and left out."""
        count, takes = 0, self._layout.takes
        for take in takes.copy():
            try:
                count += count_video_sets(take)
            except InputError:
                if len(takes) == 1 and not self._layout.views:
                    raise
                takes.remove(take)
                self._passed_over += [
                    Unread(path, "It is damaged. Copy or convert it again.") for path in take.values()
                ]
        return count

    def _account_for(self, inventory: Inventory, by_pattern: bool) -> None:
        used = self._layout.files
        used += [_lit(path) for path in used if path.stem in self._entries and self._entries[path.stem].pattern]
        if by_pattern:
            reason = "It fits no camera's pattern. Widen one, or move the file away."
        elif self._entries:
            reason = "The recording's index doesn't list it. Move recording.json away to read the plain images."
        else:
            reason = "Its name fits no camera. Rename it, say whose it is with --camera, or move it away."
        self._passed_over += inventory.unread([*used, *(one.path for one in self._passed_over)], reason)
        self.origin = inventory.origin(used)
        self._origin_of_sets = replace(self.origin, files=())
        folders = dict.fromkeys(path.parent for path in used)
        lost = [path for folder in folders for path in listed_files(folder) if path not in inventory.kinds]
        self._passed_over += [Unread(path, "data.csv lists it, but it is gone. Copy it again.") for path in lost]
        self._listed_times = {folder: listed_times(folder) for folder in folders}
        for view in (view for view in self._layout.views if view.key in self.orphans):
            reason = f"It has no partner from {' or '.join(map(repr, self.orphans[view.key]))}."
            self._passed_over += [Unread(path, reason, view.key) for path in view.files.values()]
        self._count_orphans()
        warn_of(self._passed_over)

    def _count_orphans(self) -> None:
        self.losses.dropped = len(self.orphans)
        self.losses.missing.clear()
        self.losses.missing.update(name for names in self.orphans.values() for name in names)

    def _recorded_bits(self) -> int | None:
        stated = {info.bit_depth or 0 for entry in self._entries.values() for info in entry.cameras.values()} - {8}
        return max(stated) if stated and all(stated) and not self._declared_bits else None

    def _set_poses(self, poses: Mapping[str, Pose]) -> None:
        if not self._layout.takes:
            check_keys(poses, [view.key for view in self._layout.views], str(self.folder))
        self._poses, self.posed = poses, bool(poses)

    @property
    def settings(self) -> Mapping[str, Mapping[str, Any]]:
        return self._settings

    @property
    def unread(self) -> Sequence[Unread]:
        return (*self._passed_over, *self._found_unread)

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[FrameSet]:
        return (frames for frames in self.with_incomplete() if len(frames) == len(self.names))

    def read_rig(self) -> Rig:
        """The rig that a bag's `camera_info` topics describe, with this source's camera names."""
        if self._layout.bag is None:
            raise InputError(f"{self.folder} is no bag, and only a bag holds its own rig.")
        return self._layout.bag.read_rig()

    def colour_unneeded(self) -> "Recording":
        grey = copy.copy(self)
        grey._grey = True
        return grey

    def with_poses(self, poses: Mapping[str, Pose]) -> "Recording":
        moved = copy.copy(self)
        moved._set_poses(poses)
        return moved

    def with_incomplete(self) -> Iterator[FrameSet]:
        return posed(self._sets(), self._poses, str(self.folder)) if self._poses else self._sets()

    def _sets(self) -> Iterator[FrameSet]:
        self._found_unread.clear()
        self._count_orphans()
        yield from map(self._frame_set, self._layout.views)
        for frames in self._streamed():
            whole = frames.replace(origin=self._origin_of_sets, bit_depth=self._bit_depth)
            yield split_frames(whole, self._split) if self._split else whole
        warn_of(self._found_unread)

    def _streamed(self) -> Iterator[FrameSet]:
        if self._layout.bag:
            yield from self._layout.bag.sets(self.losses, self._found_unread, self._max_skew_s)
        for number, take in enumerate(self._layout.takes, 1):
            alone = len(self._layout.takes) == 1 and not self._layout.views
            prefix = "" if alone else f"{next(iter(take.values())).stem}_video{number}_"
            for frames in read_videos(take, self.losses, self._found_unread, upright=self._upright):
                yield frames.replace(key=prefix + frames.key)

    def _frame_set(self, view: View) -> FrameSet:
        images = _ImageFiles(view.files, self._split, self._grey, self._upright)
        first = next(iter(view.files.values()))
        entry = self._entries.get(first.stem)
        stored = entry.cameras if entry else {}
        info = {
            name: replace(stored.get(path.parent.name, FrameInfo()), path=path) for name, path in images.files.items()
        }
        if self._declared_bits:
            info = {name: replace(own, bit_depth=None) for name, own in info.items()}
        frames = FrameSet(images, key=view.key, info=info, origin=self._origin_of_sets, bit_depth=self._bit_depth)
        if entry is None:
            self._found_unread += map(more_pages, filter(has_more_pages, view.files.values()))
            return frames.replace(captured=self._captured(first))
        lit = {name: _lit(path) for name, path in view.files.items()}
        return frames.replace(
            skew_s=entry.skew_s,
            clock=entry.clock,
            pattern=_ImageFiles(lit, self._split) if entry.pattern else None,
            captured=entry.captured,
            asset_from_rig=Pose.from_matrix(entry.asset_from_rig) if entry.asset_from_rig else None,
        )

    def _captured(self, path: Path) -> datetime | None:
        listed = self._listed_times[path.parent].get(int(path.stem)) if path.stem.isdecimal() else None
        stamp = find_stamp(path.stem)
        return capture_time(path) or listed or (stamp.time if stamp else None)


def _lit(path: Path) -> Path:
    """Where our recordings keep an image's pattern-lit twin."""
    return path.parent / "pattern" / path.name
