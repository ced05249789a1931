"""`stereo-detect inspect`"""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stereo.cli.shell import EXIT_NOT_INSPECTED, JsonFlag, OverwriteFlag, RigOption, parsed, show
from stereo.cli.sources import SourceOptions, by_name, takes_source
from stereo.support.units import parse_length_m

if TYPE_CHECKING:
    from detection.inspection import Inspection

MAX_LINES = 30


@takes_source
def inspect(
    source: SourceOptions,
    rig: RigOption,
    model: Annotated[Path, typer.Option(help="A run folder, a model file or an export.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the report.")],
    rules: Annotated[Path | None, typer.Option(help="A TOML file of limits, severities and tags.")] = None,
    asset: Annotated[str | None, typer.Option(help="What is being inspected. By default, FOLDER's name.")] = None,
    poses: Annotated[Path | None, typer.Option(help="A moving rig's poses. By default, FOLDER/poses.json.")] = None,
    near: Annotated[str | None, typer.Option(help="The least distance, such as 40cm. Found if left out.")] = None,
    far: Annotated[str | None, typer.Option(help="The greatest distance, such as 3m.")] = None,
    title: Annotated[str, typer.Option(help="The report's heading.")] = "Inspection report",
    mqtt: Annotated[
        str | None, typer.Option(metavar="URL", help="Send alerts to mqtts://HOST[:PORT][/PREFIX].")
    ] = None,
    mqtt_ca: Annotated[Path | None, typer.Option(help="The broker's certificate authority, in PEM form.")] = None,
    mqtt_credentials: Annotated[Path | None, typer.Option(help="A file of two lines: user name, password.")] = None,
    station: Annotated[
        str | None, typer.Option(help="This inspector in topics. By default, the machine's name.")
    ] = None,
    spool: Annotated[Path | None, typer.Option(help="The file where alerts wait for the broker.")] = None,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Inspect recordings on this Ray cluster.")] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Find, locate and report defects in a recording, an archive of recordings, or live cameras.

    Exits with 3 if anything was not inspected. Run it again on an archive to resume.
    """
    from detection import inspection as api
    from stereo import Rig

    if mqtt is None and (mqtt_ca or mqtt_credentials or station or spool):
        raise typer.BadParameter("The other alert options need a broker.", param_hint="--mqtt")
    near_m = parsed(parse_length_m, near, "--near") if near else None
    far_m = parsed(parse_length_m, far, "--far") if far else None
    recipe = api.InspectorRecipe(rig, model, api.Rules.load(rules) if rules else api.Rules(), (near_m, far_m))
    broker = mqtt and api.Broker.from_url(mqtt, ca_file=mqtt_ca, credentials_file=mqtt_credentials)
    layout: dict[str, Any] = {"split": source.split, "cameras": by_name(source.camera, "--camera")}
    recordings = api.find_recordings(source.folder, Rig.load(rig).names, **layout) if source.folder else []
    is_archive = len(recordings) > 1 or ray is not None
    if is_archive and (asset or poses or source.frames or not recordings):
        raise typer.BadParameter(
            "An archive, or a run on Ray, needs a FOLDER and takes no --asset, --poses or --frames: each "
            "recording is named by its folder, and holds its own poses.json."
        )

    with api.Alerts(broker, station=station, spool=spool) if broker else nullcontext() as alerts, _last_words():
        shared: dict[str, Any] = {"alerts": alerts, "title": title, "overwrite": overwrite}
        if is_archive:
            inspection = api.inspect_archive(recipe, recordings, output, ray_address=ray, **layout, **shared)
        else:
            asset_from_rig = api.load_poses(poses) if poses else None
            with replace(source, folder=next(iter(recordings), None)).open() as frames:
                inspection = api.run_inspection(
                    recipe.build(), frames, output, asset=asset, poses=asset_from_rig, **shared
                )

    result = {
        "report": output / "report.html",
        "complete": inspection.complete,
        "defects": len(inspection.findings),
        "assets": {one.name: one.status for one in inspection.assets},
        "frames_dropped": inspection.frames_dropped,
        "alerts_waiting": alerts.waiting if alerts else None,
    }
    show(result, f"{_summary(inspection)}\nReport: {result['report']}", as_json=as_json)
    if not inspection.complete:
        raise typer.Exit(EXIT_NOT_INSPECTED)


def _summary(inspection: "Inspection") -> str:
    assets = sorted(inspection.assets, key=lambda asset: (not asset.problems, asset.status == "clean"))
    lines = []
    for items, noun in ((inspection.findings, "defects"), (assets, "assets")):
        lines += [str(item) for item in items[:MAX_LINES]]
        lines += [f"... and {len(items) - MAX_LINES} more {noun}."] * (len(items) > MAX_LINES)
    return "\n".join(lines)


@contextmanager
def _last_words() -> Iterator[None]:
    """Treat a service manager's stop as Ctrl-C, and print the findings if they can't be saved."""
    from detection.inspection import UnsavedError

    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except UnsavedError as error:
        typer.echo(error.inspection.to_json().decode())
        raise UnsavedError(f"{error} The findings are on stdout instead.", error.inspection) from error
    finally:
        signal.signal(signal.SIGTERM, previous)
