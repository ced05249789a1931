"""`stereo-detect inspect`"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from stereo.cli.shell import EXIT_NOT_INSPECTED, JsonFlag, MatcherOption, OverwriteFlag, parsed, show
from stereo.cli.sources import SourceOptions, by_name, takes_source
from stereo.support.files import is_taken, refuse_inputs
from stereo.support.units import parse_length_m

if TYPE_CHECKING:
    from detection.inspection import Alerts, Inspection
    from detection.site import Site

MAX_LINES = 30


@takes_source
def inspect(
    source: SourceOptions,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the report.")],
    rig: Annotated[
        Path | None, typer.Option(help="The rig file. Without it, frames are one camera's and nothing is measured.")
    ] = None,
    model: Annotated[
        list[Path] | None, typer.Option(help="A run folder, a model file or an export. Repeat it for several.")
    ] = None,
    shape: Annotated[
        str | None, typer.Option(metavar="LENGTH", help="Find hollows and bulges from this depth on, such as 10mm.")
    ] = None,
    site: Annotated[
        Path | None, typer.Option(help="Compare with this site's baselines, and with the earlier visits.")
    ] = None,
    date: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S%z"],
            metavar="YYYY-MM-DD",
            help="For --site: when the photos were taken. By default they say so, or else it is now.",
        ),
    ] = None,
    rules: Annotated[Path | None, typer.Option(help="A TOML file of limits, severities and tags.")] = None,
    asset: Annotated[
        str | None, typer.Option(help="What is being inspected. By default, FOLDER's name, or what --site recognises.")
    ] = None,
    poses: Annotated[Path | None, typer.Option(help="A moving rig's poses. By default, FOLDER/poses.json.")] = None,
    near: Annotated[str | None, typer.Option(help="The least distance, such as 40cm. Found if left out.")] = None,
    far: Annotated[str | None, typer.Option(help="The greatest distance, such as 3m.")] = None,
    matcher: MatcherOption = None,
    title: Annotated[str, typer.Option(help="The report's heading.")] = "Inspection report",
    mqtt: Annotated[
        str | None, typer.Option(metavar="URL", help="Send alerts to mqtts://HOST[:PORT][/PREFIX].")
    ] = None,
    mqtt_ca: Annotated[Path | None, typer.Option(help="The broker's certificate authority, in PEM form.")] = None,
    mqtt_credentials: Annotated[Path | None, typer.Option(help="A file of two lines: user name, password.")] = None,
    webhook: Annotated[
        str | None, typer.Option(metavar="URL", envvar="RIGSIGHT_WEBHOOK_URL", help="Post alerts to https://HOST/PATH.")
    ] = None,
    webhook_ca: Annotated[Path | None, typer.Option(help="The server's certificate authority, in PEM form.")] = None,
    webhook_token: Annotated[Path | None, typer.Option(help="A file that holds the bearer token.")] = None,
    station: Annotated[
        str | None, typer.Option(help="This inspector in alerts. By default, the machine's name.")
    ] = None,
    spool: Annotated[Path | None, typer.Option(help="The file where alerts wait to be delivered.")] = None,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Inspect recordings on this Ray cluster.")] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Find, measure and report defects in a recording, an archive of recordings, or live cameras.

    Exits with 3 if anything was not inspected. Run it again on an archive to resume.
    """
    if not model and shape is None and site is None:
        raise typer.BadParameter("Say what to look for: give --site, --model, --shape or several.")
    _need("--rig", rig, site=site, shape=shape, near=near, far=far, matcher=matcher, poses=poses, split=source.split)
    _need("--site", site, date=date)
    _need("--mqtt", mqtt, mqtt_ca=mqtt_ca, mqtt_credentials=mqtt_credentials)
    _need("--webhook", webhook, webhook_ca=webhook_ca, webhook_token=webhook_token)
    _need("--mqtt or --webhook", mqtt or webhook, station=station, spool=spool)
    if rig is None and len(source.basler or source.uvc or ()) > 1:
        raise typer.BadParameter("Several cameras need --rig.")
    range_m = _length_m(near, "--near"), _length_m(far, "--far")
    min_relief_m = _length_m(shape, "--shape")

    from detection import inspection as api
    from stereo import Rig

    limits = api.Rules.load(rules) if rules else api.Rules()
    memory = _open_site(site, source.folder) if site else None
    recipe = api.InspectorRecipe(rig, model or [], limits, range_m, min_relief_m, matcher, memory)
    sinks: list[Any] = []
    if mqtt:
        sinks.append(api.Broker.from_url(mqtt, ca_file=mqtt_ca, credentials_file=mqtt_credentials))
    if webhook:
        sinks.append(api.Webhook.from_url(webhook, ca_file=webhook_ca, token_file=webhook_token))
    refuse_inputs(output, [source.folder, *recipe.files, rules, poses])

    layout: dict[str, Any] = {"split": source.split, "cameras": by_name(source.camera, "--camera")}
    names = Rig.load(rig).names if rig else None
    recordings = api.find_recordings(source.folder, names, **layout) if source.folder else []
    if not is_taken(output):  # An empty folder within the archive is no recording if it waits for the report.
        recordings = [one for one in recordings if one.resolve() != output.resolve()]
    is_archive = len(recordings) > 1 or ray is not None
    if is_archive and (asset or poses or source.frames or not recordings):
        raise typer.BadParameter(
            "An archive, or a run on Ray, needs a FOLDER and takes no --asset, --poses or --frames: each "
            "recording is named by its folder, and holds its own poses.json."
        )

    sending: AbstractContextManager[Alerts | None]
    sending = api.Alerts(sinks, station=station, spool=spool) if sinks else nullcontext()
    with sending as alerts, _print_findings_if_unsaved():
        shared: dict[str, Any] = {"alerts": alerts, "title": title, "visited": date, "overwrite": overwrite}
        if is_archive:
            layout["bit_depth"] = source.bit_depth
            inspection = api.inspect_archive(recipe, recordings, output, ray_address=ray, **layout, **shared)
        else:
            with replace(source, folder=next(iter(recordings), None)).open(one_camera=rig is None) as frames:
                posed = frames.with_poses(api.load_poses(poses)) if poses else frames
                inspection = api.run_inspection(recipe.build(), posed, output, asset=asset, **shared)

    result = {
        "report": output / "report.html",
        "complete": inspection.complete,
        "defects": len(inspection.findings),
        "assets": {one.name: one.status for one in inspection.assets},
        **({"changes": _changes(inspection)} if site else {}),
        "frames_dropped": inspection.frames_dropped,
        "alerts_waiting": alerts.waiting if alerts else None,
    }
    show(result, f"{_summary(inspection)}\nReport: {result['report']}", as_json=as_json)
    if not inspection.complete:
        raise typer.Exit(EXIT_NOT_INSPECTED)


def _open_site(folder: Path, photos: Path | None) -> "Site":
    from detection.site import Site
    from detection.site.store import refuse_within

    refuse_within(folder, photos)
    return Site(folder)


def _changes(inspection: "Inspection") -> dict[str, str | None]:
    return {one.id: one.change for one in (*inspection.findings, *inspection.not_seen, *inspection.gone)}


def _need(option: str, value: object, **dependents: object) -> None:
    given = [name for name, dependent in dependents.items() if dependent is not None]
    if value is None and given:
        raise typer.BadParameter(f"--{given[0].replace('_', '-')} needs {option}.")


def _length_m(text: str | None, option: str) -> float | None:
    return None if text is None else float(parsed(parse_length_m, text, option))


def _summary(inspection: "Inspection") -> str:
    from detection.findings import Status

    assets = sorted(inspection.assets, key=lambda asset: (not asset.problems, get_args(Status).index(asset.status)))
    findings = [*sorted(inspection.findings, key=lambda one: not one.is_news), *inspection.not_seen, *inspection.gone]
    defects = [f"{one.id}  {one}" if inspection.site else str(one) for one in findings]
    lines = []
    for items, noun in ((defects, "defects"), (list(map(str, assets)), "assets")):
        lines += items[:MAX_LINES]
        lines += [f"... and {len(items) - MAX_LINES} more {noun}."] * (len(items) > MAX_LINES)
    return "\n".join(lines)


@contextmanager
def _print_findings_if_unsaved() -> Iterator[None]:
    from detection.inspection import UnsavedError

    try:
        yield
    except UnsavedError as error:
        typer.echo(error.inspection.to_json().decode())
        raise UnsavedError(f"{error} The findings are on stdout instead.", error.inspection) from error
