"""`stereo-detect review`"""

import time
import webbrowser
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stereo.cli.shell import JsonFlag, show

if TYPE_CHECKING:
    from detection.site import Site


def _ids(help: str) -> Any:
    return typer.Option(metavar="ID", help=help)


def review(
    site: Annotated[Path, typer.Argument(metavar="SITE", help="The site's folder.")],
    confirm: Annotated[list[str] | None, _ids("This finding is real. Each of these options may be repeated.")] = None,
    relabel: Annotated[
        list[str] | None, typer.Option(metavar="ID=CLASS", help="It is real, and of this class.")
    ] = None,
    dismiss: Annotated[list[str] | None, _ids("It is a false alarm, until its spot changes again.")] = None,
    zone: Annotated[list[str] | None, _ids("It changes by design: ignore its spot from now on.")] = None,
    accept: Annotated[list[str] | None, _ids("It is a repair: its spot, as last seen, becomes the baseline.")] = None,
    undo: Annotated[list[int] | None, typer.Option(metavar="NUMBER", help="Take back this decision.")] = None,
    listing: Annotated[bool, typer.Option("--list", help="Print the defects, with their ids.")] = False,
    decisions: Annotated[bool, typer.Option("--decisions", help="Print the decisions, with their numbers.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The page's port. By default, any free one.")] = 0,
    browser: Annotated[bool, typer.Option("--open", help="Open the page in the browser.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Judge a site's findings: on a page that only this computer can reach, or by the options."""
    asked: list[tuple[Any, str, str | None]] = []
    for kind, ids in {"confirm": confirm, "dismiss": dismiss, "zone": zone, "accept": accept}.items():
        asked += [(kind, one, None) for one in ids or ()]
    for defect, equals, label in (one.partition("=") for one in relabel or ()):
        if not equals:
            raise typer.BadParameter(f"{defect!r} needs a class, as in {defect}=crack.", param_hint="--relabel")
        asked.append(("relabel", defect, label))

    from detection.findings import as_json_values
    from detection.site import Site, deciding

    opened = Site(site)
    if not (asked or undo or listing or decisions):
        return _serve(opened, port, browser, as_json)
    with opened.store.writing() if asked or undo else opened.store.reading() as records:  # All of them, or none.
        made = [deciding.undo(records, number) for number in undo or ()]
        made += [deciding.judge(records, kind, defect, label=label) for kind, defect, label in asked]

    shown = opened.decisions() if decisions else made
    defects = opened.defects() if listing else []
    result = {"decisions": [asdict(one) for one in shown], **({"defects": as_json_values(defects)} if listing else {})}
    lines = [*map(str, shown), *(f"{one.id}  {one}" for one in defects)]
    return show(result, "\n".join(lines) or "There are none.", as_json=as_json)


def _serve(site: "Site", port: int, browser: bool, as_json: bool) -> None:
    from detection.site import ReviewPage

    with ReviewPage(site, port=port) as page, suppress(KeyboardInterrupt):
        show({"url": page.url}, f"Review at {page.url}\nEach decision is saved at once. Ctrl-C ends.", as_json=as_json)
        if browser:
            webbrowser.open(page.url)
        while True:
            time.sleep(3600)
