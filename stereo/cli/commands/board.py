from pathlib import Path
from typing import Annotated

import typer

from stereo.cli.shell import JsonFlag, OverwriteFlag, parsed, show


def board(
    description: Annotated[
        str,
        typer.Argument(
            metavar="[BOARD]",
            help="chessboard:9x6:25mm (inner corners), charuco:8x11:24mm:18mm:4x4_1000 (squares), "
            "aprilgrid:6x6:88mm:0.3 (tags) or circles:10x7:25mm:15mm.",
        ),
    ] = "chessboard:9x6:25mm",
    output: Annotated[Path, typer.Option("--output", "-o", help="The PDF to write.")] = Path("board.pdf"),
    paper: Annotated[
        str | None, typer.Option(help="a4 to a0, letter or tabloid. By default, the smallest A size that fits.")
    ] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Write a calibration board as a PDF at true scale."""
    from stereo.calibration.boards import parse_board, write_board_pdf

    target = parsed(parse_board, description, "BOARD")
    page = write_board_pdf(output, target, paper=paper, overwrite=overwrite)
    width_m, height_m = page.size_m
    show(
        {"path": output, "board": str(target), "paper": page.paper, "page_size_m": page.size_m},
        f"Wrote {output}: {page.paper.capitalize()}, {width_m * 1000:.0f} x {height_m * 1000:.0f} mm.\n"
        f"Print it at 100% and fix it to something flat. {page.check}\n"
        f"Then calibrate with --board {target}",
        as_json=as_json,
    )
