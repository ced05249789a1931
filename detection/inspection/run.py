"""From sources to a written report, with alerts on the way."""

import logging
import uuid
from collections.abc import Iterable, Mapping, Sized
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from detection.findings import Alert, Inspection, Problem, stable_id, storable
from detection.inspection.delivery import Delivery
from detection.inspection.folders import POSES_FILE, files_signature, name_recordings
from detection.inspection.inspector import UNNAMED, Inspector
from detection.inspection.poses import load_poses
from detection.inspection.survey import Survey
from detection.reporting.evidence import Evidence
from stereo.capture import Source
from stereo.formats.images import Image
from stereo.geometry import Pose
from stereo.support.errors import CaptureError, InputError
from stereo.support.files import PathLike, refuse_existing
from stereo.support.progress import progress

if TYPE_CHECKING:
    from detection.alerts import Alerts


logger = logging.getLogger(__name__)

Frames = Iterable[Mapping[str, Image]]
DEFAULT_TITLE = "Inspection report"


def run_inspection(
    inspector: Inspector,
    source: Frames | Mapping[str, Frames],
    output: PathLike,
    *,
    asset: str | None = None,
    poses: Mapping[str, Pose] | None = None,
    alerts: "Alerts | None" = None,
    title: str = DEFAULT_TITLE,
    overwrite: bool = False,
) -> Inspection:
    """Inspect a source, track its findings, and write `report.html`, `findings.json`, CSV files and clouds.

    A live source runs until it ends or Ctrl-C is pressed, and its report is kept up to date meanwhile.

    Args:
        source: Frame sets, or a mapping from each asset's name to its own.
        asset: Names what no tag names. By default, a recording's folder does.
        poses: `asset_from_rig` by frame key, for a rig that moves. By default, a recording's `poses.json`.

    Raises:
        InputError: No frame set could be read, or none fits the rig. Nothing is written.
        UnsavedError: The report can't be written. The error holds the findings.
    """
    refuse_existing(output, overwrite=overwrite)
    delivery = Delivery(output, inspector.estimator.rig, inspector.rules, title, alerts)
    sources = source if isinstance(source, Mapping) else {asset or default_asset(source): source}
    if not sources or any(hasattr(frames, "dtype") for frames in sources.values()):
        raise InputError("Give a source of frame sets, such as a Recording or [frames], or one for each asset.")
    parts: list[Evidence] = []
    origins, nothing_readable = [], True
    for name, frames in sources.items():
        origins.append(origin_of(frames))
        survey = Survey(inspector, storable(name), origins[-1], poses or stored_poses(frames))
        parts.append(_deliver_source(inspector, frames, survey, delivery, parts))
        nothing_readable &= survey.nothing_readable
    if nothing_readable:
        raise InputError(parts[0].assets[0].problems[0].reason)
    return delivery.finish(parts, stable_id(*origins))


def _deliver_source(
    inspector: Inspector, source: Frames, survey: Survey, delivery: Delivery, earlier: list[Evidence]
) -> Evidence:
    live = getattr(source, "live", False)

    def so_far() -> list[Evidence]:
        lost = source.losses.dropped if live and isinstance(source, Source) else 0
        return [*earlier, replace(survey.evidence(), frames_dropped=inspector.frames_dropped + lost)]

    try:
        total = None if live else len(source) if isinstance(source, Sized) else getattr(source, "count", None)
        for alerts in progress(survey_source(inspector, source, survey), f"Inspecting {survey.asset}", total):
            delivery.send(alerts, frames=1)
            if live and survey.nothing_readable:
                break
            if live:
                for alert in alerts:
                    logger.info("%s", alert.text)
                delivery.checkpoint(so_far)
    except KeyboardInterrupt:
        if not live:
            raise
        delivery.catch_up(survey.evidence())
    except Exception as error:
        if live:  # Its frames can't be read again, so save what they showed.
            delivery.send(survey.add_problem(Problem(cause="stopped", reason=f"The run failed: {storable(error)}")))
            delivery.save(so_far(), finished=False)
        raise
    delivery.send(survey.close())
    return so_far()[-1]


def survey_source(inspector: Inspector, source: Frames, survey: Survey) -> Iterable[list[Alert]]:
    """Feed a source to a survey, and yield each frame set's news. A source that fails leaves a problem behind."""
    failure: Problem | None = None

    def guarded(sets: Frames) -> Frames:
        nonlocal failure
        try:
            yield from sets
        except (CaptureError, InputError, OSError) as error:
            failure = Problem(
                cause="dead camera" if isinstance(error, CaptureError) else "unreadable", reason=storable(error)
            )

    sets = source.with_incomplete() if isinstance(source, Source) else source
    with closing(inspector.stream(guarded(sets), survey.asset, live=getattr(source, "live", False))) as results:
        yield from map(survey.add, results)
    if isinstance(source, Source) and not source.live:
        unpaired = source.losses.dropped - len(getattr(source, "orphans", ()))
        if unpaired > 0 and failure is None:
            cameras = " or ".join(map(repr, source.losses.missing)) or "a camera"
            reason = f"{unpaired} frame set(s) lack an image from {cameras}."
            failure = Problem(cause="dead camera", reason=reason, frames=unpaired)
    if failure is not None:
        yield survey.add_problem(failure)


def default_asset(source: object) -> str:
    folder = getattr(source, "folder", None)
    return UNNAMED if folder is None else next(iter(name_recordings([folder])))


def origin_of(source: object) -> str:
    """Name a source: a recording by its files, so that inspecting it again gives the same alert ids."""
    folder = getattr(source, "folder", None)
    return uuid.uuid4().hex if folder is None else files_signature(Path(folder))


def stored_poses(source: object) -> dict[str, Pose]:
    folder = getattr(source, "folder", None)
    return load_poses(Path(folder, POSES_FILE)) if folder and Path(folder, POSES_FILE).is_file() else {}
