"""Find the cameras and views in a folder that some other program wrote."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from stereo.capture import naming
from stereo.capture.naming import SAY_WHICH, View
from stereo.capture.origin import Inventory
from stereo.formats.media import Kind, is_image_file, is_litter, is_video_file, kind_of, walk
from stereo.support.errors import InputError

if TYPE_CHECKING:
    from stereo.capture.bag import BagCameras

ONLY_CAMERA = "camera"
MAX_NESTING = 3
_NUMBERED_CAMERA = re.compile(r"(?i)cam(era)?[ _-]?\d|image_\d\d?$")  # The latter are KITTI's.


@dataclass(frozen=True)
class Layout:
    """Views made of image files, and takes made of one video a camera; or a bag, with its files."""

    names: tuple[str, ...]
    views: list[View] = field(default_factory=list)
    takes: list[dict[str, Path]] = field(default_factory=list)
    bag: "BagCameras | None" = None
    bag_files: list[Path] = field(default_factory=list)

    @property
    def files(self) -> list[Path]:
        return self.bag_files or [
            path for files in (*(view.files for view in self.views), *self.takes) for path in files.values()
        ]


def find_layout(folder: Path, *, one_camera: bool = False) -> Layout:
    """Work out from names alone which file shows which view from which camera.

    Args:
        one_camera: Every image and video in the folder comes from one device, whatever its name.
    """
    if layout := _bag_layout(folder):
        return layout
    if folder.is_file():
        return one_camera_layout(folder)
    entries = list_entries(folder)
    images = [path for path in entries if is_image_file(path)]
    videos = [path for path in entries if is_video_file(path)]
    if one_camera and (images or videos):
        return one_camera_layout(folder)
    subfolders = {path.name: own for path in entries if path.is_dir() and (own := _images_below(path))}
    subfolders = {label: own for label, own in subfolders.items() if not naming.is_result(label)}
    placed = [label for label in subfolders if naming.role_of(label) or _NUMBERED_CAMERA.match(label)]
    if len(placed) > 1:
        return _folder_a_camera(folder, subfolders, placed)
    if cameras := naming.sort_by_camera(images):
        return _paired(folder, cameras)
    if videos and len(videos) >= len(images):
        return _video_a_camera(folder, videos)
    if len(subfolders) > 1 and sum(map(len, subfolders.values())) > len(images):
        return _folder_a_view(folder, subfolders) or _folder_a_camera(folder, subfolders, list(subfolders))
    if images:
        if naming.may_hide_cameras(images):
            raise InputError(
                f"The names in {folder}, such as {images[0].name} and {images[1].name}, don't show which number "
                f"or word is the camera. {SAY_WHICH} If one camera took them all: --camera camera='*'."
            )
        return _paired(folder, {ONLY_CAMERA: _stems(images)})
    inner = [path for path in entries if path.is_dir() and not path.is_symlink()]
    if len(subfolders) == 1 or len(inner) == 1:
        return find_layout(folder / next(iter(subfolders)) if subfolders else inner[0], one_camera=one_camera)
    raise _nothing_in(folder)


def one_camera_layout(folder: Path) -> Layout:
    """The photos and videos in a folder or, if it has none of its own, all below it."""
    if layout := _bag_layout(folder):
        if len(layout.names) > 1:
            raise InputError(
                f"{folder} holds the cameras {', '.join(layout.names)}. Give a rig, or --camera NAME=TOPIC."
            )
        return layout
    own = list_entries(folder) if folder.is_dir() else [folder]
    files = list(filter(_is_readable, own)) or list(filter(_is_readable, walk(folder) if folder.is_dir() else []))
    if not files:
        raise _nothing_in(folder)
    images = list(filter(is_image_file, files))
    views = naming.pair({ONLY_CAMERA: _below_common_folder(images)}) if images else []
    return Layout((ONLY_CAMERA,), views, [{ONLY_CAMERA: path} for path in files if is_video_file(path)])


def _bag_layout(folder: Path, topics: Mapping[str, str] | None = None) -> Layout | None:
    """The layout of a bag, or of a folder that holds one and no images or videos at any depth."""
    files = [path for path in (list_entries(folder) if folder.is_dir() else [folder]) if kind_of(path) is Kind.BAG]
    is_ros2_folder = bool(files) and (folder / "metadata.yaml").is_file()
    if not files or (folder.is_dir() and not is_ros2_folder and any(map(_is_readable, walk(folder)))):
        return None
    from stereo.capture.bag import BagCameras

    bag = BagCameras([folder] if is_ros2_folder else files, topics)
    return Layout(tuple(bag.topics), bag=bag, bag_files=files)


def _is_readable(path: Path) -> bool:
    return (is_image_file(path) or is_video_file(path)) and not path.is_dir()


def _nothing_in(folder: Path) -> InputError:
    unread = Inventory(folder).unread([], "")
    return InputError(
        f"Nothing in {folder} can be read as a source. {unread[0]}"
        if unread
        else f"{folder} holds no images or videos. Give a recording, a folder with a subfolder or a video for each "
        "camera, or a folder of files such as left01.png and right01.png."
    )


def layout_from_patterns(folder: Path, patterns: Mapping[str, str]) -> Layout:
    """Take each camera's files from a glob, a subfolder or a video named below `folder`, or from a bag's topic."""
    if layout := _bag_layout(folder, patterns):
        return layout
    found = {name: _matches(folder, name, pattern) for name, pattern in patterns.items()}
    owners: dict[Path, str] = {}
    for name, paths in found.items():
        for path in paths:
            if owners.setdefault(path, name) != name:
                raise InputError(f"{path} fits the patterns of both {owners[path]!r} and {name!r}. Narrow them.")
    if not any(map(is_video_file, owners)):
        return _paired(folder, {name: _below_common_folder(paths) for name, paths in found.items()}, patterns)
    if len(owners) > len(found) or not all(map(is_video_file, owners)):
        raise InputError(f"The patterns must give each camera in {folder} either images or exactly one video.")
    return _videos({name: path for path, name in owners.items()})


def _matches(folder: Path, name: str, pattern: str) -> list[Path]:
    whole = folder / pattern
    base = Path(whole.anchor) if Path(pattern).is_absolute() else folder
    if whole.is_dir():
        paths = _images_below(whole)
    else:
        candidates = [whole] if whole.is_file() else sorted(base.glob(str(whole.relative_to(base))))
        paths = [path for path in candidates if is_image_file(path) or is_video_file(path)]
    if not paths:
        raise InputError(f"No image or video in {folder} fits {pattern!r}, the pattern of camera {name!r}.")
    return paths


def list_entries(folder: Path) -> list[Path]:
    """What a folder holds, without litter and in natural order."""
    shown = [path for path in folder.iterdir() if not is_litter(path.name)]
    return sorted(shown, key=lambda path: naming.natural_order(path.name))


def _images_below(folder: Path) -> list[Path]:
    """A folder's images, or those of its only subfolder, as in `cam0/data/`."""
    for _ in range(MAX_NESTING):
        entries = list_entries(folder)
        inner = [path for path in entries if path.is_dir()]
        if (images := [path for path in entries if is_image_file(path)]) or len(inner) != 1:
            return images
        folder = inner[0]
    return []


def _stems(paths: Sequence[Path]) -> dict[Path, str]:
    return {path: path.stem for path in paths}


def _below_common_folder(paths: Sequence[Path]) -> dict[Path, str]:
    depth = len(Path(os.path.commonpath([path.parent for path in paths])).parts)
    return {path: "_".join(path.with_suffix("").parts[depth:]) for path in paths}


def _paired(folder: Path, files: Mapping[str, Mapping[Path, str]], labels: Mapping[str, str] | None = None) -> Layout:
    views = naming.pair(files, labels)
    if len(files) > 1 and all(len(view.files) == 1 for view in views):
        examples = " and ".join(str(next(iter(own))) for own in list(files.values())[:2])
        raise InputError(
            f"The cameras in {folder} share no view: names such as {examples} have no number in common, nor "
            "times within 5 ms. Give images of the same moment the same number. "
            "Pairing them by order could slip without a sign."
        )
    return Layout(tuple(files), views)


def _folder_a_camera(folder: Path, subfolders: Mapping[str, list[Path]], labels: Sequence[str]) -> Layout:
    if any(naming.sort_by_camera(subfolders[label]) for label in labels):
        if layout := _folder_a_view(folder, subfolders):
            return layout
        raise InputError(f"{folder} holds several sets of images ({', '.join(subfolders)}). Give one of them.")
    cameras = naming.name_cameras(labels)
    if sum(map(bool, map(naming.role_of, cameras))) > len({*map(naming.role_of, cameras)} - {None}):
        if not {"left", "right"} <= set(labels):
            raise InputError(f"Several subfolders of {folder} ({', '.join(labels)}) name the same side. {SAY_WHICH}")
        cameras = naming.name_cameras(label for label in labels if label == naming.role_of(label))
    return _paired(folder, {name: _stems(subfolders[label]) for name, label in cameras.items()}, cameras)


def _folder_a_view(folder: Path, subfolders: Mapping[str, list[Path]]) -> Layout | None:
    """Read `01/left.png`, `01/right.png`, `02/left.png`..."""
    files: dict[str, dict[Path, str]] = {}
    for label, images in subfolders.items():
        for name, own in naming.sort_by_camera(images).items():
            if len(own) > 1:
                return None
            files.setdefault(name, {})[next(iter(own))] = label
    if not files:
        return None
    return _paired(folder, {name: files[label] for name, label in naming.name_cameras(files).items()})


def _video_a_camera(folder: Path, videos: Sequence[Path]) -> Layout:
    if len(videos) == 1:
        return _videos({ONLY_CAMERA: videos[0]})
    by_stem = {path.stem: path for path in videos}
    sides = [role for stem in by_stem if (role := naming.role_of(stem))]
    if len(by_stem) < len(videos) or len(set(sides)) < len(sides):
        raise InputError(
            f"{folder} holds several videos for one camera. Name one for each, as in --camera left={videos[0].name} "
            f"(cameras={{'left': {videos[0].name!r}}} in Python)."
        )
    return _videos({name: by_stem[stem] for name, stem in naming.name_cameras(by_stem).items()})


def _videos(videos: dict[str, Path]) -> Layout:
    return Layout(tuple(videos), takes=[videos])
