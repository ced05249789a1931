import json
import shutil
import subprocess

import numpy as np
import pytest
from typer.testing import CliRunner

from stereo import InputError, read_image
from stereo.calibration.boards import parse_board, write_board_pdf
from stereo.cli import app

DOTS_PER_M = 150 / 0.0254


@pytest.mark.skipif(not shutil.which("pdftoppm"), reason="needs poppler-utils")
@pytest.mark.parametrize(
    ("text", "paper", "page_mm"),
    [
        ("chessboard:9x6:25mm", None, (297, 210)),
        ("chessboard:9x6:1in", "Letter", (279.4, 215.9)),
        ("charuco:8x11:24mm:18.75mm:4x4_1000", None, (297, 420)),
        ("charuco:6x4:30mm:22mm:5x5_50:legacy:inverted", None, (297, 210)),
        ("circles:4x11:40mm:15mm:asymmetric", None, (297, 420)),
    ],
)
def test_a_printed_board_is_found_at_its_true_size(tmp_path, text, paper, page_mm):
    board = parse_board(text)
    write_board_pdf(tmp_path / "board.pdf", board, paper=paper)
    subprocess.run(["pdftoppm", "-r", "150", "-gray", "-singlefile", "board.pdf", "page"], cwd=tmp_path, check=True)
    page = read_image(tmp_path / "page.pgm")
    assert np.array(page.shape[::-1]) / DOTS_PER_M * 1000 == pytest.approx(page_mm, abs=0.2)

    sighting = board.sight(page)
    assert sighting.board == board
    found_m = sighting.first_pixels / DOTS_PER_M
    # Poppler draws edges to a quarter of a dot, at both ends of a length.
    np.testing.assert_allclose(found_m - found_m[0], board.points_m[:, :2], atol=0.5 / DOTS_PER_M)


def test_a_board_is_never_shrunk_to_fit(tmp_path):
    with pytest.raises(InputError, match=r"doesn't fit a4.* a3"):
        write_board_pdf(tmp_path / "board.pdf", parse_board("chessboard:9x6:30mm"), paper="a4")
    with pytest.raises(InputError, match="unit"):
        write_board_pdf(tmp_path / "board.pdf", parse_board("chessboard:9x6:30m"))
    assert not list(tmp_path.iterdir())


def test_a_board_too_large_for_any_paper_gets_its_own_page(tmp_path):
    page = write_board_pdf(tmp_path / "board.pdf", parse_board("chessboard:9x6:150mm"))
    assert (page.paper, page.size_m) == ("custom", pytest.approx((1.65, 1.2)))


def test_the_command_writes_once_and_explains_mistakes(tmp_path):
    def run(*arguments):
        return CliRunner().invoke(app, ["board", "-o", str(tmp_path / "плата 1.pdf"), *arguments])

    assert json.loads(run("--json").stdout)["board"] == "chessboard:9x6:25mm"
    written = (tmp_path / "плата 1.pdf").read_bytes()
    assert written.startswith(b"%PDF")
    assert run("circles:7x5:25mm:15mm").exit_code == 1
    assert run("chessboard:9x6:25", "--overwrite").exit_code == 2
    assert (tmp_path / "плата 1.pdf").read_bytes() == written
