"""From sources to a written report, with alerts on the way."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING

from detection.findings import Inspection, Problem, stable_id, storable
from detection.inspection.delivery import DEFAULT_TITLE, Delivery
from detection.inspection.inspector import UNNAMED, Inspector
from detection.inspection.reading import survey_source
from detection.inspection.resuming import forget_progress
from detection.inspection.survey import Survey
from detection.reporting.evidence import Evidence
from stereo.capture import Source, as_source
from stereo.formats.images import Image
from stereo.geometry import Pose
from stereo.support.errors import InputError
from stereo.support.files import PathLike, claim_folder
from stereo.support.progress import progress

if TYPE_CHECKING:
    from detection.alerts import Alerts

logger = logging.getLogger(__name__)

Frames = Iterable[Mapping[str, Image]]


def run_inspection(
    inspector: Inspector,
    source: Frames | Mapping[str, Frames],
    output: PathLike,
    *,
    asset: str | None = None,
    poses: Mapping[str, Pose] | None = None,
    alerts: "Alerts | None" = None,
    title: str = DEFAULT_TITLE,
    visited: datetime | None = None,
    overwrite: bool = False,
) -> Inspection:
    """Inspect a source, track its findings, and write `report.html`, `findings.json`, CSV files and clouds.

    A live source runs until it ends or Ctrl-C is pressed, and its report is kept up to date meanwhile.

    Args:
        source: Frame sets, or a mapping from each asset's name to its own.
        asset: Names what no tag names. By default, a recording's folder does, or a site recognises it. Without
            it, a run with a site is a round, and each asset of the site that it doesn't show is not inspected.
        poses: `asset_from_rig` by frame key, for a rig that moves. By default, a recording's `poses.json`.
        visited: For a site: when the photos were taken. By default they say so, or else it is now.

    Raises:
        InputError: No frame set could be read, or none fits the rig. Nothing is written.
        UnsavedError: The report can't be written. The error holds the findings.
        SpoolError: Some alerts could not be sent. The report is written.
    """
    sources = _by_asset(source, asset)
    is_named = asset is not None or isinstance(source, Mapping)
    inputs = [inspector.site.folder if inspector.site else None, *(one.origin.folder for one in sources.values())]
    with claim_folder(output, overwrite=overwrite, inputs=inputs):
        delivery = Delivery(output, inspector, title, alerts, inspector.round(visited, is_whole=asset is None))
        parts: list[Evidence] = []
        nothing_readable = True
        for name, one in sources.items():
            survey = Survey(inspector.search, storable(name), one.origin.signature, is_named=is_named)
            parts.append(_deliver_source(inspector, one, poses, survey, delivery, parts))
            nothing_readable &= survey.nothing_readable
        if nothing_readable:
            raise InputError(parts[0].assets[0].problems[0].reason)
        forget_progress(output)  # Or the archive that wrote here before would take this report for its own.
        return delivery.finish(parts, stable_id(*(one.origin.signature for one in sources.values())))


def _by_asset(source: Frames | Mapping[str, Frames], asset: str | None) -> dict[str, Source]:
    if not isinstance(source, Mapping):
        only = as_source(source)
        return {asset or only.origin.name or UNNAMED: only}
    if not source:
        raise InputError("There is nothing to inspect. Give a source of frame sets, or one for each asset.")
    return {name: as_source(frames) for name, frames in source.items()}


def _deliver_source(
    inspector: Inspector,
    source: Source,
    poses: Mapping[str, Pose] | None,
    survey: Survey,
    delivery: Delivery,
    earlier: list[Evidence],
) -> Evidence:
    def evidence() -> Evidence:
        dropped = inspector.frames_dropped + source.losses.dropped if source.live else 0
        return replace(survey.evidence(), frames_dropped=dropped)

    news = survey_source(inspector, source, survey, poses=poses)
    try:
        for alerts in progress(news, f"Inspecting {survey.asset}", None if source.live else source.count):
            delivery.send(alerts, frames=1)
            if source.live:
                if survey.nothing_readable:
                    break
                for alert in alerts:
                    logger.info("%s", alert.text)
                delivery.checkpoint(lambda: [*earlier, evidence()])
    except KeyboardInterrupt:
        if not source.live:
            raise
        delivery.catch_up(evidence())
    except Exception as error:
        if source.live:  # Its frames can't be read again, so save what they showed.
            delivery.send(survey.add_problem(Problem(cause="stopped", reason=f"The run failed: {storable(error)}")))
            delivery.save([*earlier, evidence()], finished=False)
        raise
    delivery.send(survey.close())
    return evidence()
