"""Many recordings in one report: resumable, on this machine or on a Ray cluster."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from detection.findings import Alert, Inspection, Problem, stable_id, storable
from detection.inspection import migrating
from detection.inspection.delivery import DEFAULT_TITLE, Delivery
from detection.inspection.folders import Snapshot, name_recordings
from detection.inspection.inspector import Inspector
from detection.inspection.judging import not_inspected
from detection.inspection.reading import survey_source, unread_files
from detection.inspection.recipe import InspectorRecipe
from detection.inspection.resuming import (
    Outcome,
    forget_progress,
    is_same_archive,
    load_outcome,
    outcome_file,
    outcome_files,
    save_outcome,
)
from detection.inspection.survey import Survey
from detection.reporting.evidence import Evidence
from stereo.capture import Recording
from stereo.support.errors import InputError
from stereo.support.files import PathLike, claim_folder, refuse_existing
from stereo.support.progress import progress

if TYPE_CHECKING:
    from detection.alerts import Alerts

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Job:
    """One recording to inspect.

    Attributes:
        reading: The options of its `Recording`.
        inspected_apart: The other recordings that lie within it.
    """

    asset: str
    folder: Path
    snapshot: Snapshot
    reading: Mapping[str, Any]
    inspected_apart: Sequence[Path]

    def __call__(self, inspector: Inspector) -> Outcome:
        survey, alerts = Survey(inspector.search, self.asset, self.snapshot.signature), []
        try:
            recording = Recording(self.folder, **self.reading)
            for news in survey_source(inspector, recording, survey, inspected_apart=self.inspected_apart):
                alerts += news
            alerts += survey.close()
        except (InputError, OSError) as error:
            alerts += survey.add_problem_of_all(Problem(cause="unreadable", reason=storable(error)))
        except Exception as error:
            reason = f"Inspecting it failed: {storable(repr(error))}"
            alerts += survey.add_problem_of_all(Problem(cause="stopped", reason=reason))
        return Outcome.of(self.snapshot, survey.evidence(), alerts)

    def lost(self, reason: str) -> Outcome:
        """The outcome when the job could not run."""
        problem = Problem(cause="stopped", reason=reason)
        alert = Alert.of_problem(stable_id(self.snapshot.signature, self.asset, "stopped"), self.asset, problem)
        return Outcome.of(self.snapshot, Evidence(assets=(not_inspected(self.asset, problem),)), [alert])

    def is_unchanged_since(self, outcome: Outcome) -> bool:
        now = migrating.files_signature(self.folder) if outcome.version == 1 else self.snapshot.signature
        return outcome.signature == now

    def is_settled_by(self, outcome: Outcome) -> bool:
        """Whether an earlier outcome of the same files makes inspecting them needless."""
        if outcome.may_pass_next_time or outcome.version > 1:
            return not outcome.may_pass_next_time
        try:
            recording = Recording(self.folder, **self.reading)
        except (InputError, OSError):
            return False
        return migrating.frames_counted(outcome) >= recording.count and not unread_files(
            recording, self.inspected_apart
        )


def inspect_archive(
    recipe: InspectorRecipe,
    recordings: Sequence[PathLike],
    output: PathLike,
    *,
    split: str | None = None,
    cameras: Mapping[str, str] | None = None,
    bit_depth: int | None = None,
    ray_address: str | None = None,
    alerts: "Alerts | None" = None,
    title: str = DEFAULT_TITLE,
    visited: datetime | None = None,
    overwrite: bool = False,
) -> Inspection:
    """Inspect each recording as an asset named after its folder, and write one report.

    Running it again on the same archive with the same settings resumes: only recordings that are new, changed,
    unfinished or bad are inspected. A bad recording is listed as not inspected. A `poses.json` in a recording gives
    the rig's poses.

    Args:
        split, cameras, bit_depth: As for `stereo.Recording`.
        ray_address: A running Ray cluster, whose machines must see the same paths.
        visited: For a site: when the photos were taken. By default they say so, or else it is now.
        overwrite: Start afresh.
    """
    if not recordings:
        raise InputError("There is nothing to inspect. Give at least one recording.")
    reading = {"split": split, "cameras": cameras, "bit_depth": bit_depth, "one_camera": recipe.rig is None}
    jobs = _jobs(name_recordings(recordings), reading)
    layout = (split and str(split), cameras or None, *([bit_depth] if bit_depth else []))
    settings = stable_id(recipe.signature(), *layout)

    with claim_folder(output, overwrite=True, inputs=[*recordings, *recipe.files]):
        older = stable_id(migrating.recipe_signature(recipe), *layout)
        files = {outcome_file(output, each, name): name for each in (older, settings) for name in jobs}
        settled = {} if overwrite else _settled(output, files, jobs)
        inspector = recipe.build()
        delivery = Delivery(output, inspector, title, alerts, inspector.round(visited, is_whole=True))
        if overwrite:
            forget_progress(output)
        if settled:
            logger.info("Resuming: %d of %d recordings are already inspected.", len(settled), len(jobs))

        outcomes = {
            name: migrating.migrated(outcome, jobs[name].snapshot, inspector.search)
            if outcome.version == 1
            else outcome
            for name, outcome in settled.items()
        }
        delivery.send(alert for outcome in outcomes.values() for alert in outcome.alerts)
        waiting = {name: job for name, job in jobs.items() if name not in settled}
        for name, outcome in progress(_run(waiting, recipe, inspector, ray_address), "Inspecting", len(waiting)):
            outcomes[name] = outcome
            delivery.send(outcome.alerts, frames=sum(asset.frames_inspected for asset in outcome.evidence.assets))
            kept = replace(outcome, alerts=()) if delivery.all_spooled else outcome
            save_outcome(outcome_file(output, settings, name), kept)
        signature = stable_id(*(job.snapshot.signature for job in jobs.values()))
        return delivery.finish([outcomes[name].evidence for name in jobs], signature)


def _jobs(folders: Mapping[str, Path], reading: Mapping[str, Any]) -> dict[str, _Job]:
    within: dict[Path, list[Path]] = {folder: [] for folder in folders.values()}
    for folder in folders.values():
        for parent in within.keys() & folder.parents:
            within[parent].append(folder)
    return {name: _Job(name, folder, Snapshot.of(folder), reading, within[folder]) for name, folder in folders.items()}


def _settled(output: PathLike, files: Mapping[Path, str], jobs: Mapping[str, _Job]) -> dict[str, Outcome]:
    """The outcomes that an earlier run left and that still hold. Refuses an output that is another run's.

    Args:
        files: Where this run's outcomes could lie, each with its recording's name. A later one outranks an earlier.
    """
    present = outcome_files(output)
    earlier = {name: outcome for file, name in files.items() if file in present and (outcome := load_outcome(file))}
    if not (present and present <= files.keys()):
        refuse_existing(output)
    unchanged = {name for name, outcome in earlier.items() if jobs[name].is_unchanged_since(outcome)}
    if not is_same_archive(earlier, {name: job.snapshot for name, job in jobs.items()}, unchanged):
        raise InputError(
            f"{output} already exists, and is the report of other photos in folders of the same names. "
            "Choose another path, or replace it with --overwrite (overwrite=True in Python)."
        )
    return {name: earlier[name] for name in jobs if name in unchanged and jobs[name].is_settled_by(earlier[name])}


def _run(
    jobs: Mapping[str, _Job], recipe: InspectorRecipe, inspector: Inspector, ray_address: str | None
) -> Iterator[tuple[str, Outcome]]:
    if ray_address is None or not jobs:
        return ((name, job(inspector)) for name, job in jobs.items())
    from detection.inspection.cluster import map_on_ray

    return map_on_ray(ray_address, recipe.portable().build, jobs, on_loss=_Job.lost)
