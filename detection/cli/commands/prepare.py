from dataclasses import asdict
from pathlib import Path
from typing import Annotated, cast

import typer

from detection.cli.options import BitDepthOption
from stereo.cli.shell import CheckFlag, JsonFlag, OverwriteFlag, RigOption, parsed, show
from stereo.cli.sources import SourceOptions, Split
from stereo.support.files import refuse_inputs
from stereo.support.units import parse_length_m


def prepare(
    folders: Annotated[list[Path], typer.Argument(metavar="FOLDER...", help="One or more recordings.")],
    rig: RigOption,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    labels: Annotated[
        Path | None, typer.Option(help="Labels for the first camera. By default, those within each FOLDER.")
    ] = None,
    rectified: Annotated[bool, typer.Option("--rectified", help="The labels were drawn on rectified images.")] = False,
    near: Annotated[str | None, typer.Option(help="The least distance, such as 40cm. Found if left out.")] = None,
    far: Annotated[str | None, typer.Option(help="The greatest distance, such as 3m.")] = None,
    split: Annotated[Split | None, typer.Option(help="Each image holds both views.")] = None,
    camera: Annotated[list[str] | None, typer.Option(metavar="NAME=GLOB", help="A camera's files in FOLDER.")] = None,
    bit_depth: BitDepthOption = None,
    check: CheckFlag = True,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Turn recordings, a rig and labels into a data set with stereo input."""
    near_m = parsed(parse_length_m, near, "--near") if near else None
    far_m = parsed(parse_length_m, far, "--far") if far else None

    import detection.data
    import stereo

    refuse_inputs(output, [rig])
    sources = [SourceOptions(folder=folder, split=split, camera=camera).connect() for folder in folders]
    made = detection.data.prepare(
        cast("list[stereo.Recording]", sources),
        stereo.DepthEstimator(stereo.Rig.load(rig), (near_m, far_m)),
        output,
        labels=labels,
        rectified=rectified,
        bit_depth=bit_depth,
        check=check,
        overwrite=overwrite,
    )
    summary = f"Wrote {made.images} frame set(s) to {output}, with "
    if made.objects:
        summary += f"{sum(made.objects.values())} objects. Next: stereo-detect train {output} -o RUN"
    else:
        summary += f"no labels. Label the images in {output / 'images'}, and save the labels within {output}."
    show(asdict(made), summary, as_json=as_json)
