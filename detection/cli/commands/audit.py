from dataclasses import asdict
from typing import Annotated

import typer

from detection.cli.options import DataArgument, ImagesOption
from stereo.cli.shell import JsonFlag, show


def audit(
    data: DataArgument,
    images: ImagesOption = None,
    seed: Annotated[int, typer.Option(min=0, help="Chooses the validation images of a set that states none.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Report a data set's class balance, bad boxes, and duplicates that leak between splits."""
    import detection.data

    found = detection.data.audit(detection.data.load_dataset(data, images=images, seed=seed))
    show(asdict(found), found.summary(), as_json=as_json)
