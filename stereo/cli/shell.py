"""What every command shares: common options, output, and errors without a traceback."""

import atexit
import functools
import gc
import json
import logging
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from stereo.cli.interrupts import terminating_like_ctrl_c
from stereo.support.errors import NOTICES, InputError, RigsightError, UnfitRigError
from stereo.support.progress import stderr

EXIT_FAILED = 1
EXIT_NOT_INSPECTED = 3
EXIT_RIG_UNFIT = 3

JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON on stdout.")]
OverwriteFlag = Annotated[bool, typer.Option("--overwrite", help="Replace earlier output.")]
RigOption = Annotated[Path, typer.Option("--rig", help="The rig file that `stereo calibrate` wrote.")]
CheckFlag = Annotated[bool, typer.Option("--check/--no-check", help="Refuse frame sets that the rig doesn't fit.")]
MatcherOption = Annotated[
    Path | None, typer.Option("--matcher", help="Match with this stereo network, an ONNX file. Needs the deploy extra.")
]


def show(result: Mapping[str, Any], summary: str, *, as_json: bool) -> None:
    """Print a command's result on stdout: JSON for programs, or a summary for people."""
    typer.echo(json.dumps(result, indent=2, allow_nan=False, default=str) if as_json else summary)


def parsed(parse: Callable[[str], Any], text: str, option: str) -> Any:
    """Parse an option's text, and report a mistake in it as a usage error."""
    try:
        return parse(text)
    except InputError as error:
        raise typer.BadParameter(str(error), param_hint=option) from error


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warns = record.levelno >= logging.WARNING and record.name != NOTICES.name
        stderr.print("Warning: " * warns + record.getMessage())


def _without_traceback(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        handler = _StderrHandler()
        loggers = [logging.getLogger(package) for package in ("stereo", "detection")]
        for logger in loggers:
            logger.setLevel(logging.INFO)
            logger.addHandler(handler)
        try:
            with terminating_like_ctrl_c():
                command(*args, **kwargs)
        except (RigsightError, OSError) as error:
            names_file = isinstance(error, OSError) and error.filename
            stderr.print(f"Error: {error.filename}: {error.strerror}." if names_file else f"Error: {error}")  # type: ignore[union-attr]
            raise typer.Exit(EXIT_RIG_UNFIT if isinstance(error, UnfitRigError) else EXIT_FAILED) from error
        except ImportError as error:
            if "cannot open shared object file" not in str(error):
                raise
            # OpenCV's wheel links libraries that a slim server lacks.
            stderr.print(f"Error: {error}. On Debian or Ubuntu, run: apt install libgl1 libglib2.0-0")
            raise typer.Exit(EXIT_FAILED) from error
        finally:
            for logger in loggers:
                logger.removeHandler(handler)

    return run


def _collect_less() -> None:
    """Imports make many objects and no garbage. Searching them, then and at exit, is a fifth of a short command."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def build_app(description: str, commands: Iterable[Callable[..., None]]) -> typer.Typer:
    """Join commands into one program. Each is named after its function."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(help=description)(_collect_less)
    for command in commands:
        app.command()(_without_traceback(command))
    return app
