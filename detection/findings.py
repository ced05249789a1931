"""What an inspection found. These values are also the stored form, `findings.json`."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from stereo.measuring.place import Place, Vector3, Vector4, documented
from stereo.support.errors import InputError, first_fault
from stereo.support.files import PathLike


def stable_id(*parts: object) -> str:
    """A short name that the same parts give on every run and machine."""
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()


def storable(text: object) -> str:
    """Replace the bytes of a file name that aren't text, which no JSON can hold."""
    return str(text).encode(errors="replace").decode()


Severity = Literal["minor", "major", "critical"]
Status = Literal["clean", "defective", "not inspected"]
Cause = Literal[
    "dark", "blurred", "covered", "glare", "dead camera", "drift", "unreadable", "unconfirmed", "not seen", "stopped"
]


@documented
@dataclass(frozen=True, kw_only=True, eq=False)
class Finding(Place):
    """One defect or piece of equipment."""

    id: str
    """The same whenever the same frames are inspected again."""
    label: str
    score: float
    severity: Severity | None
    """None for equipment."""
    asset: str
    frame: str
    """The key of the frame set that shows it best."""
    xyxy: Vector4
    """Its box in that frame set's rectified reference image."""
    frames_seen: int = 1
    position_in_asset_m: Vector3 | None = None
    """Known where a tag or a supplied pose ties the rig to the asset."""
    position_in_asset_interval_m: Vector3 | None = None

    def __str__(self) -> str:
        if self.distance_m is None or self.size_m is None:
            return f"{self.asset}, {self.label}, unmeasurable"
        width_mm, height_mm = self.size_m * 1000
        return f"{self.asset}, {self.label}, {self.distance_m:.2f} m away, {width_mm:.0f} x {height_mm:.0f} mm"


@documented
@dataclass(frozen=True, kw_only=True)
class Problem:
    """Why something was not inspected."""

    cause: Cause
    reason: str
    """The first case, in words."""
    first_frame: str | None = None
    last_frame: str | None = None
    frames: int = 0
    """How many frame sets it spoiled."""


@documented
@dataclass(frozen=True, kw_only=True)
class Asset:
    """One piece of plant, and the verdict on it."""

    name: str
    status: Status
    """Clean only if every frame set was usable and none showed a defect."""
    frames_inspected: int
    problems: tuple[Problem, ...] = ()
    """A defective asset can have them too: it may hold more defects than were found."""

    @staticmethod
    def judged(name: str, defective: bool, frames_inspected: int, problems: Sequence[Problem]) -> "Asset":
        status: Status = "defective" if defective else "not inspected" if problems else "clean"
        return Asset(name=name, status=status, frames_inspected=frames_inspected, problems=tuple(problems))

    def __str__(self) -> str:
        return " ".join([f"{self.name}: {self.status}.", *(problem.reason for problem in self.problems)])


@dataclass(frozen=True, kw_only=True, eq=False)
class Alert:
    """News for a control room: a confirmed defect, frames that can't be inspected, or the verdict on an asset."""

    id: str
    kind: Literal["finding", "not-inspected", "verdict"]
    asset: str
    text: str
    detail: Finding | Problem | Asset

    @staticmethod
    def of_finding(finding: Finding) -> "Alert":
        return Alert(id=finding.id, kind="finding", asset=finding.asset, text=str(finding), detail=finding)

    @staticmethod
    def of_problem(alert_id: str, asset: str, problem: Problem) -> "Alert":
        text = f"{asset}, not inspected: {problem.reason}"
        return Alert(id=alert_id, kind="not-inspected", asset=asset, text=text, detail=problem)


@documented
@dataclass(frozen=True, kw_only=True, eq=False)
class Inspection:
    """The result of one run."""

    version: Literal[1] = 1
    title: str = "Inspection report"
    written: datetime
    finished: bool = True
    """False while a live run goes on, and after a run that was cut short."""
    scale_checked: datetime | None = None
    """When the rig's scale was last checked against a known length."""
    frames_dropped: int = 0
    """Live frame sets that were passed over because a newer one had arrived."""
    assets: tuple[Asset, ...]
    findings: tuple[Finding, ...]
    equipment: tuple[Finding, ...] = ()

    @property
    def complete(self) -> bool:
        """Whether everything that should have been inspected was."""
        return self.finished and not any(asset.problems for asset in self.assets)

    def to_json(self) -> bytes:
        return _INSPECTION.dump_json(self, indent=2)

    @staticmethod
    def json_schema() -> dict[str, Any]:
        schema = _INSPECTION.json_schema(mode="serialization")
        return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}

    @staticmethod
    def load(path: PathLike) -> "Inspection":
        """Read a `findings.json`."""
        try:
            return _INSPECTION.validate_json(Path(path).read_bytes())
        except ValidationError as error:
            raise InputError(
                f"{path} is damaged, or not a version 1 findings file ({first_fault(error)}). "
                "Inspect again, or update Rigsight."
            ) from error


_INSPECTION = TypeAdapter(Inspection)
