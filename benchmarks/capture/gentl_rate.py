"""Sets a second from two cameras of GenICam's virtual producer: ours beside a bare Harvesters loop, and a soak."""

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
RATE_HZ, WARM_UP, SETS, ROUNDS = 200, 20, 300, 5


def measure(sets):
    list(islice(sets, WARM_UP))
    started, cpu_started = time.perf_counter(), time.process_time()
    for _ in islice(sets, SETS):
        pass
    return SETS / (time.perf_counter() - started), 1000 * (time.process_time() - cpu_started) / SETS


def bare():
    from harvesters.core import Harvester

    with Harvester() as harvester:
        harvester.add_file(str(PRODUCER))
        harvester.update()
        cameras = [harvester.create(index) for index in (0, 1)]
        for camera in cameras:
            camera.remote_device.node_map.AcquisitionFrameRate.value = RATE_HZ
            camera.num_buffers = 10
            camera.start()

        def image(camera):
            with camera.fetch(timeout=5) as buffer:
                part = buffer.payload.components[0]
                return cv2.cvtColor(part.data.reshape(part.height, part.width, 4), cv2.COLOR_RGBA2RGB)

        return measure(iter(lambda: [image(camera) for camera in cameras], None))


def opened():
    from stereo.capture import GentlSource

    return GentlSource({"left": "0", "right": "1"}, producer=PRODUCER, trigger="free", rate_hz=RATE_HZ)


def ours():
    with opened() as source:
        return measure(iter(source))


def soak(count):
    """These cameras show no time, so a set can be checked only for its cameras' colours and for repeated frames."""
    memory_mb, wrong, last = [], 0, (-1, -1)
    with opened() as source:
        for index, frames in enumerate(source.take(count)):
            numbers = tuple(info.number for info in frames.info.values())
            colours = [image[::4, ::4].sum((0, 1)).argmax() for image in frames.values()]
            wrong += colours != [0, 1] or numbers[0] <= last[0] or numbers[1] <= last[1]
            last = numbers
            if (index + 1) % (count // 5) == 0:
                memory_mb.append(round(psutil.Process().memory_info().rss / 1e6))
    print(f"{count} sets, {wrong} wrong, {source.losses.dropped} dropped; resident MB at each fifth: {memory_mb}")


def apart(loop):
    """A process can load a producer only once."""
    with get_context("spawn").Pool(1) as pool:
        return pool.apply(loop)


if __name__ == "__main__":
    if sys.argv[1:]:
        soak(int(sys.argv[1]))
    else:
        rounds = [(*apart(ours), *apart(bare)) for _ in range(ROUNDS)]
        ours_hz, ours_ms, bare_hz, bare_ms = map(statistics.median, zip(*rounds, strict=True))
        print(f"Rigsight {ours_hz:.1f} sets/s, bare loop {bare_hz:.1f}: {ours_hz / bare_hz:.2f}x")
        print(f"CPU ms a set, the producer's own drawing included: Rigsight {ours_ms:.2f}, bare loop {bare_ms:.2f}")
