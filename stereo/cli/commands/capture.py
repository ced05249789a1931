"""`stereo capture`"""

import itertools
import sys
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stereo.cli.shell import EXIT_FAILED, JsonFlag, OverwriteFlag, parsed, show
from stereo.cli.sources import SourceOptions, takes_source
from stereo.guidance.ending import next_steps
from stereo.support.files import refuse_existing
from stereo.support.progress import stderr

if TYPE_CHECKING:
    from stereo.guidance import CaptureSummary, Guide


@takes_source
def capture(
    source: SourceOptions,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The recording's folder.")] = None,
    board: Annotated[
        str | None, typer.Option(help="Keep only new views of this board, until they calibrate the rig well.")
    ] = None,
    keypress: Annotated[bool, typer.Option("--keypress", help="Take one set for each press of Enter.")] = False,
    live: Annotated[bool, typer.Option("--live", help="Serve a page with the views, hints and depth.")] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The page's port. By default, any free one.")] = 0,
    rig: Annotated[Path | None, typer.Option(help="A rig file, for live depth on the page.")] = None,
    compress: Annotated[bool, typer.Option("--compress", help="Write smaller files, more slowly.")] = False,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Record matched frame sets from cameras, without loss."""
    from stereo import calibration, geometry, guidance

    _check_usage(source, output, board, keypress=keypress, live=live, rig=rig)
    if output is None and (board or keypress):
        # These sets take effort to make, so they are kept even if no folder was named.
        output = Path(f"capture-{datetime.now().astimezone():%Y%m%d-%H%M%S}")
    if output is not None:
        refuse_existing(output, overwrite=overwrite)
    guide = guidance.Guide(parsed(calibration.parse_board, board, "--board")) if board else None
    calibrated = geometry.Rig.load(rig) if rig else None
    with ExitStack() as stack:
        cameras = stack.enter_context(source.connect(guide.board if guide else None))
        page = requests = None
        if live:
            monitor = guidance.Monitor(cameras, guide.board if guide else None)
            monitor.rig = calibrated
            page = stack.enter_context(guidance.LivePage(monitor, port=port, takes_snapshots=keypress))
            stderr.print(f"Open {page.url}")
        elif keypress:
            stderr.print("Press Enter to take a set. Type q and Enter to finish.")
            requests = itertools.takewhile(lambda line: line.strip().lower() != "q", sys.stdin)
        elif cameras.live and not (guide or source.frames):
            stderr.print("Recording until you press Ctrl-C.")
        summary = guidance.run_capture(
            cameras,
            output,
            frames=source.frames,
            guide=guide,
            page=page,
            requests=requests,
            compress=compress,
            overwrite=overwrite,
        )
    result = _result(summary, guide) | {"cameras": list(cameras.names), "settings": cameras.settings, "output": output}
    show(result, _summary(summary, guide, output), as_json=as_json)
    if guide and not guide.done:
        raise typer.Exit(EXIT_FAILED)


def _check_usage(
    source: SourceOptions, output: Path | None, board: str | None, *, keypress: bool, live: bool, rig: Path | None
) -> None:
    if output is None and not live:
        raise typer.BadParameter("Say where to record with -o FOLDER, or only watch with --live.")
    if board and keypress:
        raise typer.BadParameter("--board chooses the sets by itself. Leave out either it or --keypress.")
    if rig and not live:
        raise typer.BadParameter("--rig is for the depth on the live page. Add --live, or leave it out.")
    if output and source.folder and output.resolve() == source.folder.resolve():
        raise typer.BadParameter("The output is the folder that is being read. Choose another.")


def _result(summary: "CaptureSummary", guide: "Guide | None") -> dict[str, Any]:
    losses = summary.losses
    result = {
        "frames": summary.frames,
        "dropped": losses.dropped,
        "missing": dict(losses.missing),
        "failed": dict(losses.failed),
        "reconnects": losses.reconnects,
        "worst_skew_s": summary.worst_skew_s,
        "clock": summary.clock,
    }
    return result | {"good": guide.done, "advice": guide.guidance.advice, "rig": summary.rig_path} if guide else result


def _summary(summary: "CaptureSummary", guide: "Guide | None", output: Path | None) -> str:
    losses = summary.losses
    did = f"Recorded {summary.frames} frame sets in {output}" if output else f"Saw {summary.frames} frame sets"
    lines = [f"{did}, and dropped {losses.dropped}."]
    lines += [f"Camera {name!r} missed {count} frames." for name, count in losses.missing.items()]
    lines += [f"Camera {name!r} sent {count} damaged frames." for name, count in losses.failed.items()]
    if summary.worst_skew_s is not None:
        lines.append(f"The worst skew was {1000 * summary.worst_skew_s:.3f} ms, on the {summary.clock} clock.")
    if guide and not guide.done:
        lines += ["The views don't give a good calibration yet.", *guide.guidance.advice]
    if summary.rig_path:
        lines.append(f"They calibrate well. Wrote {summary.rig_path}, and its report beside it.")
    if guide:
        lines += next_steps(summary.frames, output, guide, summary.rig_path)
    return "\n".join(lines)
