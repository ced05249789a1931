"""`stereo depth`"""

import enum
from pathlib import Path
from typing import Annotated

import typer

from stereo.cli.shell import JsonFlag, OverwriteFlag, RigOption, parsed, show
from stereo.cli.sources import SourceOptions, takes_source
from stereo.support.files import claim_folder
from stereo.support.units import parse_length_m


class Preset(enum.StrEnum):
    FAST = "fast"
    ACCURATE = "accurate"


class DepthFormat(enum.StrEnum):
    TIFF = "tiff"
    PNG = "png"


@takes_source
def depth(
    source: SourceOptions,
    rig: RigOption,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    near: Annotated[str | None, typer.Option(help="The least distance, such as 40cm. Found if left out.")] = None,
    far: Annotated[str | None, typer.Option(help="The greatest distance, such as 3m.")] = None,
    preset: Annotated[Preset, typer.Option()] = Preset.FAST,
    use: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A camera to use, the reference first. By default, all.")
    ] = None,
    depth_format: Annotated[
        DepthFormat, typer.Option("--format", help="Float metres (tiff), or 16-bit millimetres (png).")
    ] = DepthFormat.TIFF,
    fill: Annotated[bool, typer.Option("--fill", help="Guess unknown depth from the background beside it.")] = False,
    mesh: Annotated[bool, typer.Option("--mesh", help="Also write a mesh. Needs the cloud extra.")] = False,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Write metric depth, a colour preview and a PLY cloud for each frame set."""
    near_m, far_m = (
        parsed(parse_length_m, text, name) if text else None for text, name in [(near, "--near"), (far, "--far")]
    )

    from stereo.depth import DepthEstimator, save_depth_maps
    from stereo.geometry import Rig

    estimator = DepthEstimator(Rig.load(rig), (near_m, far_m), preset=preset.value, cameras=use)
    with source.open() as frame_sets, claim_folder(output, overwrite=overwrite, inputs=[rig, source.folder]):
        maps = (estimator(frames).filled() if fill else estimator(frames) for frames in frame_sets)
        written = save_depth_maps(
            maps, output, depth_format=depth_format.value, mesh=mesh, count=frame_sets.count, overwrite=overwrite
        )
    density = sum(each["density"] for each in written) / len(written)
    summary = f"Wrote {len(written)} depth maps, previews and clouds to {output}. {density:.0%} of pixels have a depth."
    show({"output": output, "frames": len(written), "frame_sets": written}, summary, as_json=as_json)
