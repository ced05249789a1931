"""Arguments and options that several commands share."""

import enum
from pathlib import Path
from typing import Annotated

import typer


class Runtime(enum.StrEnum):
    TORCH = "torch"
    OPENVINO = "openvino"
    ONNXRUNTIME = "onnxruntime"


DataArgument = Annotated[
    Path, typer.Argument(metavar="DATA", help="Images with YOLO, COCO, Pascal VOC, LabelMe or CVAT labels.")
]
ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A run folder, a model file or an export.")]
DataOption = Annotated[Path | None, typer.Option("--data", help="Labelled images. By default, those of the run.")]
ImagesOption = Annotated[Path | None, typer.Option("--images", help="The images' folder, if the labels lie apart.")]
BitDepthOption = Annotated[
    int | None, typer.Option("--bit-depth", min=8, max=16, help="The bits that the sensor fills in 16-bit files.")
]
RuntimeOption = Annotated[Runtime | None, typer.Option("--runtime", help="By default, the fastest one installed.")]
MinRecallOption = Annotated[
    list[str] | None,
    typer.Option("--min-recall", metavar="CLASS=SHARE", help="Lower a class's threshold to find this share of it."),
]


def recall_goals(texts: list[str] | None) -> dict[str, float]:
    goals = {}
    for text in texts or ():
        name, _, share = text.rpartition("=")
        try:
            goals[name] = float(share)
        except ValueError:
            name = ""
        if not name or not 0 < goals[name] < 1:
            message = f"{text!r} needs a class and a share below 1, as in crack=0.95."
            raise typer.BadParameter(message, param_hint="--min-recall")
    return goals
