import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stereo.capture import FrameInfo, Losses
from stereo.capture.sync import DeviceClock, Frame, FrameCounter, Synchroniser


@given(st.integers(1, 65_535), st.lists(st.integers(1, 5000), min_size=1, max_size=40))
def test_a_count_runs_on_through_the_wrap_of_gige_ids(first_id, steps):
    counter = FrameCounter(65_535)
    counter.advance(first_id)
    skipped = [counter.advance((first_id - 1 + sent) % 65_535 + 1) for sent in np.cumsum(steps).tolist()]
    assert skipped == [step - 1 for step in steps]
    assert counter.number == sum(steps)


def test_offset_drifting_wrapping_clocks_still_pair_after_hours():
    random, host = np.random.default_rng(0), [100.0]

    def camera(offset_s, drift, tick_hz, period):
        def ticks(at_s):
            return round((at_s * (1 + drift) + offset_s) * tick_hz) % period

        def latch():
            host[0] += random.uniform(1e-4, 3e-4)
            value = ticks(host[0])
            host[0] += random.uniform(1e-4, 3e-4) + 0.03 * (random.random() < 0.1)
            return value

        return ticks, DeviceClock(latch, tick_hz, period, now=lambda: host[0])

    cameras = {"left": camera(0, 0, 10**9, 2**64), "right": camera(5, 50e-6, 125_000_000, 2**32)}
    losses, paired = Losses(), []
    pairs = Synchroniser(list(cameras), losses, 0.004, "device")
    waiting = {name: [] for name in cameras}
    for burst in range(1500):  # Four hours of three frames, 10 ms apart, every ten seconds.
        start_s = host[0] = host[0] + 10
        host[0] += 0.05
        for name, (ticks, clock) in cameras.items():
            for index in range(3):
                if (name, burst % 50, index) != ("right", 7, 1):
                    time_s = clock.host_s(ticks(start_s + 0.01 * index))
                    waiting[name].append(Frame(3 * burst + index, FrameInfo(), time_s))
        while all(waiting[name] for name in pairs.wanting):
            for name in pairs.wanting:
                pairs.add(name, waiting[name].pop(0))
            paired += filter(None, [pairs.pop()])
    assert all(frames["left"] == frames["right"] == int(frames.key) for frames in paired)
    assert (len(paired), losses.dropped, losses.missing) == (4500 - 30, 30, {"right": 30})
    assert {frames.clock for frames in paired} == {"device"}
    assert np.median([frames.skew_s for frames in paired]) == pytest.approx(0, abs=1e-4)
