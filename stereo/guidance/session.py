"""One capture from start to end: which sets are kept, where they go, and what the live page shows."""

import logging
import queue
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING, Any

from stereo.capture import FrameSet, Losses, Recorder, Source
from stereo.support.errors import CaptureError
from stereo.support.files import PathLike
from stereo.support.progress import progress

if TYPE_CHECKING:
    from stereo.guidance.guide import Guide
    from stereo.guidance.page import LivePage

log = logging.getLogger(__name__)

PREVIEW_S = 0.1


@dataclass(frozen=True)
class CaptureSummary:
    frames: int
    losses: Losses
    worst_skew_s: float | None
    clock: str | None


def run_capture(
    source: Source,
    output: PathLike | None,
    *,
    frames: int | None = None,
    guide: "Guide | None" = None,
    page: "LivePage | None" = None,
    requests: Iterable[object] | None = None,
    compress: bool = False,
    overwrite: bool = False,
) -> CaptureSummary:
    """Record a source until it ends, `frames` sets are kept, the guide is done, or Finish or Ctrl-C is pressed.

    Args:
        output: The recording's folder, or None to only watch.
        guide: Keep only the views that it chooses.
        page: Show every set on it. Once the guide is done, live depth goes on there until Finish.
        requests: Take one fresh set for each item, such as each line of standard input.
    """
    sets = source if requests is None else source.through(lambda _: _on_request(source, requests))
    if page:
        page.monitor.prompt = "Recording." if output else "Watching. Nothing is recorded."
        if page.takes_snapshots:
            page.monitor.prompt = "Press space to take a set."
            sets = source.through(lambda _: _on_request(source, _presses(source, page)))
        sets = sets.through(lambda each: _shown(each, page, guide))
    if guide:
        sets = guide.select(sets)

    options: dict[str, Any] = {"settings": source.settings, "inputs": (source.origin.folder, *source.origin.files)}
    recorder = Recorder(output, compress=compress, overwrite=overwrite, **options) if output else None
    try:
        with recorder or nullcontext():
            total = None if guide or requests is not None else frames or source.count
            summary = _drain(progress(islice(sets, frames), "Capturing", total), source, recorder, page)
    except CaptureError:
        if recorder and recorder.written:
            log.info("%d frame sets are safe in %s.", recorder.written, output)
        raise
    if recorder:
        summary = replace(summary, frames=recorder.written)

    if page and guide and guide.done and guide.calibration:
        log.info("The views are complete. The page shows live depth until you press Finish or Ctrl-C.")
        page.monitor.rig, page.monitor.prompt = guide.calibration.rig, "Calibrated. Press Finish when you are done."
        with suppress(KeyboardInterrupt):
            for _ in _shown(iter(source), page, None):
                pass
    return summary


def _drain(
    sets: Iterable[FrameSet], source: Source, recorder: Recorder | None, page: "LivePage | None"
) -> CaptureSummary:
    count, worst_skew_s, clock = 0, None, None
    with suppress(KeyboardInterrupt):
        for count, frames in enumerate(sets, 1):
            if recorder:
                recorder.write(frames, dropped=source.losses.dropped)
                if page:
                    page.monitor.saved = count
            if frames.skew_s is not None:
                worst_skew_s, clock = max(frames.skew_s, worst_skew_s or 0), frames.clock
    return CaptureSummary(count, deepcopy(source.losses), worst_skew_s, clock)


def _on_request(source: Source, requests: Iterable[object]) -> Iterator[FrameSet]:
    stored = iter(() if source.live else source)
    for count, _ in enumerate(requests, 1):
        if (frames := next(source.from_now() if source.live else stored, None)) is None:
            return
        log.info("Took set %d.", count)
        yield frames


def _presses(source: Source, page: "LivePage") -> Iterator[None]:
    while not page.finished.is_set():
        try:
            yield page.snapshots.get(timeout=PREVIEW_S)
        except queue.Empty:
            if source.live:
                if (frames := next(source.from_now(), None)) is None:
                    return
                page.monitor.show(frames)


def _shown(sets: Iterator[FrameSet], page: "LivePage", guide: "Guide | None") -> Iterator[FrameSet]:
    for frames in sets:
        if page.finished.is_set():
            return
        if guide is None:
            page.monitor.show(frames)
        yield frames
        if guide:  # By now it has looked at the set.
            page.monitor.show(frames, guide.guidance)
