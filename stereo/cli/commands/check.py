"""`stereo check`"""

import itertools
import math
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from stereo.cli.ends import ENDS_OPTION, parse_ends
from stereo.cli.shell import EXIT_RIG_UNFIT, JsonFlag, OverwriteFlag, RigOption, parsed, show
from stereo.cli.sources import SourceOptions, takes_source
from stereo.support.files import claim_file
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
    """Tell from up to eight frame sets of any detailed scene whether a rig still fits, and if not, why.

    The exit status is 3 if it doesn't, or if it measures a known length wrongly.
    """
    if bool(length) != bool(ends) or (tag and length):
        raise typer.BadParameter("Give either --tag, or --length with its --ends.")
    known_m = parsed(parse_length_m, tag or length or "", "--tag" if tag else "--length") if tag or length else None
    pixels = parse_ends(ends or [])

    from stereo import depth
    from stereo.geometry import Rig

    calibrated = Rig.load(rig)
    with (
        source.open() as opened,
        claim_file(output, overwrite=overwrite, inputs=[rig, *opened.origin.files]) if output else nullcontext(),
    ):
        frame_sets = list(itertools.islice(opened, _FRAME_SETS))
        drift = depth.check_drift(list(map(depth.Rectifier(calibrated), frame_sets)))
        usable = drift.corrected_rig if drift.unfit else calibrated
        scale = None
        if usable is not None and known_m is not None:
            scale = (
                depth.check_tag(usable, frame_sets, known_m, dictionary)
                if tag
                else depth.check_length(usable, pixels, known_m)
            )
        written = None if usable is None else output
        if usable is not None and output:
            (scale.checked_rig if scale else usable).save(output, overwrite=overwrite)

    lines = [f"Rig: {drift.status}. {drift.reason}"]
    if scale:
        lines.append(f"Yaw and baseline: {'ok' if scale.ok else 'off'}. {scale.reason}")
    elif usable is not None:
        why = f"no two cameras see a {dictionary} tag" if tag else "show the rig a --tag or a known --length"
        lines.append(f"Yaw and baseline: unchecked; {why}.")
    if output:
        lines.append(f"Wrote {output}." if written else f"{output} was not written: no correction explains the images.")
    elif drift.corrected_rig:
        lines.append("Add -o FILE to write the corrected rig.")
    angles_rad = {
        "pitch_deg": drift.pitch_rad,
        "roll_deg": drift.roll_rad,
        "pitch_error_deg": drift.pitch_error_rad,
        "roll_error_deg": drift.roll_error_rad,
    }
    result = {
        "status": drift.status,
        "camera": drift.camera,
        "reason": drift.reason,
        "matches": drift.matches,
        **{name: None if math.isnan(angle) else math.degrees(angle) for name, angle in angles_rad.items()},
        "yaw_and_baseline": "unchecked" if scale is None else "ok" if scale.ok else "off",
        "known_m": known_m,
        "measured_m": scale and scale.measured_m,
        "output": written,
    }
    show(result, "\n".join(lines), as_json=as_json)
    if drift.unfit or (scale and not scale.ok):
        raise typer.Exit(EXIT_RIG_UNFIT)
