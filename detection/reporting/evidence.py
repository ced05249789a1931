"""Findings together with their pictures: all that a report is made from."""

from dataclasses import dataclass, field

from detection.findings import Asset, Finding
from detection.reporting.pictures import Crop, Overview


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
