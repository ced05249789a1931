import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, stats
from scipy.spatial.distance import cdist

from detection.anomaly.blemishes import blemish
from detection.anomaly.critics import Critics, Examples
from detection.anomaly.describing import LookAlikes
from detection.anomaly.selection import Pool, farthest_points, nearest_distances
from detection.anomaly.threshold import choose_threshold, find_suspects
from detection.card import CELL_PX, MAX_TILE_CELLS, GoodPhotos
from detection.evaluation.overlap import RegionOverlap
from detection.inference.anomalies import by_tiles, find_anomalies

MODEL = GoodPhotos(cells=100, false_alarm_rate=0.02, scored_cells=2)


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


def test_the_interval_holds_the_rate_when_the_suspects_are_sound():
    random, held = np.random.default_rng(0), []
    for scores in np.exp(random.normal(0, 0.05, (200, 200)) + (random.random((200, 200)) < 0.04)):
        suspect = find_suspects(scores)
        threshold = choose_threshold(scores[~suspect], int(np.sum(~suspect)), 0.02, suspects=int(suspect.sum()))
        held.append(0.04 + 0.96 * stats.norm.sf(np.log(threshold.score), 0, 0.05) <= threshold.interval[1])
    assert np.mean(held) >= 0.95


def test_only_a_photo_far_above_the_rest_is_a_suspect():
    scores = np.exp(np.random.default_rng(0).normal(0, 0.05, 200))
    assert np.flatnonzero(find_suspects(np.r_[scores, 1.5, 0.5])).tolist() == [200]


def test_photos_of_one_part_are_look_alikes_but_never_a_whole_kind():
    random = np.random.default_rng(0)
    exposures = random.normal(size=(20, 100)).repeat(3, axis=0) + random.normal(0, 0.5, (60, 100))
    assert sorted(LookAlikes(exposures).of(4)) == [3, 4, 5]
    assert len(LookAlikes(exposures + 9 * (np.arange(60) % 2)[:, None]).of(4)) == 7


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(2, 12), st.integers(2, 12), st.sampled_from([0, 128, 255]))
def test_blemishes_are_marked_where_they_show_and_stay_grey(seed, rows, columns, level):
    canvas = np.full((rows * CELL_PX, columns * CELL_PX, 3), level, np.uint8)
    spoilt, changed = blemish(canvas, np.random.default_rng(seed))
    moved = np.abs(spoilt[..., 0] - float(level)).reshape(rows, CELL_PX, columns, CELL_PX).mean(axis=(1, 3)).ravel()
    assert (canvas == level).all()
    assert (spoilt == spoilt[..., :1]).all()
    assert moved[changed].min(initial=255) > 2
    assert moved[~changed].max(initial=0) < 4


def test_a_critic_learns_nothing_from_its_own_fold():
    """Each fold's blemishes lie along axes of their own."""
    noise, signs = np.random.default_rng(0).normal(size=(4, 300, 32)), 5 * np.eye(2).repeat(16, axis=1)
    sound, blemished = (
        list(noise[:2].astype(np.float16)),
        list((noise[2:] + signs[:, None] - signs[::-1, None]).astype(np.float16)),
    )
    with torch.inference_mode():
        critics = Critics(Examples.join(list(enumerate(sound))), Examples.join(list(enumerate(blemished))), 2)
    for fold in range(2):
        own, other, usual = (
            critics.without(fold)(torch.tensor(one)).mean()
            for one in (blemished[fold], blemished[1 - fold], sound[fold])
        )
        assert max(own, usual) < 0.05 < other


def test_a_raised_background_is_another_subject_but_a_large_defect_is_not():
    model, grid = MODEL.model_copy(update={"strange_score": 0.7}), np.full((10, 10), 0.5, np.float32)
    assert "unlike" in find_anomalies(grid + 0.3, (100, 100), model, 0.5).refusal
    grid[:7] = 2
    seen = find_anomalies(grid, (100, 100), model, 0.5)
    assert (seen.refusal, len(seen)) == (None, 1)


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
    seen = find_anomalies(grid, (400, 300), MODEL, 0.5)
    assert (len(seen) > 0) == (seen.anomaly_score > 1)
    assert (seen.scores > 0.5).all()
    assert ((seen.xyxy >= 0) & (seen.xyxy <= [400, 300, 400, 300])).all()


@pytest.mark.parametrize("strength", [1.3, 3, 10])
def test_an_outline_does_not_grow_with_the_defects_strength(strength):
    grid = np.full((10, 10), 0.5, np.float32)
    grid[2:4, 5:9] = strength
    assert find_anomalies(grid, (200, 100), MODEL, 0.5).xyxy.tolist() == [[100, 20, 180, 40]]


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
