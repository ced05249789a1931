"""Findings together with their pictures: all that a report is made from."""

from dataclasses import dataclass, field
from datetime import datetime

from detection.findings import Asset, Finding
from detection.reporting.pictures import Crop, Overview


@dataclass(frozen=True, kw_only=True, eq=False)
class Exhibit:
    """What a site may keep of the frame set that shows a defect best.

    Attributes:
        view: The view with its depth, as the site stores one.
        photo: The whole image, as a JPEG file.
        before: The close-up's window in the baseline.
        differs: Whether the spot differs from the baseline.
        marked: All that was marked on the image.
    """

    view: bytes
    photo: bytes
    before: bytes
    differs: bool
    marked: tuple[Finding, ...]


@dataclass(frozen=True, kw_only=True, eq=False)
class Visit:
    """One source's look at an asset that has a baseline.

    Attributes:
        id: The same for the same photos, wherever they lie.
        origin: Names the frame of the baseline that it was lined up with.
        seen: By baseline view, a PNG file of the parts that it showed well enough.
        exhibits: By finding's id.
    """

    id: str
    asset: str
    origin: str
    captured: datetime | None
    seen: dict[str, bytes]
    exhibits: dict[str, Exhibit]


@dataclass(frozen=True, kw_only=True, eq=False)
class Evidence:
    assets: tuple[Asset, ...]
    findings: tuple[Finding, ...] = ()
    """Defects and equipment alike."""
    crops: dict[str, Crop] = field(default_factory=dict)
    """By finding's id."""
    views: tuple[Overview, ...] = ()
    """Every finding is marked on one of its asset's."""
    frames_dropped: int = 0
    visits: tuple[Visit, ...] = ()
    """For a site to record."""
    apart: tuple[Finding, ...] = ()
    """A site's defects that are gone, not seen or dismissed."""
