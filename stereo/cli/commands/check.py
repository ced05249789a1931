"""`stereo check`"""

import itertools
import math
from pathlib import Path
from typing import Annotated, Any

import typer

from stereo.cli.ends import ENDS_OPTION, parse_ends
from stereo.cli.shell import JsonFlag, OverwriteFlag, RigOption, parsed, show
from stereo.cli.sources import SourceOptions, takes_source
from stereo.support.files import refuse_existing, refuse_inputs
from stereo.support.units import parse_length_m

_FRAME_SETS = 8


@takes_source
def check(
    source: SourceOptions,
    rig: RigOption,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the rig here, corrected and with its scale check.")
    ] = None,
    tag: Annotated[
        str | None, typer.Option(help="The side of an ArUco tag's black square in view, such as 80mm.")
    ] = None,
    dictionary: Annotated[str, typer.Option(help="The tag's dictionary.")] = "4x4_50",
    length: Annotated[str | None, typer.Option(help="A known length in view, such as 250mm. Give its --ends.")] = None,
    ends: Annotated[list[str] | None, ENDS_OPTION] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Tell from up to eight frame sets of any detailed scene whether a rig has drifted since calibration."""
    if bool(length) != bool(ends) or (tag and length):
        raise typer.BadParameter("Give either --tag, or --length with its --ends.")
    known_m = parsed(parse_length_m, tag or length or "", "--tag" if tag else "--length") if tag or length else None
    pixels = parse_ends(ends or [])
    if output:
        refuse_inputs(output, [rig, source.folder])
        refuse_existing(output, overwrite=overwrite)

    from stereo import depth
    from stereo.geometry import Rig

    calibrated = Rig.load(rig)
    with source.open() as opened:
        frame_sets = list(itertools.islice(opened, _FRAME_SETS))
    drift = depth.check_drift(list(map(depth.Rectifier(calibrated), frame_sets)))
    current = drift.corrected_rig or calibrated
    scale = None
    if known_m is not None:
        scale = (
            depth.check_tag(current, frame_sets, known_m, dictionary)
            if tag
            else depth.check_length(current, pixels, known_m)
        )
    if output:
        (scale.checked_rig if scale else current).save(output, overwrite=overwrite)

    unchecked = f"no two cameras see a {dictionary} tag" if tag else "show the rig a --tag or a known --length"
    lines = [
        f"Pitch and roll: {drift.status}. {drift.reason}",
        f"Yaw and baseline: {'ok' if scale.ok else 'off'}. {scale.reason}"
        if scale
        else f"Yaw and baseline: unchecked; {unchecked}.",
    ]
    if output or drift.corrected_rig:
        lines.append(f"Wrote {output}." if output else "Add -o FILE to write the corrected rig.")
    angles = {f"{name}_deg": getattr(drift, f"{name}_rad") for name in ("pitch", "roll", "pitch_error", "roll_error")}
    result: dict[str, Any] = {
        "status": drift.status,
        "camera": drift.camera,
        "reason": drift.reason,
        "matches": drift.matches,
    }
    result |= {name: None if math.isnan(angle) else math.degrees(angle) for name, angle in angles.items()}
    result["yaw_and_baseline"] = "unchecked" if scale is None else "ok" if scale.ok else "off"
    result |= {"known_m": known_m, "measured_m": scale and scale.measured_m, "output": output}
    show(result, "\n".join(lines), as_json=as_json)
