"""Running a detector over images, folders and videos."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

from detection.data.image_files import existing, list_files, unread_among
from detection.data.stretching import stretched
from detection.inference.detector import Detector
from detection.inference.drawing import draw_detections
from detection.inference.results import FORMATS, Prediction, Predictions
from detection.visibility import judge_image, judge_stretched
from stereo.capture.bit_depth import FilesBitDepth
from stereo.capture.origin import Unread
from stereo.capture.source import Losses
from stereo.capture.video import count_video_sets, read_videos
from stereo.formats.images import Image, encode_image, read_image
from stereo.formats.media import is_image_file, is_video_file
from stereo.support.errors import InputError, RigsightError
from stereo.support.files import PathLike, atomic_folder
from stereo.support.progress import progress

logger = logging.getLogger(__name__)

_NAMED_NOT_JUDGED = 20


@dataclass(frozen=True)
class _Looker:
    """Detects, judges and draws, with one bit depth for all the files."""

    detector: Detector
    min_score: float | None
    tile: bool
    check_quality: bool
    settled_bits: Callable[[], int]

    def _bits(self, image: Image) -> int | None:
        return self.settled_bits() if image.dtype == np.uint16 else None

    def look(self, name: str, image: Image) -> Prediction:
        bits = self._bits(image)
        seen = self.detector(image, min_score=self.min_score, tile=self.tile, bit_depth=bits)
        levels = stretched(image, self.detector.card.stretch)
        judge = partial(judge_image, bit_depth=bits) if levels is image else judge_stretched
        flaw = judge(levels).flaw if self.check_quality else None
        doubt = f"It {flaw.account}." if flaw else seen.refusal
        # A map for each of thousands of images would fill the memory.
        return Prediction(name, (image.shape[1], image.shape[0]), replace(seen, anomaly_map=None), not_judged=doubt)

    def draw(self, image: Image, found: Prediction) -> Image:
        return draw_detections(stretched(image, self.detector.card.stretch), found.seen, self._bits(image))


def _find_files(source: PathLike, output: PathLike | None) -> tuple[dict[str, Path], dict[str, str]]:
    """The images and videos by name, and why whatever else looks like one can't be read."""
    given = existing(source)
    own = Path(output).resolve() / "drawn" if output else None
    root = given.parent if given.is_file() else given
    listed = [given] if given.is_file() else [path for path in list_files(given) if own not in path.parents]
    used = [path for path in listed if is_image_file(path) or is_video_file(path)]
    unread = {one.path.relative_to(root).as_posix(): one.reason for one in unread_among(listed, used)}
    if not used:
        cause = next((f"{root / name}: {reason}" for name, reason in unread.items()), "Check the path.")
        raise InputError(f"{source} holds no image or video that can be read. {cause}")
    return {path.relative_to(root).as_posix(): path for path in used}, unread


def _refuse_shared_stems(files: Collection[str]) -> None:
    stem, count = Counter(PurePosixPath(name.casefold()).with_suffix("") for name in files).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} files are called {stem}, so their YOLO labels would be one file. Rename them.")


def _drawn_path(folder: Path, name: str, suffix: str) -> Path:
    """Suffixes are added and never swapped, so that `a.png` and `a.jpg` stay two files."""
    path = folder / "drawn" / (name if name.lower().endswith(suffix) else name + suffix)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _predict_image(name: str, path: Path, looker: _Looker, folder: Path | None) -> Iterator[Prediction]:
    image = read_image(path, upright=True)
    found = looker.look(name, image)
    if folder:
        _drawn_path(folder, name, ".jpg").write_bytes(encode_image(looker.draw(image, found), ".jpg"))
    yield found


def _video_writer(source: Path, target: Path, size: tuple[int, int]) -> cv2.VideoWriter:
    rate_hz = cv2.VideoCapture(str(source), cv2.CAP_FFMPEG).get(cv2.CAP_PROP_FPS)
    writer = cv2.VideoWriter(str(target), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), round(rate_hz, 2), size)
    if not writer.isOpened():
        raise RigsightError(f"OpenCV can't write {source.name} as MPEG-4. Leave the drawing out with --no-draw.")
    return writer


def _predict_video(name: str, path: Path, looker: _Looker, folder: Path | None) -> Iterator[Prediction]:
    writer, unread = None, list[Unread]()
    with ExitStack() as cleanup:
        for frames in progress(read_videos({name: path}, Losses(), unread), name, count_video_sets({name: path})):
            image, info = frames[name], frames.info[name]
            found = looker.look(name, image)
            if folder:
                if writer is None:
                    writer = _video_writer(path, _drawn_path(folder, name, ".mp4"), found.size)
                    cleanup.callback(writer.release)
                writer.write(cv2.cvtColor(looker.draw(image, found), cv2.COLOR_RGB2BGR))
            yield replace(found, frame=info.number, time_s=info.device_time_s)
    if unread:
        raise InputError(unread[0].reason)


def _warn(found: Predictions) -> None:
    for name, cause in found.failed.items():
        logger.warning("%s was not read, or not whole: %s", name, cause)
    for image in found.not_judged[:_NAMED_NOT_JUDGED]:
        logger.warning("%s can't be judged. %s", image.image_name, image.not_judged)
    if len(found.not_judged) > _NAMED_NOT_JUDGED:
        logger.warning("Nor can %d more. The JSON results name them.", len(found.not_judged) - _NAMED_NOT_JUDGED)


def predict(
    model: Detector | PathLike,
    source: PathLike,
    output: PathLike | None = None,
    *,
    formats: Collection[str] = ("json",),
    draw: bool = True,
    min_score: float | None = None,
    tile: bool = True,
    bit_depth: int | None = None,
    check_quality: bool = True,
    overwrite: bool = False,
) -> Predictions:
    """Find the objects in an image, a video, or all of those below a folder.

    Images are turned upright by their EXIF tag. A file that can't be read is listed in `failed`, and the rest go on.

    Args:
        output: A folder for the results and, if `draw`, for the images and videos with their boxes.
        formats: Any of "json", "coco" and "yolo".
        min_score, tile, bit_depth: As when calling a `Detector`.
        check_quality: Mark the images that are too dark, blurred or the like as `not_judged`. They keep their boxes.
    """
    if unknown := set(formats) - set(FORMATS):
        raise InputError(f"{min(unknown)!r} is not an output format. Choose from {', '.join(FORMATS)}.")
    detector = model if isinstance(model, Detector) else Detector.load(model)
    detector.refuse_without_depth()
    files, unread = _find_files(source, output)
    if "yolo" in formats:
        _refuse_shared_stems(files)
    videos = set(filter(is_video_file, files.values()))
    bits = FilesBitDepth([path for path in files.values() if path not in videos], bit_depth or detector.card.bit_depth)
    looker = _Looker(detector, min_score, tile, check_quality, bits)
    found = Predictions(detector.class_names, [], {})
    inputs = [source, None if isinstance(model, Detector) else model, *files.values()]
    with atomic_folder(output, overwrite=overwrite, inputs=inputs) if output else nullcontext() as folder:
        for name, path in progress(files.items(), "Detecting", len(files)):
            run = _predict_video if path in videos else _predict_image
            try:
                found.images.extend(run(name, path, looker, folder if draw else None))
            except (InputError, PermissionError) as error:
                found.failed[name] = str(error)
        if not found.images:
            raise InputError(next(iter(found.failed.values())))
        found.failed.update(unread)
        _warn(found)
        if folder:
            found.write(folder, formats)
    return found
