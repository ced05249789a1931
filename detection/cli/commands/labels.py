"""`stereo-detect labels`"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from stereo.cli.shell import JsonFlag, OverwriteFlag, show


def labels(
    site: Annotated[Path, typer.Argument(metavar="SITE", help="The site's folder.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the data set.")],
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Write a site's reviewed findings as a training set, false alarms included."""
    from detection.site import Site

    written = Site(site).write_labels(output, overwrite=overwrite)
    show({"data": output, **asdict(written)}, f"{written}\nData set: {output}", as_json=as_json)
