from pathlib import Path
from typing import Annotated

import typer

from detection.cli.options import BitDepthOption
from stereo.cli.shell import JsonFlag, OverwriteFlag, show


def learn(
    good: Annotated[Path, typer.Argument(metavar="GOOD", help="A folder of photos without defects.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder for the model.")],
    false_alarms: Annotated[
        float, typer.Option(min=0.1, max=50, help="The per cent of good photos that may be flagged.")
    ] = 2.0,
    scale: Annotated[
        float | None, typer.Option(help="The model's pixels for each of a photo's. Raise it to find finer marks.")
    ] = None,
    mixed: Annotated[bool, typer.Option("--mixed", help="Allow photos of different kinds of thing.")] = False,
    bit_depth: BitDepthOption = None,
    weights: Annotated[
        Path | None, typer.Option(help="A folder with the pretrained networks, to work offline.")
    ] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Learn what good looks like from photos without labels, to find whatever departs from it."""
    import detection.anomaly

    learnt = detection.anomaly.learn(
        good,
        output,
        false_alarm_rate=false_alarms / 100,
        scale=scale,
        mixed=mixed,
        bit_depth=bit_depth,
        weights=weights,
        overwrite=overwrite,
    )
    show(learnt.model_dump(), f"{learnt.summary()}\nThe model is in {output}.", as_json=as_json)
