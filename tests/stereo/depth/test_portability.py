import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from numba.core.dispatcher import Dispatcher

import stereo
from stereo.depth.matching.simd import LANES, load
from stereo.depth.matching.tiles import plan_tiles


def match_awkward_pairs(**environment):
    script = Path(__file__).with_name("awkward_pairs.py")
    finished = subprocess.run([sys.executable, script], env=os.environ | environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished


def test_a_generic_processor_with_bounds_checks_gives_the_same_output(tmp_path, shifted_pair):
    stereo.match(*shifted_pair(3), 0, 8, "accurate")
    stereo.match(*shifted_pair(3), 0, 8, "fast")
    native = match_awkward_pairs()
    generic = match_awkward_pairs(NUMBA_CPU_NAME="generic", NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=str(tmp_path))
    assert generic.stdout == native.stdout
    assert generic.stderr.count("Compiling") == 1
    assert "Compiling" not in native.stderr


def test_bounds_checks_cover_the_last_lane():
    @njit(boundscheck=True)
    def read(array, start):
        load(array, (start,))

    read(np.zeros(LANES + 1, np.uint8), 1)
    for start in (2, -1):
        with pytest.raises(IndexError):
            read(np.zeros(LANES + 1, np.uint8), start)


def test_one_compilation_serves_every_size_range_and_depth(shifted_pair):
    for size, levels, dtype in [((50, 30), 4, np.uint8), ((333, 401), 300, np.uint16), ((1, 1), 9, np.uint8)]:
        for preset in ("fast", "accurate"):
            stereo.match(*(image.astype(dtype) for image in shifted_pair(3, size)), -2, levels, preset)
    modules = [module for name, module in sys.modules.items() if name.startswith("stereo.depth.matching.")]
    kernels = [each for module in modules for each in vars(module).values() if isinstance(each, Dispatcher)]
    assert max(len(each.signatures) for each in kernels if each.targetoptions.get("nogil")) == 1


@given(
    st.integers(1, 300), st.integers(1, 5000), st.none() | st.lists(st.tuples(*[st.floats(-0.1, 1.1)] * 4), max_size=6)
)
def test_tiles_cover_what_was_asked_exactly_once(width, height, shares):
    boxes = None if shares is None else np.reshape(shares, (-1, 4)) * ([width, height] * 2)
    covered = np.zeros((height, width), int)
    for tile in plan_tiles((width, height), boxes):
        assert len(tile.rows) % 128 == 0
        assert tile.rows.start <= tile.kept_rows.start < tile.kept_rows.stop <= tile.rows.stop
        covered[np.ix_(tile.kept_rows, tile.kept_columns)] += 1
    assert covered.max() <= 1
    for left, top, right, bottom in [(0, 0, width, height)] if boxes is None else boxes.clip(0).astype(int):
        assert covered[top:bottom, left:right].all()
