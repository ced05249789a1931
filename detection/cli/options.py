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
