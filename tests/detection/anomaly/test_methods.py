import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.distance import cdist

from detection.anomaly.describing import LookAlikes
from detection.anomaly.selection import Pool, farthest_points, nearest_distances
from detection.anomaly.threshold import choose_threshold, find_suspects
from detection.card import CELL_PX, MAX_TILE_CELLS
from detection.evaluation.overlap import RegionOverlap
from detection.inference.anomalies import by_tiles, find_anomalies


def test_picks_cover_the_points_as_well_as_picking_one_at_a_time():
    points = np.random.default_rng(0).standard_t(3, (2000, 8)).astype(np.float32)
    nearest = cdist(points[:1], points)[0]
    for _ in range(99):
        nearest = np.minimum(nearest, cdist(points[[nearest.argmax()]], points)[0])
    entries = points[farthest_points(points, 100)]
    assert nearest_distances(points, entries) ** 2 == pytest.approx(cdist(points, entries).min(axis=1) ** 2, abs=0.01)
    assert nearest_distances(points, entries).max() < 1.06 * nearest.max()


def test_a_pool_stays_small_and_keeps_a_rare_cell_among_copies():
    pool = Pool(10)
    for photo in range(200):
        pool.add(np.full((7, 4), 5.0 if photo == 17 else 1.0), photo)
    cells, photos = pool.thinned()
    assert len(cells) <= 10
    assert 17 in photos


@pytest.mark.parametrize(("count", "tail"), [(4, None), (8, None), (60, 3), (300, 3)])
def test_the_threshold_keeps_its_rate_and_the_interval_holds_it(count, tail):
    """With enough photos, also when the scores have a heavy tail."""
    random, rates, held = np.random.default_rng(0), [], []

    def draw(size):
        return np.exp(0.1 * (random.standard_t(tail, size) if tail else random.normal(size=size)))

    unseen = draw(20_000)
    for _ in range(400):
        threshold = choose_threshold(draw(count), count, 0.02)
        rates.append(np.mean(unseen > threshold.score))
        held.append(threshold.interval[0] <= rates[-1] <= threshold.interval[1])
    assert 0.012 < np.mean(rates) < 0.026
    assert np.mean(held) >= 0.95


def test_only_a_photo_far_above_the_rest_is_a_suspect():
    scores = np.exp(np.random.default_rng(0).normal(0, 0.05, 200))
    assert np.flatnonzero(find_suspects(np.r_[scores, 1.5, 0.5])).tolist() == [200]


def test_photos_of_one_part_are_look_alikes_but_never_a_whole_kind():
    random = np.random.default_rng(0)
    exposures = random.normal(size=(20, 100)).repeat(3, axis=0) + random.normal(0, 0.5, (60, 100))
    assert sorted(LookAlikes(exposures).of(4)) == [3, 4, 5]
    assert len(LookAlikes(exposures + 9 * (np.arange(60) % 2)[:, None]).of(4)) == 7


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(2, 130), st.integers(2, 130))
def test_tiles_answer_for_every_cell_once(rows, columns):
    cells = np.random.default_rng(0).integers(0, 256, (rows, columns), np.uint8)

    def run(tile):
        assert max(tile.shape) <= MAX_TILE_CELLS * CELL_PX
        return tile[::CELL_PX, ::CELL_PX].ravel()

    assert (by_tiles(cells.repeat(CELL_PX, 0).repeat(CELL_PX, 1), run) == cells).all()


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.floats(0.05, 0.6))
def test_an_image_has_boxes_exactly_when_its_score_passes_1(seed, spread):
    grid = np.random.default_rng(seed).uniform(0.5, 0.55 + spread, (6, 8)).astype(np.float32)
    seen = find_anomalies(grid, (400, 300), 0.5, None)
    assert (len(seen) > 0) == (seen.anomaly_score > 1)
    assert (seen.scores > 0.5).all()
    assert ((seen.xyxy >= 0) & (seen.xyxy <= [400, 300, 400, 300])).all()


@pytest.mark.parametrize("strength", [1.3, 3, 10])
def test_an_outline_does_not_grow_with_the_defects_strength(strength):
    grid = np.full((10, 10), 0.5, np.float32)
    grid[2:4, 5:9] = strength
    assert find_anomalies(grid, (200, 100), 0.5, None).xyxy.tolist() == [[100, 20, 180, 40]]


def test_aupro_agrees_with_its_definition():
    random, overlap = np.random.default_rng(0), RegionOverlap()
    masks = ndimage.gaussian_filter(random.normal(size=(3, 40, 40)), (0, 2, 2)) > 0.2
    maps = (random.uniform(0.5, 1, masks.shape) + 0.2 * masks).astype(np.float32)
    regions = []
    for scores, mask in zip(maps, masks, strict=True):
        overlap.add(scores, mask)
        labels, count = ndimage.label(mask, np.ones((3, 3)))
        regions += [scores[labels == label] for label in range(1, count + 1)]
    thresholds = np.quantile(maps[~masks], 1 - np.linspace(0, 0.3, 200))
    expected = np.mean([(region[:, None] > thresholds).mean() for region in regions])
    assert overlap.area == pytest.approx(expected, abs=0.003)
