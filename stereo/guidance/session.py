"""One capture from start to end: which sets are kept, where they go, and what the live page shows."""

import logging
import queue
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from stereo.capture import FrameSet, Losses, Recorder, Source
from stereo.guidance import ending
from stereo.support.errors import CaptureError
from stereo.support.files import PathLike
from stereo.support.progress import progress

if TYPE_CHECKING:
    from stereo.guidance.guide import Guide
    from stereo.guidance.page import LivePage

log = logging.getLogger(__name__)

PREVIEW_S = 0.1
RIG_FILE, REPORT_FILE = "rig.json", "rig.report.html"


@dataclass(frozen=True)
class CaptureSummary:
    frames: int
    losses: Losses
    worst_skew_s: float | None
    clock: str | None
    rig_path: Path | None = None
    """Where the guide's calibration was saved, if it came out good."""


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
        guide: Keep only the views that it chooses. Once they calibrate well, the rig and report are saved too.
        page: Show every set on it. Once the guide is done, live depth goes on there until Finish.
            Then it is told how the capture ended.
        requests: Take one fresh set for each item, such as each line of standard input.
    """
    folder, recorder = Path(output) if output else None, None
    try:
        if folder:
            inputs = source.origin.folder, *source.origin.files
            recorder = Recorder(folder, settings=source.settings, compress=compress, overwrite=overwrite, inputs=inputs)
        if page:
            page.monitor.recorder = recorder
            page.monitor.prompt = "Recording." if output else "Watching. Nothing is recorded."
        with recorder or nullcontext():
            sets = islice(_chosen(source, guide, page, requests), frames)
            total = None if guide or requests is not None else frames or source.count
            one_by_one = bool(guide or requests is not None or (page and page.takes_snapshots))
            summary = _drain(progress(sets, "Capturing", total), source, recorder, one_by_one)
        if recorder:
            summary = replace(summary, frames=recorder.written, rig_path=_save_rig(guide, recorder.folder, overwrite))
        outcome = ending.finished(summary.frames if recorder else 0, folder, guide, summary.rig_path)
        if page and guide and guide.done:
            _show_depth(source, page, guide, outcome)
    except BaseException as error:
        saved = recorder.written if recorder else 0
        if saved:
            log.info("%d frame sets are safe in %s.", saved, output)
        if page:
            page.monitor.ending = ending.failed(error, saved, folder)
        raise
    if page:
        page.monitor.ending = outcome
    return summary


def _chosen(
    source: Source, guide: "Guide | None", page: "LivePage | None", requests: Iterable[object] | None
) -> Source:
    if page and page.takes_snapshots:
        page.monitor.prompt = "Press space to take a set."
        sets = source.through(lambda _: _shown(_on_request(source, _presses(source, page)), page, guide))
    else:
        sets = source if requests is None else source.through(lambda _: _on_request(source, requests))
        if page:
            sets = sets.through(lambda each: _shown(_until_finished(each, page), page, guide))
    return guide.select(sets) if guide else sets


def _save_rig(guide: "Guide | None", folder: Path, overwrite: bool) -> Path | None:
    if not (guide and guide.done and guide.calibration):
        return None
    guide.calibration.save(folder / RIG_FILE, overwrite=overwrite)
    guide.calibration.write_report(folder / REPORT_FILE, overwrite=overwrite)
    return folder / RIG_FILE


def _show_depth(source: Source, page: "LivePage", guide: "Guide", outcome: ending.Ending) -> None:
    assert guide.calibration
    log.info("The views are complete. The page shows live depth until you press Finish or Ctrl-C.")
    monitor = page.monitor
    monitor.rig, monitor.details = guide.calibration.rig, outcome.details
    monitor.prompt = "Calibrated. Press Finish when you are done."
    try:
        with suppress(KeyboardInterrupt):
            for frames in _until_finished(iter(source), page):
                monitor.show(frames)
    except CaptureError as error:
        # All is saved by now, so a camera that is unplugged spoils nothing.
        log.warning("Live depth ended: %s", error)


def _drain(sets: Iterable[FrameSet], source: Source, recorder: Recorder | None, one_by_one: bool) -> CaptureSummary:
    count, worst_skew_s, clock = 0, None, None
    with suppress(KeyboardInterrupt):
        for frames in sets:
            count += 1
            if recorder:
                recorder.write(frames, dropped=source.losses.dropped)
                if one_by_one:  # Nobody should pose the next view for a disk that is full.
                    recorder.flush()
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
    while not (page.finished.is_set() and page.snapshots.empty()):
        try:
            yield page.snapshots.get(timeout=PREVIEW_S)
        except queue.Empty:
            if source.live:
                if (frames := next(source.from_now(), None)) is None:
                    return
                page.monitor.show(frames)


def _until_finished(sets: Iterator[FrameSet], page: "LivePage") -> Iterator[FrameSet]:
    while not page.finished.is_set() and (frames := next(sets, None)) is not None:
        yield frames


def _shown(sets: Iterator[FrameSet], page: "LivePage", guide: "Guide | None") -> Iterator[FrameSet]:
    for frames in sets:
        if guide is None:
            page.monitor.show(frames)
        yield frames
        if guide:  # By now it has looked at the set.
            page.monitor.show(frames, guide.guidance)
