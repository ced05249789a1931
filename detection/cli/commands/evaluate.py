import enum
from pathlib import Path
from typing import Annotated

import typer

from detection.cli.options import DataOption, ImagesOption, MinRecallOption, ModelArgument, RuntimeOption, recall_goals
from stereo.cli.shell import JsonFlag, OverwriteFlag, show


class Split(enum.StrEnum):
    TRAIN = "train"
    VAL = "val"
    TEST = "test"
    ALL = "all"


def evaluate(
    model: ModelArgument,
    data: DataOption = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder for figures, plots, mistakes and heat maps.")
    ] = None,
    images: ImagesOption = None,
    split: Annotated[Split, typer.Option(help="The images to measure on.")] = Split.VAL,
    runtime: RuntimeOption = None,
    tuned_model: Annotated[
        Path | None, typer.Option(help="Save a copy of the model with the best thresholds for these images.")
    ] = None,
    min_recall: MinRecallOption = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Measure a model on labelled images."""
    import detection.evaluation

    found = detection.evaluation.evaluate(
        model,
        data,
        output,
        images=images,
        split=split,
        runtime=runtime,
        tuned_model=tuned_model,
        min_recall=recall_goals(min_recall),
        overwrite=overwrite,
    )
    written = f"\nPlots and pictures are in {output}." if output else ""
    show(found.to_json(), found.summary() + written, as_json=as_json)
