from types import SimpleNamespace

import numpy as np
import pytest

from detection.inference.familiarity import Familiarity
from detection.training.looks import joined_looks, remember_looks

SIDE = 8
PIXELS_AS_LOOK = SimpleNamespace(look=lambda image: image[..., 0].ravel().astype(np.float32))


@pytest.fixture(autouse=True)
def unvaried(monkeypatch):
    monkeypatch.setattr("detection.training.looks._varied", lambda image, _: image)


def photos(kind, count, noise=2, seed=0):
    """Each kind differs much in three ways of its own, and a little in every other."""
    ways, random = np.random.default_rng(kind).normal(0, 15, (3, SIDE * SIDE)), np.random.default_rng([kind, seed + 1])
    looks = 128 + random.normal(size=(count, 3)) @ ways + random.normal(0, noise, (count, SIDE * SIDE))
    return [lambda look=look: look.reshape(SIDE, SIDE, 1) for look in looks]


def refused(looks, readers):
    familiarity = Familiarity(looks)
    return np.mean([familiarity.strangeness(PIXELS_AS_LOOK.look(read())) > 1 for read in readers])


@pytest.mark.parametrize("count", [20, 128])
def test_another_kind_is_refused_though_it_has_the_same_mean_and_spread(count):
    looks = remember_looks(PIXELS_AS_LOOK, photos(0, count))
    assert refused(looks, photos(0, 300, seed=1)) < 0.02
    assert refused(looks, photos(1, 300)) > 0.95


def test_unseen_photos_that_differ_more_widen_the_limit():
    later = photos(0, 300, noise=5, seed=2)
    assert refused(remember_looks(PIXELS_AS_LOOK, photos(0, 100)), later) > 0.5
    assert refused(remember_looks(PIXELS_AS_LOOK, photos(0, 100), photos(0, 100, noise=5, seed=1)), later) < 0.02


def test_joined_looks_know_both_kinds_and_no_third():
    looks = joined_looks([remember_looks(PIXELS_AS_LOOK, photos(kind, 40)) for kind in (0, 1)])
    assert refused(looks, photos(0, 100, seed=1) + photos(1, 100, seed=1)) < 0.02
    assert refused(looks, photos(2, 100)) > 0.8


def test_one_photo_is_familiar_to_itself():
    assert refused(remember_looks(PIXELS_AS_LOOK, photos(0, 1)), photos(0, 1)) == 0


def test_another_colour_is_refused_though_the_network_is_blind_to_it():
    def plain(colour):
        return np.full((SIDE, SIDE, 3), colour, np.uint8)

    grey, green, blue = (120, 120, 120), (30, 120, 30), (30, 60, 200)
    first, second = (remember_looks(PIXELS_AS_LOOK, [lambda c=c: plain(c)]) for c in (grey, green))
    known = [grey, (10, 10, 10), (170, 120, 65)]  # The last is under a lamp.
    assert [Familiarity(first).knows_tint(plain(c)) for c in (*known, green, blue)] == [True] * 3 + [False] * 2
    assert [Familiarity(joined_looks([first, second])).knows_tint(plain(c)) for c in (grey, green, blue)] == [
        True,
        True,
        False,
    ]
    assert Familiarity(first.model_copy(update={"tints": None})).knows_tint(plain(blue))
