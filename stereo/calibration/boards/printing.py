"""Boards as PDF files at true scale."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from stereo.calibration.boards.artwork import Artwork
from stereo.calibration.boards.board import Board, in_mm
from stereo.support.errors import InputError
from stereo.support.files import PathLike, atomic_file
from stereo.support.units import METRES_PER_UNIT

PAPERS_M = {
    "a4": (0.210, 0.297),
    "a3": (0.297, 0.420),
    "a2": (0.420, 0.594),
    "a1": (0.594, 0.841),
    "a0": (0.841, 1.189),
    "letter": (0.2159, 0.2794),
    "tabloid": (0.2794, 0.4318),
}
MAX_PAGE_M = 5.08
"""200 inches, the largest page that every PDF reader opens."""

# Printers can't reach the paper's edge, and the caption sits between that strip and the print.
_UNPRINTABLE_M, _CAPTION_M = 0.005, 0.006


class Page(NamedTuple):
    """The sheet that a board was laid out on."""

    paper: str
    size_m: tuple[float, float]
    check: str
    """What to measure on the print, to be sure of its scale."""


def write_board_pdf(path: PathLike, board: Board, *, paper: str | None = None, overwrite: bool = False) -> Page:
    """Write a board as a one-page vector PDF, with a caption that names it.

    Args:
        paper: One of `PAPERS_M`. By default, the smallest A size that fits, or else a page cut to size.
    """
    if Path(path).suffix.lower() != ".pdf":
        raise InputError(f"{path} is not named like a PDF. End its name in .pdf.")
    artwork = board.artwork
    span_m = in_mm(board.points_m[board.grid_size[0] - 1, 0]).replace("mm", " mm")
    check = f"A row's first and last {board.point_name}s must be {span_m} apart."
    page = Page(*_choose_paper(board, artwork, paper), check)
    with atomic_file(path, overwrite=overwrite) as draft:
        _draw(draft, artwork, page, f"{board}\nPrint at 100%, not fitted to the page. {check}")
    return page


def _choose_paper(board: Board, artwork: Artwork, paper: str | None) -> tuple[str, tuple[float, float]]:
    sheet = np.ptp(np.reshape(artwork.sheet, (2, 2)), axis=0)
    clear = 2 * np.array([_UNPRINTABLE_M, _UNPRINTABLE_M + _CAPTION_M])
    needed = np.maximum(sheet, artwork.ink_size_m + clear) - 1e-9
    size_text = "{:.0f} x {:.0f} mm".format(*needed * 1000)
    fitting = {}
    for name, (short, long) in PAPERS_M.items():
        turns = [(long, short), (short, long)] if sheet[0] > sheet[1] else [(short, long), (long, short)]
        if size := next((size for size in turns if (needed <= size).all()), None):
            fitting[name] = size
    if paper is None:
        if needed.max() > MAX_PAGE_M:
            raise InputError(f"{board} needs {size_text}, more than a PDF page holds. Check the unit of its lengths.")
        return next(iter(fitting.items()), ("custom", (float(needed[0]), float(needed[1]))))
    name = paper.strip().lower()
    if name not in PAPERS_M:
        raise InputError(f"{paper!r} is not a paper size. Use one of {', '.join(PAPERS_M)}.")
    if name not in fitting:
        larger = f"use {' or '.join(list(fitting)[:2])}" if fitting else "name no paper"
        raise InputError(f"{board} needs {size_text}, and doesn't fit {name}. Make the board smaller, or {larger}.")
    return name, fitting[name]


def _draw(path: Path, artwork: Artwork, page: Page, caption: str) -> None:
    # Here, since matplotlib takes longer to load than the rest of the package.
    from matplotlib.figure import Figure
    from matplotlib.patches import PathPatch, Rectangle
    from matplotlib.path import Path as Outline

    (width, height), (left, top, right, bottom) = page.size_m, artwork.sheet
    figure = Figure(figsize=(width / METRES_PER_UNIT["in"], height / METRES_PER_UNIT["in"]))
    axes = figure.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[])
    axes.set_xlim((left + right - width) / 2, (left + right + width) / 2)
    axes.set_ylim((top + bottom + height) / 2, (top + bottom - height) / 2)
    if artwork.inverted:
        axes.add_patch(Rectangle((left, top), right - left, bottom - top, facecolor="black", linewidth=0))
    # One path, so that no hairline shows between the cells of a marker.
    rectangles = Outline.make_compound_path_from_polys(artwork.rectangles[:, [[0, 1], [2, 1], [2, 3], [0, 3]]])
    shapes = Outline.make_compound_path(rectangles, *(Outline.circle((x, y), radius) for x, y, radius in artwork.discs))
    axes.add_artist(PathPatch(shapes, facecolor="white" if artwork.inverted else "black", linewidth=0, snap=False))
    figure.text(0.5, _UNPRINTABLE_M / height, caption, ha="center", va="bottom", fontsize=6, color="0.3")
    figure.savefig(path, format="pdf", bbox_inches=figure.bbox_inches, metadata={"CreationDate": None})
