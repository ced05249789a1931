"""Run by test_portability.py in another process: match awkward pairs, and print a digest of every result."""

import hashlib

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from stereo.depth import match_with_confidence

digest = hashlib.sha256()


@settings(derandomize=True, deadline=None, database=None, max_examples=120)
@given(
    shape=st.tuples(st.sampled_from([1, 2, 3, 17, 63, 65, 129, 385]), st.integers(1, 90)),
    kind=st.sampled_from(["grey", "colour", "deep", "constant", "white", "strided"]),
    least=st.integers(-100, 100),
    levels=st.none() | st.integers(0, 120),
    preset=st.sampled_from(["fast", "accurate"]),
    box=st.none() | st.tuples(*[st.integers(-20, 140)] * 4),
    masked=st.booleans(),
)
def check_results_are_well_formed(shape, kind, least, levels, preset, box, masked):
    random = np.random.default_rng(shape)
    left = {
        "grey": random.integers(256, size=shape, dtype=np.uint8),
        "colour": random.integers(256, size=(*shape, 3), dtype=np.uint8),
        "deep": random.integers(65536, size=shape, dtype=np.uint16),
        "constant": np.zeros(shape, np.uint8),
        "white": np.full(shape, 65535, np.uint16),
        "strided": random.integers(256, size=(2 * shape[1], shape[0]), dtype=np.uint8).T[::-1, ::2],
    }[kind]
    found = match_with_confidence(
        left,
        np.roll(left, -least - 1, axis=1),
        least,
        None if levels is None else least + levels,
        preset,
        valid=tuple(random.random((2, *shape)) < 0.99) if masked else None,
        boxes=box and [box],
    )
    known = np.isfinite(found.disparity_px)
    assert found.disparity_px.shape == found.confidence.shape == shape
    assert (np.abs(found.disparity_px[known] - np.mean(found.searched)) <= np.ptp(found.searched) / 2 + 1.25).all()
    assert ((found.confidence >= 0) & (found.confidence <= known)).all()
    assert kind not in ("constant", "white") or not known.any()
    digest.update(found.disparity_px.tobytes() + found.confidence.tobytes())


if __name__ == "__main__":
    check_results_are_well_formed()
    print(digest.hexdigest())
