"""`stereo simulate`"""

from pathlib import Path
from typing import Annotated

import typer

from stereo.cli.shell import JsonFlag, OverwriteFlag, parsed, show
from stereo.support.units import parse_length_m


def simulate(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    board: Annotated[
        str | None, typer.Option(help="Render this board, such as chessboard:9x6:25mm, instead of cabinets.")
    ] = None,
    frames: Annotated[int, typer.Option(min=1, help="How many frame sets.")] = 12,
    defects: Annotated[int, typer.Option(min=0, help="How many in each cabinet.")] = 3,
    distance: Annotated[str | None, typer.Option(help="To the cabinets. By default 0.6m to 1m.")] = None,
    cameras: Annotated[int, typer.Option(min=1, max=16)] = 2,
    baseline: Annotated[str, typer.Option(help="Between neighbouring cameras.")] = "80mm",
    width: Annotated[int, typer.Option(min=64, max=4096, help="In pixels. The height is three quarters of it.")] = 960,
    noise: Annotated[float, typer.Option(min=0, help="In grey levels.")] = 2.0,
    seed: Annotated[int, typer.Option(min=0, help="Chooses the scenes. The rig stays the same.")] = 0,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Render a recording of defective cabinets or of a board, with exact ground truth."""
    from stereo import simulation
    from stereo.calibration.boards import parse_board

    baseline_m = parsed(parse_length_m, baseline, "--baseline")
    rig = simulation.stereo_rig(baseline_m=baseline_m, image_size=(width, width * 3 // 4), cameras=cameras)
    if board:
        target = parsed(parse_board, board, "--board")
        poses = simulation.board_poses(rig, target, frames, seed)
        scenes = (simulation.board_scene(target, pose, seed=index) for index, pose in enumerate(poses))
    else:
        distance_m = parsed(parse_length_m, distance, "--distance") if distance else None
        seeds = range(seed * frames, (seed + 1) * frames)
        scenes = (simulation.cabinet_scene(each, distance_m=distance_m, defects=defects) for each in seeds)

    source = simulation.SimulatedSource(rig, scenes, noise=noise, seed=seed)
    frame_sets = simulation.save_simulation(source, output, count=frames, overwrite=overwrite)
    in_sight = sum(len(frame_set["defects"]) for frame_set in frame_sets)
    what = board or f"cabinets with {in_sight} defects in sight"
    result = {"frames": frames, "cameras": list(rig), "defects": in_sight, "output": output}
    show(result, f"Wrote {frames} simulated frame sets of {what} to {output}.", as_json=as_json)
