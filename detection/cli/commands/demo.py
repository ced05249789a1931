"""`stereo-detect demo`."""

from pathlib import Path
from typing import Annotated

import typer

from stereo.cli.shell import EXIT_NOT_INSPECTED, JsonFlag, OverwriteFlag, show
from stereo.support.files import refuse_existing


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")] = Path("demo-output"),
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Calibrate a simulated rig, inspect simulated cabinets in two rounds, and compare the findings with the truth."""
    refuse_existing(output, overwrite=overwrite)
    from detection.demo.job import run_demo

    done = run_demo(output, overwrite=overwrite)
    baseline_m, true_baseline_m = done.calibration.rig.baseline_m(), done.true_rig.baseline_m()
    result = {
        "rms_px": done.calibration.rms_px,
        "baseline_m": baseline_m,
        "true_baseline_m": true_baseline_m,
        "findings": [
            {
                "asset": each.asset,
                "label": each.label,
                "change": each.finding.change,
                "real": bool(each.defect),
                "error_m": each.position_error_m,
            }
            for each in done.outcomes
            if each.finding
        ],
        "missed": [{"asset": each.asset, "label": each.label} for each in done.outcomes if not each.finding],
        "report": done.report,
        "site": done.site,
    }
    lines = [
        f"Calibrated to {done.calibration.rms_px:.2f} px. "
        f"Baseline {1000 * baseline_m:.2f} mm; the truth is {1000 * true_baseline_m:.2f} mm.",
        *map(str, done.outcomes),
        *map(str, (*done.inspection.not_seen, *done.inspection.gone)),
        *(str(asset) for asset in done.inspection.assets if asset.status != "defective"),
        f"Open the report: {done.report.resolve()}",
        f"Judge the findings: stereo-detect review {done.site}",
    ]
    show(result, "\n".join(lines), as_json=as_json)
    if not done.inspection.complete:
        raise typer.Exit(EXIT_NOT_INSPECTED)
