"""`stereo convert`."""

import enum
import re
from pathlib import Path
from typing import Annotated

import typer

from stereo.cli.shell import JsonFlag, OverwriteFlag, parsed, show
from stereo.support.files import refuse_inputs
from stereo.support.units import METRES_PER_UNIT, parse_length_m


class Format(enum.StrEnum):
    RIGSIGHT = "rigsight"
    OPENCV = "opencv"
    ROS = "ros"
    KALIBR = "kalibr"


def convert(
    files: Annotated[list[Path], typer.Argument(help="The files of one calibration, their folder, or a ROS bag.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write; for ROS, a folder.")],
    to: Annotated[Format | None, typer.Option(help="The format to write. A .json file is a rig file.")] = None,
    unit: Annotated[str | None, typer.Option(help="The unit of OpenCV's T: mm, m, or a square's size.")] = None,
    image_size: Annotated[str | None, typer.Option(metavar="WxH", help="For a file with none, or several.")] = None,
    fisheye: Annotated[bool | None, typer.Option(help="Whether OpenCV's four coefficients are a fisheye's.")] = None,
    name: Annotated[list[str] | None, typer.Option(help="A new name. Repeat for each camera, in order.")] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Convert a calibration from another tool's files, or into those of OpenCV, ROS or Kalibr."""
    from stereo.formats.foreign.converting import calibration_files, read_calibration, renamed, write_calibration
    from stereo.formats.media import Kind, kind_of

    if to is None and output.suffix.lower() != ".json":
        raise typer.BadParameter("Say which format to write: opencv, ros or kalibr.", param_hint="--to")
    to = to or Format.RIGSIGHT
    unit_m = None if unit is None else METRES_PER_UNIT.get(unit.lower()) or parsed(parse_length_m, unit, "--unit")
    size = None if image_size is None else _parse_size(image_size)
    if len(files) == 1 and (kind_of(files[0]) is Kind.BAG or (files[0] / "metadata.yaml").is_file()):
        from stereo.capture import Recording

        bag = Recording(files[0])
        refuse_inputs(output, [*files, *bag.origin.files])
        rig = renamed(bag.read_rig(), name or ())
    else:
        refuse_inputs(output, calibration_files(*files))
        rig = read_calibration(*files, unit_m=unit_m, image_size=size, fisheye=fisheye, names=name or ())
    write_calibration(rig, output, to.value, overwrite=overwrite)

    baseline_m = rig.baseline_m() if len(rig) > 1 else None
    cameras = ", ".join(f"{name} ({camera.lens})" for name, camera in rig.items())
    summary = f"Wrote {output}: {cameras}" + ("" if baseline_m is None else f", baseline {1000 * baseline_m:.2f} mm")
    show({"output": output, "format": to, "cameras": rig.names, "baseline_m": baseline_m}, summary, as_json=as_json)


def _parse_size(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d{1,5})\s*[xX\u00d7]\s*(\d{1,5})\s*", text)
    if found is None:
        raise typer.BadParameter(f"{text!r} is not a size such as 1280x720.", param_hint="--image-size")
    return int(found[1]), int(found[2])
