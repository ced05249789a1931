"""`stereo-detect train`."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from detection.cli.options import BitDepthOption, ImagesOption, MinRecallOption, recall_goals
from stereo.cli.shell import JsonFlag, OverwriteFlag, parsed, show
from stereo.support.errors import InputError


def _switch(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"{text!r} needs a name and a value, as in dcn=false.")
    return name.strip().replace("-", "_"), value.strip().lower()


def train(
    data: Annotated[
        list[Path], typer.Argument(metavar="DATA...", help="One or more sets of images with their labels.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The run folder to write.")],
    model: Annotated[
        str | None, typer.Option(help="A preset: yolov8n, improved-n, mdcaf-n, edge, mobile, dual-r50 and others.")
    ] = None,
    switch: Annotated[list[str] | None, typer.Option(help="Change one of the preset's switches: NAME=VALUE.")] = None,
    outlines: Annotated[bool, typer.Option("--outlines", help="Learn outlines too, from polygons or masks.")] = False,
    epochs: Annotated[int | None, typer.Option(help="Passes over the data.  [default: 100]")] = None,
    size: Annotated[int | None, typer.Option(help="The input's longer side in pixels.  [default: up to 640]")] = None,
    scale: Annotated[
        float | None, typer.Option(help="Hold images at this scale: train on crops, predict in tiles.")
    ] = None,
    crop: Annotated[int | None, typer.Option(help="Train on squares of this side, cut from the input.")] = None,
    batch: Annotated[
        int | None, typer.Option(help="Images a step, over all processes.  [default: 16, or 8 for a small set]")
    ] = None,
    learning_rate: Annotated[float | None, typer.Option(help="The peak rate.  [default: 0.015]")] = None,
    patience: Annotated[
        int | None, typer.Option(help="Stop after this many epochs without gain.  [default: 50]")
    ] = None,
    min_recall: MinRecallOption = None,
    hold_out: Annotated[
        float | None, typer.Option(help="The share of the training images that chooses thresholds.  [default: 0.1]")
    ] = None,
    flips: Annotated[
        str | None, typer.Option(help="none, horizontal, vertical or both.  [default: horizontal]")
    ] = None,
    turns: Annotated[
        float | None, typer.Option(help="The chance of laying an image on any side.  [default: 0.5 for a small set]")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(help="Fixes the first weights and the augmentation.  [default: 0]")
    ] = None,
    imagenet: Annotated[
        str | None, typer.Option(help="A folder with the backbone's ImageNet weights, or none.")
    ] = None,
    start: Annotated[Path | None, typer.Option(help="Fine-tune this run or model, also to new classes.")] = None,
    forget: Annotated[
        bool, typer.Option("--forget", help="Let --start's classes and data go, and learn only the given ones.")
    ] = False,
    prune: Annotated[float | None, typer.Option(help="First remove this share of the FLOPs of --start.")] = None,
    teacher: Annotated[Path | None, typer.Option(help="Distil from this run or model.")] = None,
    images: ImagesOption = None,
    bit_depth: BitDepthOption = None,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
    float32: Annotated[bool, typer.Option("--float32", help="Do without mixed precision.")] = False,
    workers: Annotated[
        int | None, typer.Option(min=0, help="Processes that draw batches.  [default: up to 8 for a GPU, else 0]")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the interrupted run in the output folder.")
    ] = False,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Train a detector on labelled images."""
    from detection import training
    from detection.training.hardware import keep_freed_memory
    from detection.training.summary import doubts, summary

    given: dict[str, Any] = {
        "model": model and model.lower(),
        "switches": dict(parsed(_switch, text, "--switch") for text in switch) if switch else None,
        "outlines": outlines or None,
        "epochs": epochs,
        "size": size,
        "scale": scale,
        "crop": crop,
        "batch": batch,
        "learning_rate": learning_rate,
        "patience": patience,
        "min_recall": recall_goals(min_recall) or None,
        "hold_out": hold_out,
        "flips": flips and flips.lower(),
        "turns": turns,
        "seed": seed,
        "imagenet": False if imagenet and imagenet.lower() == "none" else imagenet,
        "start": start,
        "forget": forget or None,
        "prune": prune,
        "teacher": teacher,
        "images": images,
        "bit_depth": bit_depth,
    }
    settings = {name: value for name, value in given.items() if value is not None}
    if not resume:
        try:
            training.recipe.read_recipe(settings)
        except InputError as error:
            raise typer.BadParameter(str(error)) from error
    keep_freed_memory()
    run = training.train(
        data, output, resume=resume, overwrite=overwrite, device=device, float32=float32, workers=workers, **settings
    )
    if os.environ.get("RANK", "0") != "0":
        return
    kept = run.best.epoch if run.best else None
    scores = run.validation.model_dump() if run.validation else {}
    result = {"output": output, "epochs": len(run.history), "best_epoch": kept, **scores, "warnings": doubts(run)}
    wrote = f"Wrote {output}, with the weights of epoch {kept} of {len(run.history)}."
    show(result | run.model_dump(include={"thresholds", "guard"}), f"{wrote}\n{summary(run)}".rstrip(), as_json=as_json)
