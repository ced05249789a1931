import numpy as np
from faster_coco_eval.core import mask as coco_mask
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from matplotlib.path import Path

from detection.patches import Patch

MASKS = arrays(bool, (7, 9))
PLACES = st.integers(-12, 12)


@given(MASKS, PLACES, PLACES)
def test_a_patch_is_its_mask_wherever_it_lies(mask, x, y):
    world = np.zeros((50, 50), bool)
    world[20 + y : 27 + y, 20 + x : 29 + x] = mask
    patch = Patch.cut(mask, (x, y), (10, 8))
    assert np.array_equal(patch, world[20:28, 20:30])
    assert np.array_equal(Patch.cut(world).within((18, 15, 31, 26)), world[15:26, 18:31])


@given(MASKS, MASKS)
def test_a_union_holds_both(first, second):
    assert np.array_equal(Patch.union([Patch.cut(first), Patch.cut(second)]), first | second)


@given(MASKS)
def test_run_lengths_are_those_that_coco_decodes(mask):
    code = coco_mask.frPyObjects({"size": [7, 9], "counts": Patch.cut(mask).runs()}, 7, 9)
    assert np.array_equal(coco_mask.decode(code), mask)


def test_a_short_break_does_not_end_a_region():
    mask = np.zeros((5, 60), bool)
    mask[2, :10] = mask[2, 14:30] = mask[2, 35:] = True
    assert [region.box for region in Patch.cut(mask).regions()] == [(0, 2, 30, 3), (35, 2, 60, 3)]


@given(MASKS)
def test_its_polygon_holds_exactly_its_pixels_with_all_holes_and_pieces(mask):
    assert np.array_equal(Patch.fill(Patch.cut(mask).polygon(), (9, 7)), mask)


def test_the_polygon_of_thousands_of_specks_holds_them_all():
    mask = np.random.default_rng(0).random((150, 200)) < 0.2
    assert np.array_equal(Patch.fill(Patch.cut(mask).polygon(), (200, 150)), mask)


@given(st.integers(0, 10_000))
def test_a_polygon_holds_the_pixels_whose_centres_lie_in_it(seed):
    corners = np.random.default_rng(seed).uniform(-5, 25, (3, 2))
    inside = Path(corners).contains_points(np.mgrid[:16, :20][::-1].reshape(2, -1).T + 0.5)
    assert np.array_equal(Patch.fill(corners, (20, 16)), inside.reshape(16, 20))
