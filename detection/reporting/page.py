"""The report as one HTML file that needs no network."""

import base64
from collections import Counter, defaultdict
from typing import Any, get_args

import jinja2

from detection.findings import Finding, Inspection, Severity
from detection.reporting.evidence import Evidence
from detection.reporting.pictures import Overview, outline_in_rig

MAX_VIEWS, MAX_CLOUDS, MAX_CROPS = 300, 40, 2000
"""A page with more would be too large to mail or to open on a phone. Every finding and asset is still listed."""

_RANKS = {None: 0} | {severity: rank for rank, severity in enumerate(get_args(Severity), 1)}
_STATUS_ORDER = ("defective", "not inspected", "nothing found", "clean")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _millimetres(metres: float, sign: str = "") -> str:
    return format(1000 * metres, f"{sign}.{1 if abs(metres) < 0.00995 else 0}f").replace("-", "\N{MINUS SIGN}")


_pages = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__ or ""), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_pages.filters |= {
    "base64": _base64,
    "mm": _millimetres,
    "metres": lambda value: f"{value:.3f}".replace("-", "\N{MINUS SIGN}"),
    "words": lambda label: label.replace("_", " "),
    "counted": lambda count, noun: f"{count:,} {noun}{'' if count == 1 else 's'}",
}


def render_page(inspection: Inspection, evidence: Evidence) -> str:
    defects = sorted(inspection.findings, key=lambda finding: -_RANKS[finding.severity])
    numbered = {finding.id: (number, finding) for number, finding in enumerate([*defects, *inspection.equipment], 1)}
    assets = sorted(inspection.assets, key=lambda asset: _STATUS_ORDER.index(asset.status))
    order = {asset.name: index for index, asset in enumerate(assets)}
    views = defaultdict(list)
    for index, view in enumerate(sorted(evidence.views, key=lambda view: order[view.asset])[:MAX_VIEWS]):
        shown = [numbered[key] for key in view.finding_ids]
        views[view.asset].append((view, shown, _cloud(view, shown) if index < MAX_CLOUDS else None))
    labels: dict[str, Counter[str]] = defaultdict(Counter)
    for finding in defects:
        labels[finding.asset][finding.label] += 1
    return _pages.get_template("report.html").render(
        inspection=inspection,
        defects=defects,
        assets=assets,
        statuses=Counter(asset.status for asset in assets),
        severities=Counter(finding.severity for finding in defects),
        labels=labels,
        views=views,
        crops={key: evidence.crops[key] for key in list(numbered)[:MAX_CROPS] if key in evidence.crops},
        ranks=_RANKS,
    )


def _cloud(view: Overview, shown: list[tuple[int, Finding]]) -> dict[str, Any] | None:
    """What the script needs for a 3D view, in the camera's frame."""
    if view.grid is None:
        return None
    camera_from_rig = view.grid.camera.camera_from_rig
    marks = [
        {
            "number": number,
            "kind": finding.severity or "equipment",
            "corners": camera_from_rig.apply(corners).round(4).tolist(),
        }
        for number, finding in shown
        if (corners := outline_in_rig(finding)) is not None
    ]
    grid = view.grid
    return {
        "size": grid.size,
        "pinhole": grid.pinhole,
        "unit": grid.unit_m,
        "steps": _base64(grid.steps),
        "backdrop": grid.backdrop(),
        "marks": marks,
    }
