"""The seam between an inspection and a site, the detector that remembers."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from detection.detections import Detections
from detection.findings import Alert, Cause
from detection.inspection.checking import Usable
from detection.inspection.rules import Rules
from detection.inspection.tags import AssetPose
from detection.reporting.evidence import Evidence
from detection.views import ViewDetector
from stereo.capture import FrameSet
from stereo.formats.images import Image
from stereo.geometry import Pose


@dataclass(frozen=True, eq=False, kw_only=True)
class Claim:
    """What a view is said to show.

    Attributes:
        is_stated: Whether a tag or the user says so. A folder's name counts only if the site has such an asset.
        anchor: What gave the pose.
    """

    asset: str
    is_stated: bool = False
    asset_from_rig: Pose | None = None
    anchor: Literal["poses", "tag"] | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Compared:
    """A view, lined up with its asset's baseline.

    Attributes:
        origin: Names the baseline's frame.
        seen: By baseline view, a small mask of the parts that this one showed well enough.
        before: Gives the baseline as it would look from here.
        stored: Gives the view in the form that the site keeps.
    """

    asset: str
    origin: str
    pose: AssetPose
    changes: Detections
    seen: Mapping[str, NDArray[np.bool_]]
    before: Callable[[], Image]
    stored: Callable[[], bytes]


class Unknown(NamedTuple):
    """Why a view was compared with no baseline."""

    cause: Cause
    reason: str


@dataclass(frozen=True, kw_only=True)
class Round:
    """How a run was made.

    Attributes:
        labels: What the other detectors can report. None if one doesn't say.
        classes: Those of the labels that a model was trained on.
        visited: When, in place of the photos' own times.
        is_whole: Whether it should have shown every asset of the site.
    """

    rules: Rules
    labels: tuple[str, ...] | None = ()
    classes: tuple[str, ...] = ()
    visited: datetime | None = None
    is_whole: bool = True


@runtime_checkable
class Memory(ViewDetector, Protocol):
    """A detector that names the asset in a view, places the rig, and keeps what is found from run to run."""

    folder: Path

    @property
    def signature(self) -> str:
        """Changes whenever it would judge a view differently."""

    def compare(self, usable: Usable, claims: Sequence[Claim]) -> list[Compared | Unknown]: ...

    def record(self, evidence: Evidence, round_: Round) -> tuple[Evidence, list[Alert]]:
        """Give the evidence with its changes, and the defects' alerts. Recording it again adds nothing."""


def fingerprint(frames: FrameSet) -> str:
    """A visit is known by its first photo, which a copy, a new name or a new calibration leaves as it is."""
    return hashlib.blake2b(np.ascontiguousarray(frames[min(frames)]).data, digest_size=12).hexdigest()
