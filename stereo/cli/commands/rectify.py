"""`stereo rectify`"""

from pathlib import Path
from typing import Annotated

import typer

from stereo.cli.shell import JsonFlag, OverwriteFlag, RigOption, show
from stereo.cli.sources import SourceOptions, takes_source
from stereo.support.files import claim_folder


@takes_source
def rectify(
    source: SourceOptions,
    rig: RigOption,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    use: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="The two cameras, the reference first. By default, the rig's first two."),
    ] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Write rectified pairs, their rig, and the matrices that OpenCV needs."""
    if use and len(use) != 2:
        raise typer.BadParameter("Name two cameras.", param_hint="--use")

    from stereo.depth import Rectifier, save_rectified
    from stereo.geometry import Rig

    calibrated = Rig.load(rig)
    rectifier = Rectifier(calibrated, use or calibrated.names[:2])
    with (
        source.open() as frame_sets,
        claim_folder(output, overwrite=overwrite, inputs=[rig, source.folder, *frame_sets.origin.files]),
    ):
        written = save_rectified(map(rectifier, frame_sets), output, count=frame_sets.count, overwrite=overwrite)
    rectification = rectifier.rectifications[0]
    retained = {name: rectification.retained(name) for name in rectification.names}
    lines = ("rows", "columns")[rectification.axis]
    summary = (
        f"Wrote {written} rectified pairs to {output}. Matches share their {lines}, "
        f"and {min(retained.values()):.0%} of each view or more is kept."
    )
    show({"output": output, "frames": written, "matches_share": lines, "retained": retained}, summary, as_json=as_json)
