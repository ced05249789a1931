"""`stereo scan`"""

from pathlib import Path
from typing import Annotated

import typer

from stereo.cli.commands.depth import Preset
from stereo.cli.shell import CheckFlag, JsonFlag, OverwriteFlag, RigOption, parsed, show
from stereo.cli.sources import SourceOptions, takes_source
from stereo.support.errors import InputError
from stereo.support.files import claim_folder
from stereo.support.units import parse_length_m

_LOST_TO_NAME = 5


@takes_source
def scan(
    source: SourceOptions,
    rig: RigOption,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    near: Annotated[str | None, typer.Option(help="The least distance, such as 40cm. Found if left out.")] = None,
    far: Annotated[str | None, typer.Option(help="The greatest distance, such as 3m.")] = None,
    preset: Annotated[Preset, typer.Option()] = Preset.FAST,
    cell: Annotated[str | None, typer.Option(help="The spacing of the cloud's points, such as 2mm.")] = None,
    mesh: Annotated[bool, typer.Option("--mesh", help="Also write a mesh. Needs the cloud extra.")] = False,
    check: CheckFlag = True,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Find where a moving rig was for each frame set, and fuse what it saw into one cloud."""
    near_m, far_m, cell_m = (
        parsed(parse_length_m, text, name) if text else None
        for text, name in [(near, "--near"), (far, "--far"), (cell, "--cell")]
    )

    from stereo import mapping
    from stereo.depth import DepthEstimator
    from stereo.geometry import Rig

    estimator = DepthEstimator(Rig.load(rig), (near_m, far_m), preset=preset.value)
    with (
        source.open() as frame_sets,
        claim_folder(output, overwrite=overwrite, inputs=[rig, source.folder, *frame_sets.origin.files]),
    ):
        found = mapping.scan(frame_sets, estimator, check=check)
        if len(found.first_from_rig) == 1 and found.lost:
            raise InputError(f"No two of the frame sets could be lined up. {[*found.lost.values()][-1]}")
        points = found.save(output, cell_m=cell_m, mesh=mesh, overwrite=overwrite)
    placed, lost = len(found.first_from_rig), list(found.lost.items())
    lines = [
        f"Placed {placed} of {placed + len(lost)} frame sets. Wrote their poses and {points:,} points to {output}."
    ]
    lines += [f"Frame set {key} has no pose. {reason}" for key, reason in lost[:_LOST_TO_NAME]]
    result = {"output": output, "frames": placed, "keyframes": len(found.keyframes), "points": points}
    show({**result, "lost": dict(lost)}, "\n".join(lines), as_json=as_json)
