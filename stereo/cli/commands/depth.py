"""`stereo depth`"""

import enum
from pathlib import Path
from typing import Annotated

import typer

from stereo.cli.shell import EXIT_RIG_UNFIT, CheckFlag, JsonFlag, MatcherOption, OverwriteFlag, RigOption, parsed, show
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
    preset: Annotated[Preset | None, typer.Option(help="By default, fast.")] = None,
    matcher: MatcherOption = None,
    levels: Annotated[
        str | None, typer.Option("--matcher-levels", help="0-255, 0-1 or imagenet. By default, found by a trial.")
    ] = None,
    use: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A camera to use, the reference first. By default, all.")
    ] = None,
    depth_format: Annotated[
        DepthFormat, typer.Option("--format", help="Float metres (tiff), or 16-bit millimetres (png).")
    ] = DepthFormat.TIFF,
    planes: Annotated[
        bool, typer.Option("--planes", help="Give plain paint the plane of the marks on it, and write a mask of where.")
    ] = False,
    fill: Annotated[bool, typer.Option("--fill", help="Guess unknown depth from the background beside it.")] = False,
    mesh: Annotated[bool, typer.Option("--mesh", help="Also write a mesh. Needs the cloud extra.")] = False,
    check: CheckFlag = True,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Write metric depth, a colour preview and a PLY cloud for each frame set."""
    near_m, far_m = (
        parsed(parse_length_m, text, name) if text else None for text, name in [(near, "--near"), (far, "--far")]
    )

    if matcher and preset:
        raise typer.BadParameter("--preset is the built-in matcher's. Leave out either it or --matcher.")
    if levels and not matcher:
        raise typer.BadParameter("--matcher-levels describes a network. Give its file with --matcher.")

    import stereo.depth

    estimator = stereo.DepthEstimator(
        stereo.Rig.load(rig),
        (near_m, far_m),
        preset=(preset or Preset.FAST).value,
        cameras=use,
        matcher=stereo.depth.OnnxMatcher(matcher, levels=levels) if matcher else None,
    )
    left_out: dict[str, stereo.depth.Drift] = {}
    with (
        source.open() as frame_sets,
        claim_folder(output, overwrite=overwrite, inputs=[rig, matcher, source.folder, *frame_sets.origin.files]),
    ):
        rectified = map(estimator.rectify, frame_sets)
        maps = map(estimator, stereo.depth.where_rig_fits(rectified, left_out) if check else rectified)
        maps = map(stereo.DepthMap.with_planes, maps) if planes else maps
        written = stereo.depth.save_depth_maps(
            map(stereo.DepthMap.filled, maps) if fill else maps,
            output,
            depth_format=depth_format.value,
            mesh=mesh,
            count=frame_sets.count,
            overwrite=overwrite,
        )
    density, inferred = (sum(each[name] for each in written) / len(written) for name in ("density", "inferred"))
    summary = f"Wrote {len(written)} depth maps, previews and clouds to {output}. {density:.0%} of pixels have a depth."
    if planes or fill:
        summary += f"\nThat includes {inferred:.0%} that are inferred, not measured: see KEY_inferred.png."
    if left_out:
        summary += f"\nLeft out {len(left_out)} frame sets that the rig doesn't fit."
    result = {"output": output, "frames": len(written), "frame_sets": written}
    show(result | {"left_out": {key: drift.reason for key, drift in left_out.items()}}, summary, as_json=as_json)
    if left_out:
        raise typer.Exit(EXIT_RIG_UNFIT)
