"""An archive's progress: the outcome of each recording, kept so that a later run need not repeat it."""

import heapq
import logging
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config

from detection.findings import Alert, stable_id
from detection.inspection.folders import PROGRESS_FOLDER, Snapshot
from detection.reporting.evidence import Evidence
from stereo.support.files import PathLike, write_file

logger = logging.getLogger(__name__)

# Enough of a recording's files to tell later whether it was added to or replaced.
_SAMPLED_FILES = 32


@with_config(ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))
@dataclass(frozen=True, kw_only=True, eq=False)
class Outcome:
    """What one recording showed. `signature`, `folder` and a `sample` of the files are from its `Snapshot`."""

    version: Literal[1, 2] = 2
    signature: str
    folder: str | None = None
    sample: tuple[str, ...] = ()
    evidence: Evidence
    alerts: tuple[Alert, ...]
    """Those that no spool has taken yet."""

    @staticmethod
    def of(snapshot: Snapshot, evidence: Evidence, alerts: Iterable[Alert]) -> "Outcome":
        sample = tuple(heapq.nsmallest(_SAMPLED_FILES, snapshot.files))
        return Outcome(
            signature=snapshot.signature, folder=snapshot.folder, sample=sample, evidence=evidence, alerts=tuple(alerts)
        )

    @property
    def may_pass_next_time(self) -> bool:
        """A share that was down, or a machine short of memory, may serve when tried again."""
        problems = (problem for asset in self.evidence.assets for problem in asset.problems)
        return any(problem.cause in ("unreadable", "not read", "stopped") for problem in problems)


_OUTCOME = TypeAdapter(Outcome)


def outcome_file(output: PathLike, settings: str, name: str) -> Path:
    return Path(output, PROGRESS_FOLDER, f"{settings}-{stable_id(name)}.json")


def outcome_files(output: PathLike) -> set[Path]:
    return set(Path(output, PROGRESS_FOLDER).glob(f"{'[0-9a-f]' * 16}-{'[0-9a-f]' * 16}.json"))


def forget_progress(output: PathLike) -> None:
    for file in outcome_files(output):
        file.unlink()


def load_outcome(file: Path) -> Outcome | None:
    try:
        return _OUTCOME.validate_json(file.read_bytes())
    except ValidationError:
        return None


def save_outcome(file: Path, outcome: Outcome) -> bool:
    try:
        write_file(file, _OUTCOME.dump_json(outcome), overwrite=True)
    except OSError as error:
        logger.warning("Can't save progress in %s: %s. The inspection goes on.", file.parent, error.strerror)
        return False
    return True


def is_same_archive(earlier: Mapping[str, Outcome], now: Mapping[str, Snapshot], unchanged: Collection[str]) -> bool:
    """Tell an archive that was moved, added to or partly retaken from another whose folders have the same names.

    Each changed recording must lie where it lay. And something must be left of the earlier files, since the next
    round may arrive at the same path, as on a memory card. All the arguments go by the recordings' names.
    """
    changed = {name: outcome for name, outcome in earlier.items() if name not in unchanged}
    if any(outcome.folder not in (None, now[name].folder) for name, outcome in changed.items()):
        return False
    added_to = any(not now[name].files.isdisjoint(outcome.sample) for name, outcome in changed.items())
    worth_keeping = {name for name, outcome in earlier.items() if _shows_anything(outcome.evidence)}
    return added_to or not worth_keeping or not worth_keeping.isdisjoint(unchanged)


def _shows_anything(evidence: Evidence) -> bool:
    return bool(evidence.findings) or any(asset.frames_inspected for asset in evidence.assets)
