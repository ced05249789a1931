import enum
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from detection.cli.options import DataOption, ImagesOption
from stereo.cli.shell import JsonFlag, OverwriteFlag, show


class Format(enum.StrEnum):
    OPENVINO = "openvino"
    ONNX = "onnx"


def export(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder or a model file.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder, or a file that ends in .onnx.")],
    format: Annotated[Format | None, typer.Option(help="By default openvino, or onnx for a .onnx file.")] = None,
    int8: Annotated[bool, typer.Option("--int8", help="Quantise, and check on the validation images.")] = False,
    data: DataOption = None,
    images: ImagesOption = None,
    max_loss: Annotated[float, typer.Option(min=0, help="The points of mAP50 or recall that int8 may lose.")] = 1.0,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Write a model that runs without PyTorch, and check it against PyTorch."""
    import detection.exporting

    made = detection.exporting.export(
        run, output, format=format, int8=int8, data=data, images=images, max_loss=max_loss / 100, overwrite=overwrite
    )
    if made.box_shift_px is not None:
        check = f"Its boxes lie within {made.box_shift_px:.2g} px of PyTorch's."
    elif made.map50 is None:
        check = f"Its scores lie within {made.score_change:.1%} of PyTorch's."
    else:
        pairs = {
            "mAP50": (made.map50, made.float_map50),
            "mask mAP50": (made.mask_map50, made.float_mask_map50),
            "recall": (made.recall, made.float_recall),
        }
        figures = [f"{name} {ours:.1%} ({true:.1%})" for name, (ours, true) in pairs.items() if true is not None]
        check = f"On {made.checked_objects} validation objects, with PyTorch's in brackets: {', '.join(figures)}."
    show(asdict(made), f"Wrote {output}. {check}", as_json=as_json)
