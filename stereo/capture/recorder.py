"""Write recordings that survive a kill or a full disk."""

import os
from collections import deque
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from stereo.capture.frames import FrameInfo, FrameSet, deep_images
from stereo.capture.manifest import INDEX, MANIFEST, Entry, Manifest, image_path, read_index, read_manifest
from stereo.capture.naming import natural_order
from stereo.capture.source import Source
from stereo.formats.images import Image, check_image
from stereo.formats.png import PngRows
from stereo.support.errors import CaptureError, InputError, first_fault
from stereo.support.files import Inputs, PathLike, claim_folder, write_file

QUEUE_BYTES = 256 * 2**20
QUEUE_SETS = 64


class Recorder:
    """Writes frame sets in the background, without loss. Use it in a `with` block.

    A set is finished once its line is in the index, which happens after all its images are whole.

    Args:
        settings: Each camera's settings, to keep with the images.
        compress: Make smaller files, more slowly. Both kinds are lossless PNG.
        overwrite: Replace an earlier recording, once the first new set is at hand. Other files stay.
        inputs: The files and folders that the sets come from, which are never replaced.

    Attributes:
        written: The number of finished sets.
    """

    def __init__(
        self,
        folder: PathLike,
        *,
        settings: Mapping[str, Mapping[str, Any]] | None = None,
        compress: bool = False,
        overwrite: bool = False,
        inputs: Inputs = (),
    ) -> None:
        self.folder = Path(folder)
        self._held = ExitStack()
        self._held.enter_context(claim_folder(self.folder, overwrite=overwrite, inputs=inputs))
        self.written = 0
        self._settings = settings or {}
        self._compress = compress
        self._names: list[str] = []
        self._queued = 0
        self._highest_key: list[tuple[int, str]] = []
        self._queue: deque[Future[None]] = deque()
        self._writers = self._held.enter_context(ThreadPoolExecutor(min(4, os.cpu_count() or 1), "recorder"))

    def write(self, frames: Mapping[str, Image], *, dropped: int = 0) -> None:
        """Queue a set, and wait only if the queue is full.

        Args:
            frames: A frame set, or images by camera name, which are numbered as they come.
            dropped: The sets lost so far, to note in the index.
        """
        if not isinstance(frames, FrameSet):
            frames = FrameSet(dict(frames), key=f"{self._queued:06d}")
        try:
            entry = Entry(
                key=frames.key,
                skew_s=frames.skew_s,
                clock=frames.clock,
                pattern=frames.pattern is not None,
                dropped=dropped,
                captured=frames.captured and frames.captured.astimezone(frames.captured.tzinfo),
                asset_from_rig=frames.asset_from_rig.matrix.tolist() if frames.asset_from_rig else None,
                cameras=_with_bit_depth(frames),
            )
            manifest = Manifest(cameras={name: dict(self._settings.get(name, {})) for name in frames})
        except ValidationError as error:
            raise InputError(f"Keys and camera names must be plain file names ({first_fault(error)}).") from error
        images = {image_path(self.folder, name, frames.key): _own_copy(name, frames[name]) for name in frames}
        for name, image in (frames.pattern or {}).items():
            images[image_path(self.folder, name, frames.key, pattern=True)] = _own_copy(name, image)
        if not self._names:
            self._begin(manifest)
        if set(frames) != set(self._names):
            raise InputError(f"Set {frames.key!r} has cameras {list(frames)}, but the recording has {self._names}.")
        self._refuse_repeated(frames.key)
        room = min(QUEUE_SETS, max(2, QUEUE_BYTES // sum(image.nbytes for image in images.values())))
        while self._queue and (self._queue[0].done() or len(self._queue) >= room):
            self._finish_oldest()
        before = self._queue[-1] if self._queue else None
        self._queue.append(self._writers.submit(self._write_set, images, entry, before))
        self._queued += 1

    def flush(self) -> None:
        """Wait until every queued set is finished, and raise `CaptureError` if one could not be written."""
        while self._queue:
            self._finish_oldest()

    @property
    def failure(self) -> CaptureError | None:
        """What the next `write` or `flush` will raise, as soon as it has happened. Any thread may ask."""
        for future in self._queue.copy():
            if not future.done():
                break
            if isinstance(error := future.exception(), OSError):
                return self._stopped_by(error)
        return None

    def close(self) -> None:
        """Flush, and let go of the folder."""
        with self._held:
            self.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _refuse_repeated(self, key: str) -> None:
        # Keys nearly always rise, so there is no need to remember them all.
        if natural_order(key.lower()) > self._highest_key:
            self._highest_key = natural_order(key.lower())
            return
        self.flush()
        if image_path(self.folder, self._names[0], key).exists():
            raise InputError(f"{self.folder} already holds a set with the key {key!r}. Give each set its own.")

    def _begin(self, manifest: Manifest) -> None:
        if (self.folder / MANIFEST).is_file():
            names, keys = read_manifest(self.folder).cameras, [entry.key for entry in read_index(self.folder)]
            (self.folder / INDEX).write_bytes(b"")
            for name, key, pattern in product(names, keys, (False, True)):
                image_path(self.folder, name, key, pattern=pattern).unlink(missing_ok=True)
        write_file(self.folder / INDEX, "", overwrite=True)
        write_file(self.folder / MANIFEST, manifest.model_dump_json(indent=2) + "\n", overwrite=True)
        self._names = list(manifest.cameras)

    def _finish_oldest(self) -> None:
        try:
            self._queue.popleft().result()
        except OSError as error:
            self._queue.clear()
            raise self._stopped_by(error) from error

    def _stopped_by(self, error: OSError) -> CaptureError:
        return CaptureError(
            f"Recording to {self.folder} stopped: {error.strerror}. The {self.written} finished sets are intact. "
            "Free some space or choose another folder, then record the rest."
        )

    def _write_set(self, images: Mapping[Path, PngRows], entry: Entry, before: Future[None] | None) -> None:
        drafts = {path: path.with_name(f".{path.name}.partial") for path in images}
        try:
            for path, image in images.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                image.write(drafts[path], compress=self._compress)
            if before:
                before.result()  # Sets finish in order, and none after a failure.
            for path, draft in drafts.items():
                draft.replace(path)
            line = entry.model_dump_json(exclude_defaults=True, exclude={"cameras": {"__all__": {"path"}}})
            with (self.folder / INDEX).open("ab") as index:
                index.write(line.encode() + b"\n")
            self.written += 1
        except OSError:
            for draft in drafts.values():
                with suppress(OSError):
                    draft.unlink()
            raise


def _with_bit_depth(frames: FrameSet) -> dict[str, FrameInfo]:
    deep = [name for name in deep_images(frames) if frames.info[name].bit_depth is None]
    return frames.info | {name: replace(frames.info[name], bit_depth=frames.stated_bit_depth) for name in deep}


def _own_copy(name: str, image: Image) -> PngRows:
    check_image(image, f"The frame of {name!r}")
    return PngRows(image)


def record(
    sets: Iterable[Mapping[str, Image]], folder: PathLike, *, compress: bool = False, overwrite: bool = False
) -> int:
    """Write a source, or any frame sets, to a recording, and return how many sets it holds."""
    source = sets if isinstance(sets, Source) else None
    settings, inputs = (source.settings, (source.origin.folder, *source.origin.files)) if source else ({}, ())
    with Recorder(folder, settings=settings, compress=compress, overwrite=overwrite, inputs=inputs) as out:
        for frames in sets:
            out.write(frames, dropped=source.losses.dropped if source else 0)
    return out.written
