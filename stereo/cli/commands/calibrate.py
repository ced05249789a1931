"""`stereo calibrate`."""

import enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stereo.cli.shell import JsonFlag, OverwriteFlag, parsed, show
from stereo.cli.sources import SourceOptions, takes_source
from stereo.support.files import atomic_file
from stereo.support.units import parse_length_m

if TYPE_CHECKING:
    from stereo.calibration import Calibration, Verdict


class Lens(enum.StrEnum):
    AUTO = "auto"
    BROWN = "brown"
    RATIONAL = "rational"
    FISHEYE = "fisheye"


@takes_source
def calibrate(
    source: SourceOptions,
    board: Annotated[str, typer.Option(help="Such as chessboard:9x6:25mm or charuco:8x11:24mm:18mm:4x4_1000.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The rig file to write.")] = Path("rig.json"),
    report: Annotated[Path | None, typer.Option(help="The HTML report. By default, beside the rig file.")] = None,
    lens: Annotated[Lens, typer.Option(help="auto chooses for each camera, by held-out error.")] = Lens.AUTO,
    fix: Annotated[list[str] | None, typer.Option(help="Hold a lens coefficient, such as k3, at zero.")] = None,
    distance: Annotated[
        str | None, typer.Option(help="State the depth error at this distance, such as 1.2m. By default, the board's.")
    ] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Calibrate a rig from photos of a board, and say how far to trust it."""
    import stereo.calibration

    target = parsed(stereo.calibration.parse_board, board, "--board")
    distance_m = None if distance is None else parsed(parse_length_m, distance, "--distance")
    report = report or output.with_name(f"{output.stem}.report.html")
    if report.resolve() == output.resolve():
        raise typer.BadParameter("The report and the rig file need different paths.", param_hint="--report")

    # Both appear together at the end, so that a killed run leaves neither to block the next.
    with (
        source.open(target) as frames,
        atomic_file(output, overwrite=overwrite, inputs=frames.origin.files) as rig_draft,
        atomic_file(report, overwrite=overwrite, inputs=frames.origin.files) as report_draft,
    ):
        observations = stereo.calibration.find_corners(frames, target)
        calibration = stereo.calibration.calibrate(observations, lens.value, fixed=fix or ())
        verdict = calibration.verdict if distance_m is None else calibration.verdict_at(distance_m)
        calibration.save(rig_draft)
        calibration.write_report(report_draft, verdict=verdict)
    result = _result(calibration, verdict) | {"rig": output, "report": report}
    show(result, _summary(result), as_json=as_json)


def _result(calibration: "Calibration", verdict: "Verdict") -> dict[str, Any]:
    rig = calibration.rig
    return {
        "rms_px": calibration.rms_px,
        "outliers": calibration.outliers,
        "baseline_m": rig.baseline_m() if len(rig) > 1 else None,
        "cameras": [
            {
                "name": name,
                "serial": camera.serial,
                "image_size": camera.image_size,
                "lens": camera.lens,
                "views": calibration.view_counts[name],
                "coverage": verdict.coverage[name],
                "parameters": {label: interval._asdict() for label, interval in verdict.intervals[name].items()},
            }
            for name, camera in rig.items()
        ],
        "good": verdict.good,
        "held_out_px": verdict.held_out_px,
        "working_distance_m": verdict.working_distance_m,
        "depth_error_mm": verdict.depth_error_mm,
        "advice": verdict.advice,
        "notes": verdict.notes,
        "dropped": [image._asdict() for image in calibration.dropped],
        "left_out": [photo._asdict() for photo in calibration.left_out],
        "reordered": [{"camera": camera, "view": view} for camera, view in calibration.reordered],
    }


def _summary(result: dict[str, Any]) -> str:
    lines = [
        f"RMS {result['rms_px']:.3f} px, held out {result['held_out_px']:.3f} px, "
        f"{result['outliers']:.1%} of corners dropped"
    ]
    for camera in result["cameras"]:
        focal, baseline = camera["parameters"]["fx"], camera["parameters"].get("baseline_m")
        lines.append(
            f"  {camera['name']}: {camera['lens']} lens, {camera['views']} views, {camera['coverage']:.0%} covered, "
            f"focal length {focal['value']:.1f} +/- {focal['margin']:.2g} px"
            + (f", baseline {1000 * baseline['value']:.2f} +/- {1000 * baseline['margin']:.2g} mm" if baseline else "")
        )
    if result["depth_error_mm"] is not None:
        lines.append(f"Expected depth error: {result['depth_error_mm']:.2f} mm at {result['working_distance_m']:.2f} m")
    lines += result["notes"]
    if result["left_out"]:
        lines.append(f"Photos left out: {len(result['left_out'])}. The report gives each with its reason.")
    lines.append("Verdict: good." if result["good"] else "Verdict: usable, but not yet good.")
    lines += [f"  - {advice}" for advice in result["advice"]]
    return "\n".join([*lines, f"Wrote {result['rig']} and {result['report']}"])
