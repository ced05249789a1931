"""Findings and assets as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import fields
from datetime import datetime

import numpy as np

from detection.findings import Growth, Inspection
from stereo.measuring import Place

# Each field of a finding, and its columns. New ones go last, for scripts that count columns.
_COLUMNS = {
    **{
        name: [name]
        for name in ("id", "asset", "label", "severity", "frame", "method", "extent", "reason", "score", "frames_seen")
    },
    "distance_m": ["distance_m"],
    "distance_interval_m": ["distance_interval_m"],
    "position_in_rig_m": ["x_m", "y_m", "z_m"],
    "position_interval_m": ["x_interval_m", "y_interval_m", "z_interval_m"],
    "position_in_asset_m": ["asset_x_m", "asset_y_m", "asset_z_m"],
    "position_in_asset_interval_m": ["asset_x_interval_m", "asset_y_interval_m", "asset_z_interval_m"],
    "size_m": ["size_across_m", "size_down_m"],
    "size_interval_m": ["size_across_interval_m", "size_down_interval_m"],
    **{
        name: [name]
        for quantity, unit in [("relief", "m"), ("length", "m"), ("width", "m"), ("area", "m2"), ("volume", "m3")]
        for name in (f"{quantity}_{unit}", f"{quantity}_interval_{unit}")
    },
    **{name: [name] for name in ("recording", "captured", "other_labels")},
    "xyxy": ["x1_px", "y1_px", "x2_px", "y2_px"],
    **{name: [name] for name in ("cut_off", "change", "review")},
    "growth": ["grown_in", "grown_by_m", "grown_by_interval_m"],
}
_OF_A_SITE = {"change", "review", "growth"}
_MEASURES = {field.name for field in fields(Place)} | {"position_in_asset_m", "position_in_asset_interval_m"}
_DIGITS = 10
"""Enough for a millimetre in map coordinates."""


def findings_csv(inspection: Inspection) -> bytes:
    """One row a defect or piece of equipment. What is unknown is left empty."""
    absent = (set() if inspection.measured else _MEASURES) | (set() if inspection.site else _OF_A_SITE)
    columns = {name: own for name, own in _COLUMNS.items() if name not in absent}
    rows = []
    for finding in (*inspection.findings, *inspection.equipment):
        row: list[object] = ["equipment" if finding.severity is None else "defect"]
        for name, own in columns.items():
            value = vars(finding)[name]
            row += _parts(value) or [value] * len(own)
        rows.append(row)
    return _csv(["kind", *(column for own in columns.values() for column in own)], rows)


def _parts(value: object) -> list[object]:
    if isinstance(value, Growth):
        return [value.dimension, value.by_m, value.interval_m]
    return value.tolist() if isinstance(value, np.ndarray) else []


def assets_csv(inspection: Inspection) -> bytes:
    """One row an asset, since an empty table of findings doesn't say that anything is clean."""
    scope = ["looked_for", "other_defects_looked_for", "unseen_share", *["m_per_px"] * inspection.measured]
    scope += ["seen_share"] if inspection.site else []
    rows = [
        [asset.name, asset.status, asset.frames_inspected, " ".join(problem.reason for problem in asset.problems)]
        + [vars(asset)[name] for name in scope]
        for asset in inspection.assets
    ]
    return _csv(["asset", "status", "frames_inspected", "problems", *scope], rows)


def _csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    # Quoting all text keeps a name in one cell even where a spreadsheet splits at semicolons.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([header, *(map(_cell, row) for row in rows)])
    return text.getvalue().encode("utf-8-sig")  # Excel needs the mark to read UTF-8.


def _cell(value: object) -> object:
    match value:
        case float() | np.floating():
            return float(f"{value:.{_DIGITS}g}")
        case datetime():
            return value.isoformat()
        case tuple():
            return _cell("; ".join(value))
        case str() if value.lstrip().startswith(("=", "+", "-", "@")):
            return f"'{value}"  # Keeps a spreadsheet from running it as a formula.
    return value
