"""The options of every command that reads frame sets, and the source that they describe."""

import dataclasses
import enum
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from stereo.calibration.boards import Board
    from stereo.capture import Source


class Split(enum.StrEnum):
    SIDE_BY_SIDE = "side-by-side"
    TOP_BOTTOM = "top-bottom"


@dataclasses.dataclass(frozen=True)
class SourceOptions:
    """What the user typed about where frames come from."""

    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[FOLDER]", help="A recording, or a folder of images or videos. Omit it for cameras."),
    ] = None
    split: Annotated[Split | None, typer.Option(help="Each image holds both views.")] = None
    camera: Annotated[
        list[str] | None, typer.Option(metavar="NAME=GLOB", help="A camera's files in FOLDER. Repeat for each camera.")
    ] = None

    def open(self, board: "Board | None" = None) -> "Source":
        """Open the source, for a `with` block. Given a `board`, live cameras yield only views worth calibrating on."""
        from stereo.capture import Recording

        if self.folder is None:
            raise typer.BadParameter("Give a folder of images.", param_hint="FOLDER")
        return Recording(self.folder, split=self.split, cameras=_by_name(self.camera, "--camera"))


def _by_name(assignments: list[str] | None, option: str) -> dict[str, str]:
    named: dict[str, str] = {}
    for text in assignments or []:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise typer.BadParameter(f"{text!r} needs a camera's name and a value, as in left=...", param_hint=option)
        if name in named:
            raise typer.BadParameter(f"Two cameras are named {name!r}.", param_hint=option)
        named[name] = value
    return named


def takes_source(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's first parameter, a `SourceOptions`, with FOLDER and the source options."""
    shared = list(inspect.signature(SourceOptions).parameters.values())
    own = list(inspect.signature(command).parameters.values())[1:]
    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *shared)]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        command(SourceOptions(**{parameter.name: given.pop(parameter.name) for parameter in shared}), **given)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
