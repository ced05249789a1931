"""What an inspection found. These values are also the stored form, `findings.json`."""

import codecs
import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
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
Status = Literal["defective", "not inspected", "nothing found", "clean"]
"""From the worst to the best."""
Change = Literal["new", "grown", "unchanged", "gone", "not seen"]
Review = Literal["confirmed", "dismissed", "accepted"]
Dimension = Literal["length", "width", "relief"]
Cause = Literal[
    # Of one frame set.
    "dark",
    "blurred",
    "covered",
    "glare",
    "hazy",
    "noisy",
    "dead camera",
    "drift",
    "swapped cameras",
    "rig mismatch",
    "unreadable",
    "refused",
    "partly seen",
    "not recognised",
    "no baseline",
    # Of a whole asset.
    "unconfirmed",
    "not read",
    "missing",
    "tag at rim",
    "not seen",
    "stopped",
]


def with_interval(value: float, interval: float | None) -> str:
    """Print as many decimals as show the interval's first digit, or two digits if that is a 1."""
    if not interval:
        return f"{value:.4g}"
    decimals = min(max(-math.floor(math.log10(interval / 2)), 0), 4)
    return f"{value:.{decimals}f} ± {interval:.{decimals}f}"


def _in_mm(value_m: float, interval_m: float | None) -> str:
    return with_interval(1000 * value_m, interval_m and 1000 * interval_m)


@documented
@dataclass(frozen=True, kw_only=True)
class Growth:
    """By how much a defect has grown since the visit at which it was new, or last grew."""

    dimension: Dimension
    """The first of these that grew by more than its interval."""
    since: datetime
    before_m: float
    after_m: float
    by_m: float
    interval_m: float

    def __str__(self) -> str:
        more = {"length": "longer", "width": "wider", "relief": "more relief"}[self.dimension]
        sizes = f"from {1000 * self.before_m:.0f} to {1000 * self.after_m:.0f} mm"
        return f"{_in_mm(self.by_m, self.interval_m)} mm {more}, {sizes}"


@documented
@dataclass(frozen=True, kw_only=True)
class SizeAtVisit:
    """A defect's length at one visit: along its outline, or else its longer side."""

    visited: datetime
    length_m: float | None
    length_interval_m: float | None


@documented
@dataclass(frozen=True, kw_only=True, eq=False)
class Finding(Place):
    """One defect or piece of equipment."""

    id: str
    """The same whenever the same frames are inspected again. With a site, a defect keeps it from visit to visit."""
    label: str
    score: float
    severity: Severity | None
    """None for equipment."""
    asset: str
    recording: str | None = None
    """The name of the recording that shows it, if it came from one."""
    frame: str
    """The key of the frame set that shows it best."""
    captured: datetime | None = None
    """When that frame set was taken, if its source says."""
    xyxy: Vector4
    """Its box in that frame set's reference image, which is rectified if there is a rig."""
    outline_px: tuple[tuple[float, float], ...] | None = None
    """The corners of its outline in that image, if a detector gave one."""
    other_labels: tuple[str, ...] = ()
    """What else the same spot was taken for."""
    frames_seen: int = 1
    position_in_asset_m: Vector3 | None = None
    """Known where a baseline, a tag or a supplied pose ties the rig to the asset, or a moving rig was followed."""
    position_in_asset_interval_m: Vector3 | None = None
    cut_off: bool = False
    """Whether the edge of the view cuts it, so that it may be larger than it measures."""
    change: Change | None = None
    """Since the earlier visits. Null without a site."""
    growth: Growth | None = None
    review: Review | None = None
    """What a reviewer has said of it, if that still holds."""
    history: tuple[SizeAtVisit, ...] = ()
    """Each visit that has shown it, oldest first."""

    @property
    def is_news(self) -> bool:
        return self.change in ("new", "grown")

    def __str__(self) -> str:
        change = f"grown ({self.growth})" if self.growth else self.change
        return ", ".join(filter(None, [self.asset, self.label, change, self.review, self.measures]))

    @property
    def measures(self) -> str:
        """In words."""
        if self.distance_m is None or self.size_m is None or self.size_interval_m is None:
            x, y = self.xyxy.reshape(2, 2).mean(axis=0)
            return f"at pixel ({x:.0f}, {y:.0f}) of frame {self.frame}, not measured"
        parts = [f"{with_interval(self.distance_m, self.distance_interval_m)} m away"]
        if self.length_m is not None and self.width_m is not None:
            parts.append(f"{_in_mm(self.length_m, self.length_interval_m)} mm long")
            parts.append(f"{_in_mm(self.width_m, self.width_interval_m)} mm wide")
        else:
            parts.append("{} by {} mm".format(*map(_in_mm, self.size_m, self.size_interval_m)))
        if self.relief_m is not None:
            sense = "deep" if self.relief_m < 0 else "high"
            parts.append(f"{_in_mm(abs(self.relief_m), self.relief_interval_m)} mm {sense}")
        return ", ".join(parts)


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
    files: tuple[str, ...] = ()
    """The files of those, or the files that were not read."""


@documented
@dataclass(frozen=True, kw_only=True)
class Asset:
    """One piece of plant, and the verdict on it."""

    name: str
    status: Status
    """If all was seen and no defect found: "clean" if other defects were looked for too, else "nothing found"."""
    frames_inspected: int
    problems: tuple[Problem, ...] = ()
    """A defective asset can have them too: it may hold more defects than were found."""
    looked_for: tuple[str, ...] | None = None
    """The classes of defect that were looked for. Null if no detector says."""
    other_defects_looked_for: bool = False
    """Whether a detector that can notice an unknown kind of defect took part."""
    m_per_px: float | None = None
    """What one pixel spans on the asset, in its coarsest view. Null without a rig."""
    unseen_share: float | None = None
    """In its worst view, the share of the image where a defect could not have been seen."""
    seen_share: float | None = None
    """The share of its baseline that was seen well enough. Null without one."""

    def __str__(self) -> str:
        sentences = [f"{self.name}: {self.status}.", *(problem.reason for problem in self.problems)]
        if self.status == "nothing found":
            classes = ", ".join(self.looked_for) if self.looked_for else "the detector's own classes"
            scale = "" if self.m_per_px is None else f", at {1000 * self.m_per_px:.2g} mm a pixel"
            sentences.append(f"Looked only for {classes}{scale}.")
        if not self.problems and self.seen_share is not None:
            sentences.append(f"It showed {self.seen_share:.0%} of its baseline.")
        elif not self.problems and round(self.unseen_share or 0, 2):
            sentences.append(f"A defect could not have been seen in {self.unseen_share:.0%} of a view.")
        return " ".join(sentences)

    def from_version_1(self) -> "Asset":
        """Version 1 said "clean" on the word of a model of named classes."""
        return replace(self, status="nothing found") if self.status == "clean" else self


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
    def of_verdict(alert_id: str, asset: Asset) -> "Alert":
        return Alert(id=alert_id, kind="verdict", asset=asset.name, text=str(asset), detail=asset)

    @staticmethod
    def of_problem(alert_id: str, asset: str, problem: Problem) -> "Alert":
        text = f"{asset}, not inspected: {problem.reason}"
        return Alert(id=alert_id, kind="not-inspected", asset=asset, text=text, detail=problem)


@documented
@dataclass(frozen=True, kw_only=True, eq=False)
class Inspection:
    """The result of one run."""

    version: Literal[1, 2] = 2
    """A file of version 1 becomes version 2 when it is loaded."""
    title: str = "Inspection report"
    written: datetime
    finished: bool = True
    """False while a live run goes on, and after a run that was cut short."""
    measured: bool = True
    """False if one camera took the frames, so that nothing has a place or a size."""
    scale_checked: datetime | None = None
    """When the rig's scale was last checked against a known length."""
    frames_dropped: int = 0
    """Live frame sets that were passed over because a newer one had arrived."""
    site: str | None = None
    """The name of the site that it was compared with."""
    assets: tuple[Asset, ...]
    findings: tuple[Finding, ...]
    equipment: tuple[Finding, ...] = ()
    gone: tuple[Finding, ...] = ()
    """A site's defects whose spots no longer show them, as they were last seen."""
    not_seen: tuple[Finding, ...] = ()
    """Those of the inspected assets that this run could not have found."""
    dismissed: tuple[Finding, ...] = ()
    """What was found, but a reviewer has dismissed or accepted, and has not changed since."""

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
            stored = _INSPECTION.validate_json(Path(path).read_bytes().removeprefix(codecs.BOM_UTF8))
        except ValidationError as error:
            raise InputError(
                f"{path} is damaged, or not a findings file of version 1 or 2 ({first_fault(error)}). "
                "Inspect again, or update Rigsight."
            ) from error
        if stored.version == 1:
            return replace(stored, version=2, assets=tuple(asset.from_version_1() for asset in stored.assets))
        return stored


_INSPECTION = TypeAdapter(Inspection)


def as_json_values(findings: Sequence[Finding]) -> Any:
    """As `findings.json` holds them."""
    return TypeAdapter(list[Finding]).dump_python(list(findings), mode="json")
