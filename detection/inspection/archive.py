"""Many recordings in one report: resumable, on this machine or on a Ray cluster."""

import hashlib
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config

from detection.findings import Alert, Inspection, Problem, stable_id, storable
from detection.inference.detector import Detector, find_model_file
from detection.inspection.delivery import Delivery
from detection.inspection.folders import PROGRESS_FOLDER, files_signature, name_recordings
from detection.inspection.inspector import Inspector
from detection.inspection.rules import Rules
from detection.inspection.run import DEFAULT_TITLE, stored_poses, survey_source
from detection.inspection.survey import Survey
from detection.reporting.evidence import Evidence
from stereo.capture import Recording
from stereo.depth import DepthEstimator
from stereo.geometry import Rig
from stereo.support.errors import InputError
from stereo.support.files import PathLike, refuse_existing, write_file
from stereo.support.progress import progress

if TYPE_CHECKING:
    from detection.alerts import Alerts

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class InspectorRecipe:
    """What builds an `Inspector`, here or on another machine that sees the same paths.

    Attributes:
        model: What `Detector.load` takes, or a function that returns a detector.
    """

    rig: PathLike
    model: PathLike | Callable[[], Any]
    rules: Rules = field(default_factory=Rules)
    range_m: tuple[float | None, float | None] | None = None

    def build(self) -> Inspector:
        estimator = DepthEstimator(Rig.load(self.rig), self.range_m)
        return Inspector(estimator, self.model() if callable(self.model) else Detector.load(self.model), self.rules)

    def signature(self) -> str:
        """Changes with the rig, the rules, the range, and the model's file or its function's name."""
        if callable(self.model):
            model = getattr(self.model, "__qualname__", type(self.model).__qualname__)
        else:
            file = find_model_file(self.model)
            files = [part for part in (file, file.with_suffix(".bin")) if part.is_file()]
            model = hashlib.blake2b(b"".join(part.read_bytes() for part in files)).hexdigest()
        return stable_id(Path(self.rig).read_bytes(), model, self.rules.model_dump(), self.range_m)


@with_config(ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))
@dataclass(frozen=True, kw_only=True, eq=False)
class _Part:
    """The outcome of one recording, kept so that a later run need not repeat it."""

    version: Literal[1] = 1
    signature: str
    evidence: Evidence
    alerts: tuple[Alert, ...]
    """Those that no spool has taken yet."""


_PART = TypeAdapter(_Part)


@dataclass(frozen=True)
class _Job:
    asset: str
    folder: Path
    signature: str
    split: str | None
    cameras: Mapping[str, str] | None

    def __call__(self, inspector: Inspector) -> _Part:
        survey, alerts = Survey(inspector, self.asset, self.signature), []
        try:
            recording = Recording(self.folder, split=self.split, cameras=self.cameras)
            survey.poses = stored_poses(recording)
            for news in survey_source(inspector, recording, survey):
                alerts += news
            alerts += survey.close()
        except (InputError, OSError) as error:
            alerts += survey.add_problem(Problem(cause="unreadable", reason=storable(error)))
        except Exception as error:
            alerts += survey.add_problem(
                Problem(cause="stopped", reason=f"Inspecting it failed: {storable(repr(error))}")
            )
        return _Part(signature=self.signature, evidence=survey.evidence(), alerts=tuple(alerts))

    def lost(self, reason: str) -> _Part:
        """The outcome when the job could not run."""
        problem = Problem(cause="stopped", reason=reason)
        alert = Alert.of_problem(stable_id(self.signature, self.asset, "stopped"), self.asset, problem)
        return _Part(signature=self.signature, evidence=Evidence.of_failure(self.asset, problem), alerts=(alert,))


def inspect_archive(
    recipe: InspectorRecipe,
    recordings: Sequence[PathLike],
    output: PathLike,
    *,
    split: str | None = None,
    cameras: Mapping[str, str] | None = None,
    ray_address: str | None = None,
    alerts: "Alerts | None" = None,
    title: str = DEFAULT_TITLE,
    overwrite: bool = False,
) -> Inspection:
    """Inspect each recording as an asset named after its folder, and write one report.

    Running it again with the same settings resumes: only recordings that are new, changed, unfinished or bad are
    inspected. A bad recording is listed as not inspected. A `poses.json` in a recording gives the rig's poses.

    Args:
        split, cameras: As for `stereo.Recording`.
        ray_address: A running Ray cluster, whose machines must see the same paths.
        overwrite: Start afresh.
    """
    if not recordings:
        raise InputError("There is nothing to inspect. Give at least one recording.")
    settings, kept = stable_id(recipe.signature(), split and str(split), cameras or None), Path(output, PROGRESS_FOLDER)
    jobs = {
        kept / f"{settings}-{stable_id(name)}.json": _Job(name, folder, files_signature(folder), split, cameras)
        for name, folder in name_recordings(recordings).items()
    }
    earlier = set(kept.glob(f"{'[0-9a-f]' * 16}-*.json"))
    if not (earlier and earlier <= jobs.keys()):
        refuse_existing(output, overwrite=overwrite)
    inspector = recipe.build()
    delivery = Delivery(output, inspector.estimator.rig, recipe.rules, title, alerts)
    for file in earlier if overwrite else ():
        file.unlink()

    parts = {file: part for file, job in jobs.items() if (part := _finished(file, job))}
    if parts:
        logger.info("Resuming: %d of %d recordings are already inspected.", len(parts), len(jobs))
    for part in parts.values():
        delivery.send(part.alerts)
    waiting = {file: job for file, job in jobs.items() if file not in parts}
    outcomes: Iterator[tuple[Path, _Part]] = ((file, job(inspector)) for file, job in waiting.items())
    if ray_address is not None and waiting:
        from detection.inspection.cluster import map_on_ray

        outcomes = map_on_ray(ray_address, _portable(recipe).build, waiting, on_loss=_Job.lost)
    for file, part in progress(outcomes, "Inspecting recordings", len(waiting)):
        parts[file] = part
        delivery.send(part.alerts, frames=sum(asset.frames_inspected for asset in part.evidence.assets))
        try:
            write_file(
                file, _PART.dump_json(replace(part, alerts=()) if delivery.all_spooled else part), overwrite=True
            )
        except OSError as error:
            logger.warning("Can't save progress in %s: %s. The inspection goes on.", kept, error.strerror)
    return delivery.finish(
        [parts[file].evidence for file in jobs], stable_id(*(job.signature for job in jobs.values()))
    )


def _portable(recipe: InspectorRecipe) -> InspectorRecipe:
    model = recipe.model if callable(recipe.model) else Path(recipe.model).resolve()
    return replace(recipe, rig=Path(recipe.rig).resolve(), model=model)


def _finished(file: Path, job: _Job) -> _Part | None:
    try:
        part = _PART.validate_json(file.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
    # A share that was down, or a machine short of memory, may serve this time.
    failed = any(one.cause in ("unreadable", "stopped") for asset in part.evidence.assets for one in asset.problems)
    return part if part.signature == job.signature and not failed else None
