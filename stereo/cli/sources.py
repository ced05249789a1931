"""The options of every command that reads frame sets, and the source that they describe."""

import dataclasses
import enum
import functools
import inspect
import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stereo.cli.camera_options import SETTING_OPTIONS, parse_seconds, parse_settings, parse_size
from stereo.cli.interrupts import until_interrupted
from stereo.support.errors import InputError

if TYPE_CHECKING:
    from stereo.calibration.boards import Board
    from stereo.capture import Source

log = logging.getLogger(__name__)

SIMULATED_CABINETS = 6
SIMULATED_POSES = 60

_GENICAM_OPTIONS = {"rate", "max_skew", "timeout", "trigger", "projector", "link_gbps", *SETTING_OPTIONS}
# The options that each kind of source takes, besides --frames.
_OPTIONS_OF = {
    "folder": {"split", "camera", "bit_depth", "max_skew"},
    "basler": _GENICAM_OPTIONS,
    "gentl": _GENICAM_OPTIONS - {"pfs"} | {"producer"},
    "uvc": {"rate", "max_skew", "timeout", "split", "resolution"},
    "simulate": set(),
}


class Split(enum.StrEnum):
    SIDE_BY_SIDE = "side-by-side"
    TOP_BOTTOM = "top-bottom"


def _option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


Repeated = list[str] | None


@dataclasses.dataclass(frozen=True)
class SourceOptions:
    """What the user typed about where frames come from."""

    folder: Annotated[
        Path | None,
        typer.Argument(metavar="FOLDER", help="A recording, a bag, or images or videos. Omit it for cameras."),
    ] = None
    camera: Annotated[Repeated, _option("NAME=GLOB", "A camera's files in FOLDER, or topic. Repeat for each.")] = None
    split: Annotated[Split | None, typer.Option(help="Each image holds both views.")] = None
    bit_depth: Annotated[
        int | None, typer.Option(min=8, max=16, help="The bits that the sensor fills in 16-bit files.")
    ] = None
    basler: Annotated[Repeated, _option("NAME=SERIAL", "A Basler camera. Repeat for each camera.")] = None
    gentl: Annotated[Repeated, _option("NAME=SERIAL", "Any GenICam camera, through --producer. Repeat for each.")] = (
        None
    )
    producer: Annotated[Path | None, _option("FILE", "The .cti file of the driver of the --gentl cameras.")] = None
    uvc: Annotated[Repeated, _option("NAME=ID", "A webcam, as `stereo devices` lists it. Repeat for each.")] = None
    simulate: Annotated[bool, typer.Option("--simulate", help="Use the simulated rig of `stereo simulate`.")] = False
    frames: Annotated[int | None, typer.Option(min=1, help="Stop after this many frame sets.")] = None
    rate: Annotated[float | None, typer.Option(min=0.001, help="Cameras: frame sets a second.")] = None
    max_skew: Annotated[str | None, _option("TIME", "Cameras, bags: drop sets further apart, such as 2ms.")] = None
    timeout: Annotated[str | None, _option("TIME", "Cameras: the longest wait for a set. By default 10s.")] = None
    resolution: Annotated[str | None, _option("WxH", "Webcams: the size of the whole image.")] = None
    trigger: Annotated[
        str | None, _option("KIND", "GenICam: software (the default), line:Line1, leader:Line2:Line1, ptp or free.")
    ] = None
    exposure: Annotated[Repeated, _option("[NAME=]TIME", "GenICam: such as 5ms. NAME= is for one camera.")] = None
    gain: Annotated[Repeated, _option("[NAME=]GAIN", "GenICam: such as 6dB, or 300raw on older ones.")] = None
    region: Annotated[Repeated, _option("[NAME=]WxH+X+Y", "GenICam: part of the sensor, in binned pixels.")] = None
    binning: Annotated[Repeated, _option("[NAME=]N", "GenICam: join N x N pixels.")] = None
    pixel_format: Annotated[Repeated, _option("[NAME=]FORMAT", "GenICam: such as Mono8, Mono12p or BayerRG8.")] = None
    white_balance: Annotated[Repeated, _option("[NAME=]R:G:B", "GenICam: ratios, once or continuous.")] = None
    pfs: Annotated[Repeated, _option("[NAME=]FILE", "Basler: settings saved by the pylon Viewer.")] = None
    set_nodes: Annotated[Repeated, _option("[NAME.]NODE=VALUE", "GenICam: any other setting.", "--set")] = None
    strobe: Annotated[Repeated, _option("[NAME=]LINE", "GenICam: an output, high during exposure; or LINE:low.")] = None
    projector: Annotated[str | None, _option("LINE", "GenICam: the output that lights a pattern for depth.")] = None
    link_gbps: Annotated[float | None, typer.Option(min=0.01, help="GenICam: the speed of the computer's port.")] = None

    def open(self, board: "Board | None" = None, *, one_camera: bool = False) -> "Source":
        """Open the source, for a `with` block. Ctrl-C ends live cameras' sets.

        Given a `board`, live cameras and the simulator yield only the views worth calibrating on.
        With `one_camera`, all the files of a folder are one camera's.
        """
        source = self.connect(board, one_camera=one_camera)
        if source.live:
            source = source.through(until_interrupted)
        if board is not None and self.folder is None:
            from stereo.guidance import Guide

            source = Guide(board).select(source)
        elif source.live and self.frames is None:
            log.info("Reading the cameras until you press Ctrl-C.")
        return source.take(self.frames) if self.frames else source

    def connect(self, board: "Board | None" = None, *, one_camera: bool = False) -> "Source":
        """Open the source itself, without `frames` applied. The simulator shows `board`, or else cabinets."""
        from stereo import capture

        match self._kind():
            case "folder":
                cameras = by_name(self.camera, "--camera")
                return capture.Recording(
                    self.folder or "",
                    split=self.split,
                    cameras=cameras,
                    one_camera=one_camera,
                    bit_depth=self.bit_depth,
                    max_skew_s=self._timing().get("max_skew_s"),
                )
            case "basler" | "gentl" as kind:
                try:
                    return self._genicam(by_name(self.basler or self.gentl, f"--{kind}"))
                except InputError as error:
                    raise typer.BadParameter(str(error)) from error
            case "uvc":
                size = parse_size(self.resolution, "--resolution") if self.resolution else None
                return capture.UvcSource(by_name(self.uvc, "--uvc"), split=self.split, size=size, **self._timing())
        return _simulated(board, self.frames)

    def _genicam(self, serials: dict[str, str]) -> "Source":
        from stereo import capture

        settings = parse_settings(vars(self), list(serials))
        options = {"projector": self.projector, "link_gbps": self.link_gbps, **self._timing()}
        if self.basler:
            return capture.BaslerSource(serials, settings, trigger=self.trigger or "software", **options)
        if self.producer is None:
            raise InputError("--gentl needs --producer, the .cti file of the cameras' driver.")
        return capture.GentlSource(serials, settings, producer=self.producer, trigger=self.trigger, **options)

    def _kind(self) -> str:
        given = {name for name, value in vars(self).items() if value} - {"frames"}
        kinds = [kind for kind in _OPTIONS_OF if kind in given]
        if len(kinds) != 1:
            raise typer.BadParameter("Give one source: a FOLDER, --basler, --gentl, --uvc or --simulate.")
        if stray := sorted(given - {kinds[0]} - _OPTIONS_OF[kinds[0]]):
            raise typer.BadParameter(f"{_as_typed(stray[0])} doesn't apply to {_as_typed(kinds[0])}. Leave it out.")
        return kinds[0]

    def _timing(self) -> dict[str, Any]:
        times = {name: getattr(self, name) for name in ("max_skew", "timeout")}
        seconds = {f"{name}_s": parse_seconds(text, _as_typed(name)) for name, text in times.items() if text}
        return {"rate_hz": self.rate, **seconds}


def _as_typed(field: str) -> str:
    return {"folder": "a FOLDER", "set_nodes": "--set"}.get(field, "--" + field.replace("_", "-"))


def _simulated(board: "Board | None", frames: int | None) -> "Source":
    from stereo import simulation

    rig = simulation.stereo_rig()
    if board is None:
        count = frames or SIMULATED_CABINETS
        return simulation.SimulatedSource(rig, map(simulation.cabinet_scene, range(count))).take(count)
    poses = simulation.board_poses(rig, board, SIMULATED_POSES)
    return simulation.SimulatedSource(rig, (simulation.board_scene(board, pose) for pose in poses))


def by_name(assignments: list[str] | None, option: str) -> dict[str, str]:
    """Read the values of an option that is repeated as NAME=VALUE."""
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
