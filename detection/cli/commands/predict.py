import enum
from pathlib import Path
from typing import Annotated

import typer

from detection.cli.options import BitDepthOption, RuntimeOption
from stereo.cli.shell import EXIT_NOT_INSPECTED, JsonFlag, OverwriteFlag, show
from stereo.support.files import refuse_inputs


class Format(enum.StrEnum):
    JSON = "json"
    COCO = "coco"
    YOLO = "yolo"


def predict(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="An image, a video, or a folder of them.")],
    model: Annotated[Path, typer.Option(help="A run folder, a model file or an export.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A folder for results and drawn boxes.")] = None,
    formats: Annotated[
        list[Format] | None, typer.Option("--format", help="How to write the results; json by default. Repeatable.")
    ] = None,
    draw: Annotated[bool, typer.Option(help="Write the images and videos with their boxes.")] = True,
    min_score: Annotated[float | None, typer.Option(min=0, max=1, help="Replaces the saved thresholds.")] = None,
    tile: Annotated[bool, typer.Option(help="Look at large images in tiles, at the training scale.")] = True,
    bit_depth: BitDepthOption = None,
    check_quality: Annotated[bool, typer.Option(help="Name the images that are too poor to judge.")] = True,
    runtime: RuntimeOption = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Find objects in images and videos."""
    import detection.inference

    if formats and output is None:
        raise typer.BadParameter("Give a folder to write into with -o.", param_hint="--format")
    if output:
        refuse_inputs(output, [model])
    found = detection.inference.predict(
        detection.inference.Detector.load(model, runtime=runtime),
        source,
        output,
        formats=formats or [Format.JSON],
        draw=draw,
        min_score=min_score,
        tile=tile,
        bit_depth=bit_depth,
        check_quality=check_quality,
        overwrite=overwrite,
    )
    counts = ", ".join(f"{count} {name}" for name, count in found.counts.items()) or "nothing"
    summary = f"Found {counts} in {len(found.images)} image(s). "
    if found.not_judged:
        summary += f"{len(found.not_judged)} can't be judged, and may hold more. "
    summary += (
        f"The results are in {output}." if output else "Add -o FOLDER to save the boxes, or --json to print them."
    )
    show(found.to_json(), summary, as_json=as_json)
    if found.failed or any(not len(image.seen) for image in found.not_judged):
        raise typer.Exit(EXIT_NOT_INSPECTED)
