"""Sets a CPU second from a bag: ours beside a bare rosbags loop that checks nothing. Then 10,000 sets with losses."""

import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import psutil
from rosbags.highlevel import AnyReader

sys.path.insert(0, str(Path(__file__).parents[2]))

from stereo import Recording
from tests.stereo.capture.test_bags import LEFT, PERIOD_NS, RIGHT, START_NS, bag_at

SETS, ROUNDS, SOAKED = 150, 7, 10_000


def bare(path):
    with AnyReader([path]) as reader:
        for connection, _, data in reader.messages():
            message = reader.deserialize(memoryview(data), connection.msgtype)
            if "Compressed" in connection.msgtype:
                cv2.imdecode(message.data, cv2.IMREAD_COLOR_RGB)
            else:
                message.data.reshape(message.height, message.width).copy()


def ours(path):
    for frames in Recording(path):
        list(frames.values())


def rate(read, path):
    started = time.process_time()
    read(path)
    return SETS / (time.process_time() - started)


def compare(path, pixels, encoding, rounds=ROUNDS):
    with bag_at(path) as bag:
        for moment in range(SETS):
            for topic in (LEFT, RIGHT):
                bag.image(topic, pixels, START_NS + moment * PERIOD_NS, encoding)
    rates = [(rate(ours, path), rate(bare, path)) for _ in range(rounds)]
    ours_hz, bare_hz = map(max, zip(*rates, strict=True))
    print(f"{path.suffix:6}{encoding:6} Rigsight {ours_hz:6.0f}   bare loop {bare_hz:6.0f}   {ours_hz / bare_hz:.2f}x")
    path.unlink()


def soak(path):
    """Each camera loses 1% of its images, is stamped up to 2 ms off, and is recorded up to 4 periods late."""
    random = np.random.default_rng(0)
    kept = random.random((SOAKED, 2)) > 0.01
    with bag_at(path) as bag:
        for moment, side in np.argwhere(kept):
            stamp_ns = START_NS + int(moment) * PERIOD_NS + int(random.integers(2e6))
            image = np.full((120, 160), moment, np.uint16)
            bag.image((LEFT, RIGHT)[side], image, stamp_ns, "mono16", late_ns=4 * PERIOD_NS * int(side))
    source, shown, memory_mb = Recording(path), [], []
    for frames in source:
        shown.append((int(frames["left"][0, 0]), int(frames["right"][0, 0])))
        if len(shown) % (SOAKED // 6) == 1:
            memory_mb.append(round(psutil.Process().memory_info().rss / 1e6))
    wrong, named = sum(left != right for left, right in shown), sum(int(one.reason.split()[0]) for one in source.unread)
    print(f"{len(shown)} of {kept.all(1).sum()} whole sets, {wrong} wrong; resident MB {memory_mb}")
    print(f"{named} of {(kept.sum(1) == 1).sum()} images without a partner counted")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    noise = np.random.default_rng(0).integers(0, 256, (960, 1280, 3), np.uint8)
    photo = cv2.GaussianBlur(noise, (0, 0), 1.5)
    with tempfile.TemporaryDirectory() as folder:
        soak(Path(folder, "soak.mcap"))
        for suffix in (".bag", ".mcap", ".db3"):
            compare(Path(folder, f"raw_{suffix[1:]}{suffix}"), photo[..., 0], "mono8")
        compare(Path(folder, "small.mcap"), cv2.imencode(".jpg", photo)[1].tobytes(), "jpeg", rounds=2)
