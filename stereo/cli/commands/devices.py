"""`stereo devices`"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from stereo.cli.shell import EXIT_FAILED, JsonFlag, show
from stereo.cli.sources import SourceOptions, takes_source

CHECKED_SETS = 100


@takes_source
def devices(
    source: SourceOptions,
    check: Annotated[
        bool, typer.Option("--check", help="Test the cameras given by --basler, --gentl or --uvc.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """List the cameras that are plugged in, or test them."""
    if not check and source == SourceOptions(producer=source.producer):
        _list(source.producer, as_json)
    elif check and (source.basler or source.gentl or source.uvc):
        _check(source, as_json)
    else:
        raise typer.BadParameter("To list cameras, give no source. To test them, give --check and the cameras.")


def _list(producer: Path | None, as_json: bool) -> None:
    from stereo.capture import list_devices

    found = list_devices(producer)
    lines = [
        f"--{device.kind} NAME={device.id:<16} {device.model}, {device.connection}{' (busy)' if device.busy else ''}"
        for device in found
    ]
    summary = "\n".join(lines) or "No camera was found. Check the cables and the power."
    show({"devices": [asdict(device) for device in found]}, summary, as_json=as_json)


def _check(source: SourceOptions, as_json: bool) -> None:
    from stereo.capture import LiveSource, check_source

    with source.connect() as cameras:
        assert isinstance(cameras, LiveSource)
        checks = check_source(cameras, source.frames or CHECKED_SETS)
    passed = all(check.passed for check in checks)
    summary = "\n".join(f"{'ok' if check.passed else 'FAILED':<7}{check.name}: {check.detail}" for check in checks)
    show({"passed": passed, "checks": [asdict(check) for check in checks]}, summary, as_json=as_json)
    if not passed:
        raise typer.Exit(EXIT_FAILED)
