"""The output folder of an inspection."""

import json
import re
from collections.abc import Container, Mapping
from pathlib import Path

import numpy as np

from detection.findings import Finding, Inspection
from detection.reporting.evidence import Evidence
from detection.reporting.page import PICTURES_FOLDER, render_page
from detection.reporting.pictures import DepthGrid, Overview, outline_in_rig
from detection.reporting.tables import assets_csv, findings_csv
from stereo.depth import PointCloud
from stereo.support.errors import RigsightError
from stereo.support.files import PathLike, atomic_folder

DEFECT_COLOUR, EQUIPMENT_COLOUR = (255, 0, 255), (0, 128, 255)
_POINTS_PER_EDGE = 80


class UnsavedError(RigsightError):
    """The output could not be written. `inspection` still holds every finding."""

    def __init__(self, message: str, inspection: Inspection) -> None:
        super().__init__(message)
        self.inspection = inspection


def write_output(inspection: Inspection, evidence: Evidence, output: PathLike) -> None:
    """Write every file of the report, or none. The caller has settled that `output` may be replaced."""
    by_id = {finding.id: finding for finding in evidence.findings}
    clouds = {
        f"view-{number:03d}-{re.sub(r'[^0-9A-Za-z]+', '-', view.asset)[:40].strip('-') or 'asset'}.ply": view
        for number, view in enumerate((view for view in evidence.views if view.grid is not None), 1)
    }
    page = render_page(inspection, evidence)
    try:
        with atomic_folder(output, overwrite=True) as draft:
            (draft / "findings.json").write_bytes(inspection.to_json())
            (draft / "findings.schema.json").write_text(json.dumps(Inspection.json_schema(), indent=2), "utf-8")
            (draft / "findings.csv").write_bytes(findings_csv(inspection))
            (draft / "assets.csv").write_bytes(assets_csv(inspection))
            (draft / "report.html").write_text(page.html, "utf-8")
            for name, jpeg in page.pictures.items():
                if not Path(output, PICTURES_FOLDER, name).exists():  # A live run writes its report again and again.
                    (draft / PICTURES_FOLDER).mkdir(exist_ok=True)
                    (draft / PICTURES_FOLDER / name).write_bytes(jpeg)
            for name, view in clouds.items():
                assert view.grid is not None
                _marked_cloud(view, view.grid, by_id).save(draft / "clouds" / name)
        _remove_stale(Path(output, "clouds"), "view-[0-9][0-9][0-9]*-*.ply", clouds)
        _remove_stale(Path(output, PICTURES_FOLDER), f"{'[0-9a-f]' * 24}.jpg", page.pictures)
    except OSError as error:
        message = (
            f"Can't write the report to {output}: {error.strerror or error}. Free some space, or choose another folder."
        )
        raise UnsavedError(message, inspection) from error


def _remove_stale(folder: Path, our_names: str, current: Container[str]) -> None:
    for earlier in folder.glob(our_names):
        if earlier.name not in current:
            earlier.unlink()


def _marked_cloud(view: Overview, grid: DepthGrid, findings: Mapping[str, Finding]) -> PointCloud:
    """A view's points, with a coloured rectangle around each finding."""
    parts = [grid.points_in_rig(view.photo)]
    for finding in (findings[key] for key in view.finding_ids if key in findings):
        if (corners := outline_in_rig(finding)) is not None:
            edges = np.linspace(corners, np.roll(corners, -1, axis=0), _POINTS_PER_EDGE, endpoint=False).reshape(-1, 3)
            colour = np.array(EQUIPMENT_COLOUR if finding.severity is None else DEFECT_COLOUR, np.uint8)
            parts.append((edges, np.tile(colour, (len(edges), 1))))
    points, colours = (np.concatenate(column) for column in zip(*parts, strict=True))
    return PointCloud(points, colours)
