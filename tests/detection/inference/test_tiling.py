import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detection import Detections
from detection.boxes import areas, intersections
from detection.inference.tiling import OVERLAP, detect_in_tiles, tile_windows

SIZE, TILE = (4000, 3000), (640, 512)


def test_a_defect_on_a_seam_a_door_and_two_screws_each_appear_once(patch_detector, paint):
    first = tile_windows(SIZE, TILE)[0]
    defect = (first[2] - 6, first[3] - 6, first[2] + 6, first[3] + 6)
    screws = [(first[2] - 22, 1500, first[2] - 2, 1520), (first[2] + 2, 1500, first[2] + 22, 1520)]
    door = (2000, 1000, 3500, 2500)
    detector, image = patch_detector(), paint(SIZE, red=[defect, *screws], green=[door])
    seen = detector(image)
    assert sorted(seen.class_names) == ["green", "red", "red", "red"]
    for box, tolerance_px in [(defect, 2), (screws[0], 2), (screws[1], 2), (door, 13)]:
        assert (np.abs(seen.xyxy - box).max(axis=1) <= tolerance_px).sum() == 1
    assert np.abs(detector(image, tile=False).xyxy - defect).max(axis=1).min() > 100


def test_a_crack_too_thin_for_the_whole_image_is_joined_from_its_pieces(patch_detector, paint):
    crack = (300, 700, 2500, 706)
    assert patch_detector()(paint(SIZE, red=[crack])).xyxy == pytest.approx(np.array([crack]), abs=2)


def test_memory_beyond_the_image_stays_small(patch_detector):
    image = np.zeros((3648, 5472), np.uint16)
    tracemalloc.start()
    patch_detector()(image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < image.nbytes / 8


@given(st.tuples(st.integers(1, 5000), st.integers(1, 5000)))
def test_tiles_cover_the_image_and_overlap(size):
    windows = np.array(tile_windows(size, TILE))
    for axis in (0, 1):
        starts, ends = np.unique(windows[:, axis]), np.unique(windows[:, axis + 2])
        assert (starts[0], ends[-1]) == (0, size[axis])
        assert (ends[:-1] - starts[1:] >= OVERLAP * TILE[axis] - 1).all()


@given(st.integers(0, 10_000), st.booleans())
def test_objects_of_every_size_are_found_once(seed, whole_image_sees):
    random, truth = np.random.default_rng(seed), np.empty((0, 4))
    for sides in np.exp(random.uniform(np.log(12), np.log(1500), (60, 2))):
        corner = random.uniform(0, SIZE - sides)
        box = np.array([[*corner, *(corner + sides)]])
        truth = truth if intersections(box, truth).any() else np.vstack([truth, box])

    def detect(window):
        visible = truth.clip(np.tile(window[:2], 2), np.tile(window[2:], 2))
        visible = visible[(areas(visible) > 0) & (whole_image_sees or window != (0, 0, *SIZE))]
        count = len(visible)
        return Detections(visible, random.uniform(0.5, 1, count), np.zeros(count), ["a"] * count)

    seen = detect_in_tiles(detect, SIZE, TILE)
    assert len(seen) == len(truth)
    assert np.abs(seen.xyxy[:, None] - truth).max(axis=2).min(axis=0).max() < 0.01


def looks_at(box, scores):
    """Passes that each give one box the next score, if they hold all of it. None is for not finding it."""
    remaining = iter(scores)

    def detect(window):
        score = (
            next(remaining) if intersections(np.array([box]), np.array([window])) == areas(np.array([box])) else None
        )
        return Detections([box], [score], [0], ["a"]) if score else Detections.empty()

    return detect


@pytest.mark.parametrize(("scores", "joint"), [((0.8, 0.6), 0.7), ((0.8, None), 0.4)])
def test_two_tiles_that_see_a_place_equally_well_share_its_score(scores, joint):
    seen = detect_in_tiles(looks_at((490, 200, 510, 220), [*scores, None]), (1000, 512), TILE)
    assert seen.scores == pytest.approx([joint])


@pytest.mark.parametrize("familiar", [False, True])
def test_the_whole_image_overrules_a_tile_only_if_the_model_knows_such_views(familiar):
    seen = detect_in_tiles(looks_at((50, 50, 300, 300), [None, 0.9]), (1000, 512), TILE, lambda: familiar)
    assert seen.scores.tolist() == pytest.approx([0.9] * familiar)
