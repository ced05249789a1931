"""Findings and assets as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence

import numpy as np

from detection.findings import Inspection

_TEXT = ("id", "asset", "label", "severity", "frame", "method", "extent", "reason")
_NUMBERS = {
    "score": ["score"],
    "frames_seen": ["frames_seen"],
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
        for quantity, unit in [("relief", "m"), ("length", "m"), ("width", "m"), ("area", "m2")]
        for name in (f"{quantity}_{unit}", f"{quantity}_interval_{unit}")
    },
}


def findings_csv(inspection: Inspection) -> bytes:
    """One row a defect or piece of equipment. What is unknown is left empty."""
    rows = []
    for finding in (*inspection.findings, *inspection.equipment):
        row: list[object] = ["equipment" if finding.severity is None else "defect"]
        row += [getattr(finding, name) for name in _TEXT]
        for name, columns in _NUMBERS.items():
            value = getattr(finding, name)
            row += (
                [None] * len(columns) if value is None else np.round(np.ravel(value), 9 if "m2" in name else 5).tolist()
            )
        rows.append(row)
    return _csv(["kind", *_TEXT, *(column for columns in _NUMBERS.values() for column in columns)], rows)


def assets_csv(inspection: Inspection) -> bytes:
    """One row an asset, since an empty table of findings doesn't say that anything is clean."""
    rows = [
        [asset.name, asset.status, asset.frames_inspected, " ".join(problem.reason for problem in asset.problems)]
        for asset in inspection.assets
    ]
    return _csv(["asset", "status", "frames_inspected", "problems"], rows)


def _csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    # Quoting all text keeps a name in one cell even where a spreadsheet splits at semicolons.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([header, *(map(_inert, row) for row in rows)])
    return text.getvalue().encode("utf-8-sig")  # Excel needs the mark to read UTF-8.


def _inert(cell: object) -> object:
    """Keep a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
