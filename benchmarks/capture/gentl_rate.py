"""Sets a second from two cameras of GenICam's virtual producer: ours beside a bare Harvesters loop, and a soak."""

import random
import statistics
import sys
import time
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

import cv2
import genicam
import psutil

PRODUCER = Path(genicam.__file__).with_name("viky.cti")
RATES_HZ, WARM_UP, SECONDS, ROUNDS = (20, 60, 200), 10, 2, 3


def measure(sets, rate_hz):
    count = SECONDS * rate_hz
    list(islice(sets, WARM_UP))
    started, cpu_started = time.perf_counter(), time.process_time()
    for _ in islice(sets, count):
        pass
    return count / (time.perf_counter() - started), 1000 * (time.process_time() - cpu_started) / count


def bare(rate_hz):
    from harvesters.core import Harvester

    with Harvester() as harvester:
        harvester.add_file(str(PRODUCER))
        harvester.update()
        cameras = [harvester.create(index) for index in (0, 1)]
        for camera in cameras:
            camera.remote_device.node_map.AcquisitionFrameRate.value = rate_hz
            camera.num_buffers = 10
            camera.start()

        def image(camera):
            with camera.fetch(timeout=5) as buffer:
                part = buffer.payload.components[0]
                return cv2.cvtColor(part.data.reshape(part.height, part.width, 4), cv2.COLOR_RGBA2RGB)

        return measure(iter(lambda: [image(camera) for camera in cameras], None), rate_hz)


def opened(rate_hz):
    from stereo.capture import GentlSource

    return GentlSource({"left": "0", "right": "1"}, producer=PRODUCER, trigger="free", rate_hz=rate_hz)


def ours(rate_hz):
    with opened(rate_hz) as source:
        return measure(iter(source), rate_hz)


def soak(count):
    """These cameras show no time, so a set can be checked only for its cameras' colours and for repeated frames."""
    memory_mb, wrong, last = [], 0, (-1, -1)
    with opened(RATES_HZ[-1]) as source:
        for index, frames in enumerate(source.take(count)):
            numbers = tuple(info.number for info in frames.info.values())
            colours = [image[::4, ::4].sum((0, 1)).argmax() for image in frames.values()]
            wrong += colours != [0, 1] or numbers[0] <= last[0] or numbers[1] <= last[1]
            last = numbers
            if (index + 1) % (count // 5) == 0:
                memory_mb.append(round(psutil.Process().memory_info().rss / 1e6))
    print(f"{count} sets, {wrong} wrong, {source.losses.dropped} dropped; resident MB at each fifth: {memory_mb}")


def soak_triggered(count):
    """The tests' fake cameras show each moment's number, and each loses, damages or ignores 1% of the pulses."""
    sys.path.insert(0, str(Path(__file__).parents[2]))
    from stereo.capture import GentlSource
    from tests.stereo.capture.fake_basler import FakeBus, FakeCamera
    from tests.stereo.capture.fake_harvester import fake_producer

    chance, burst = random.Random(0), 100
    inner = [moment for moment in range(count) if (moment + 1) % burst]
    plans = [
        {at: chance.choice(["lose", "damage", "ignore"]) for at in chance.sample(inner, count // 100)} for _ in "lr"
    ]
    whole = [moment for moment in range(count) if not any(moment in plan for plan in plans)]
    bus, shown = FakeBus(FakeCamera("1", "ace", faults=plans[0]), FakeCamera("2", offset_s=5, faults=plans[1])), []
    with GentlSource(bus.serials, producer=fake_producer(bus), trigger="line") as source:
        sets = iter(source)
        while bus.moment < count - 1:
            bus.pulse(burst)
            while not shown or shown[-1][0] < bus.moment:
                shown.append([int(image[0, 0]) for image in next(sets).values()])
    wrong = sum(left != right for left, right in shown)
    print(f"{len(shown)} of {len(whole)} whole sets, {wrong} wrong, {source.losses.dropped} counted as dropped")


def apart(loop, rate_hz):
    """A process can load a producer only once."""
    with get_context("spawn").Pool(1) as pool:
        return pool.apply(loop, [rate_hz])


if __name__ == "__main__":
    if sys.argv[1:]:
        soak_triggered(int(sys.argv[1]))
        soak(int(sys.argv[1]))
    for rate_hz in () if sys.argv[1:] else RATES_HZ:
        rounds = [(*apart(ours, rate_hz), *apart(bare, rate_hz)) for _ in range(ROUNDS)]
        ours_hz, ours_ms, bare_hz, bare_ms = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"{rate_hz:3} Hz  Rigsight {ours_hz:5.1f} sets/s, bare loop {bare_hz:5.1f}: {ours_hz / bare_hz:.2f}x   "
            f"CPU ms a set: {ours_ms:.1f} and {bare_ms:.1f}"
        )
