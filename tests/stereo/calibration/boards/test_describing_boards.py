import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereo import InputError
from stereo.calibration import Charuco, Chessboard, CircleGrid, parse_board

sizes = st.tuples(st.integers(3, 14), st.integers(3, 14))
lengths_m = st.integers(100, 9999).map(lambda hundredths_mm: hundredths_mm / 1e5)
boards = st.one_of(
    st.builds(Chessboard, sizes, lengths_m),
    st.builds(
        Charuco, sizes, st.just(0.03), st.just(0.0225), st.just("5x5_100"), legacy=st.booleans(), inverted=st.booleans()
    ),
    st.builds(CircleGrid, sizes, st.just(0.04), st.just(0.015), asymmetric=st.booleans()),
)


@given(boards)
def test_a_board_reads_back_from_its_own_text(board):
    again = parse_board(str(board))
    assert str(again) == str(board)
    np.testing.assert_allclose(again.points_m, board.points_m, rtol=1e-12)


@given(boards)
def test_each_symmetry_is_a_turn_of_the_board(board):
    points = (board.points_m - board.points_m.mean(axis=0))[:, :2] @ [1, 1j]
    assert board.symmetries[0].tolist() == list(range(len(points)))
    for order in board.symmetries:
        assert any(np.allclose(points[order], points * turn) for turn in (1, 1j, -1, -1j))


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("chessboard:9x6:25mm", 2),
        ("chessboard:7x7:25mm", 4),
        ("charuco:8x8:24mm:18mm:4x4_50", 1),
        ("circles:10x8:25mm:15mm", 2),
        ("circles:4x11:40mm:15mm:asymmetric", 1),
        ("circles:4x10:40mm:15mm:asymmetric", 2),
    ],
)
def test_symmetries_are_all_listed(text, count):
    assert len(parse_board(text).symmetries) == count


@pytest.mark.parametrize("text", ["Chessboard:9X6:2,5 cm", " chessboard : 9 \N{MULTIPLICATION SIGN} 6 : 0.025m "])
def test_boards_are_read_as_people_type_them(text):
    assert parse_board(text) == Chessboard(inner_corners=(9, 6), square_m=0.025)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("chessboard:9x6:25", "unit"),
        ("chessboard:9x6", "chessboard:9x6:25mm"),
        ("chessboard:9:25mm", "columns x rows"),
        ("chessboard:2x6:25mm", "from 3 to 200"),
        ("chessboard:9x6:0mm", "positive"),
        ("charuco:8x11:18mm:24mm:4x4_50", "smaller than its square"),
        ("charuco:8x11:24mm:18mm:9x9", "4x4_50"),
        ("charuco:20x20:24mm:18mm:4x4_50", "200 markers"),
        ("circles:10x8:15mm:25mm", "pitch first"),
    ],
)
def test_a_mistyped_board_is_refused_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_board(text)


@pytest.mark.parametrize("squares", [(8, 6), (7, 6), (8, 5), (5, 7)])
@pytest.mark.parametrize("legacy", [False, True])
def test_a_charuco_print_equals_opencvs(squares, legacy):
    board = Charuco(squares, 0.04, 0.03, "DICT_4X4_50", legacy=legacy)
    theirs = cv2.aruco.CharucoBoard(squares, 0.04, 0.03, board.markers)
    theirs.setLegacyPattern(legacy)
    ours = board.pattern(2000).image[40:-40, 40:-40]
    np.testing.assert_array_equal(ours, theirs.generateImage(ours.shape[::-1]))


def test_a_pattern_keeps_edges_between_pixels():
    board = Chessboard((4, 3), 0.025)
    image, origin_m = board.pattern(777)
    assert origin_m == pytest.approx((-0.0375, -0.0375))
    row = 1 - image[round(0.025 * 777)] / 255
    assert row.sum() == pytest.approx(3 * 0.025 * 777, abs=0.02)
    assert np.average(np.arange(len(row)) + 0.5, weights=row) == pytest.approx(0.075 * 777, abs=0.02)
