"""Running a detector over images, folders and videos."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path, PurePosixPath

import cv2

from detection.data.image_files import existing, list_files
from detection.detections import Detections
from detection.inference.detector import Detector
from detection.inference.drawing import draw_detections
from detection.inference.results import FORMATS, Prediction, Predictions
from stereo.capture.layouts import VIDEO_SUFFIXES
from stereo.capture.source import Losses
from stereo.capture.video import count_video_sets, read_videos
from stereo.formats.images import Image, encode_image, is_image_file, read_image
from stereo.support.errors import InputError, RigsightError
from stereo.support.files import PathLike, atomic_folder
from stereo.support.progress import progress

logger = logging.getLogger(__name__)

Detect = Callable[[Image], Detections]
Draw = Callable[[Image, Detections], Image]


def _find_files(source: PathLike, output: PathLike | None) -> dict[str, Path]:
    given = existing(source)
    if given.is_file():
        return {given.name: given}
    own = Path(output).resolve() / "drawn" if output else None
    files = {
        path.relative_to(given).as_posix(): path
        for path in list_files(given)
        if (is_image_file(path) or path.suffix.lower() in VIDEO_SUFFIXES) and own not in path.parents
    }
    if not files:
        raise InputError(f"{source} holds no image or video. Check the path.")
    return files


def _refuse_shared_stems(files: Collection[str]) -> None:
    stem, count = Counter(PurePosixPath(name.casefold()).with_suffix("") for name in files).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} files are called {stem}, so their YOLO labels would be one file. Rename them.")


def _drawn_path(folder: Path, name: str, suffix: str) -> Path:
    """Suffixes are added and never swapped, so that `a.png` and `a.jpg` stay two files."""
    path = folder / "drawn" / (name if name.lower().endswith(suffix) else name + suffix)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _predict_image(name: str, path: Path, detect: Detect, draw: Draw, folder: Path | None) -> Iterator[Prediction]:
    image = read_image(path, upright=True)
    seen = detect(image)
    if folder:
        _drawn_path(folder, name, ".jpg").write_bytes(encode_image(draw(image, seen), ".jpg"))
    yield Prediction(name, (image.shape[1], image.shape[0]), seen)


def _video_writer(source: Path, target: Path, size: tuple[int, int]) -> cv2.VideoWriter:
    rate_hz = cv2.VideoCapture(str(source), cv2.CAP_FFMPEG).get(cv2.CAP_PROP_FPS)
    writer = cv2.VideoWriter(str(target), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), round(rate_hz, 2), size)
    if not writer.isOpened():
        raise RigsightError(f"OpenCV can't write {source.name} as MPEG-4. Leave the drawing out with --no-draw.")
    return writer


def _predict_video(name: str, path: Path, detect: Detect, draw: Draw, folder: Path | None) -> Iterator[Prediction]:
    writer = None
    with ExitStack() as cleanup:
        for frames in progress(read_videos({name: path}, Losses()), name, count_video_sets({name: path})):
            image, info = frames[name], frames.info[name]
            size, seen = (image.shape[1], image.shape[0]), detect(image)
            if folder:
                if writer is None:
                    writer = _video_writer(path, _drawn_path(folder, name, ".mp4"), size)
                    cleanup.callback(writer.release)
                writer.write(cv2.cvtColor(draw(image, seen), cv2.COLOR_RGB2BGR))
            yield Prediction(name, size, seen, info.number, info.device_time_s)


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
    overwrite: bool = False,
) -> Predictions:
    """Find the objects in an image, a video, or all of those below a folder.

    Images are turned upright by their EXIF tag. A file that can't be read is listed in `failed`, and the rest go on.

    Args:
        output: A folder for the results and, if `draw`, for the images and videos with their boxes.
        formats: Any of "json", "coco" and "yolo".
        min_score, tile, bit_depth: As when calling a `Detector`.
    """
    if unknown := set(formats) - set(FORMATS):
        raise InputError(f"{min(unknown)!r} is not an output format. Choose from {', '.join(FORMATS)}.")
    detector = model if isinstance(model, Detector) else Detector.load(model)
    detector.refuse_without_depth()
    files = _find_files(source, output)
    if "yolo" in formats:
        _refuse_shared_stems(files)
    detect = partial(detector, min_score=min_score, tile=tile, bit_depth=bit_depth)
    paint = partial(draw_detections, bit_depth=bit_depth or detector.card.bit_depth)
    found = Predictions(detector.class_names, [], {})
    with atomic_folder(output, overwrite=overwrite) if output else nullcontext() as folder:
        for name, path in progress(files.items(), "Detecting", len(files)):
            run = _predict_video if path.suffix.lower() in VIDEO_SUFFIXES else _predict_image
            try:
                found.images.extend(run(name, path, detect, paint, folder if draw else None))
            except InputError as error:
                found.failed[name] = str(error)
        if not found.images:
            raise InputError(next(iter(found.failed.values())))
        for name, cause in found.failed.items():
            logger.warning("%s was left out: %s", name, cause)
        if folder:
            found.write(folder, formats)
    return found
