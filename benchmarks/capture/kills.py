"""Kill a recording at 50 random moments, and read back every set that it had finished."""

import multiprocessing
import random
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from stereo import Recording, read_image
from stereo.capture import Recorder

KILLS = 50
NOISE = np.random.default_rng(0).integers(0, 256, (1200, 1920), np.uint8)


def pair(number):
    return {"left": NOISE + np.uint8(number % 256), "right": NOISE - np.uint8(number % 256)}


def record_forever(folder, finished):
    with Recorder(folder) as recorder:
        for number in range(sys.maxsize):
            recorder.write(pair(number))
            finished.value = recorder.written


def kill_and_check(folder, after_s):
    finished = multiprocessing.RawValue("q", 0)
    process = multiprocessing.Process(target=record_forever, args=(folder, finished))
    process.start()
    while not finished.value and process.is_alive():
        time.sleep(0.001)
    time.sleep(after_s)
    process.kill()
    process.join()
    recording = Recording(folder)
    assert len(recording) >= finished.value, "a finished set is gone"
    for number, frames in enumerate(recording):
        assert all(np.array_equal(frames[name], image) for name, image in pair(number).items()), f"set {number} differs"
    for path in folder.glob("*/[0-9]*.png"):
        if int(path.stem) >= len(recording):
            read_image(path)  # Even an image of the unfinished set is whole.
    return len(recording), any(folder.glob("*/.*.partial"))


if __name__ == "__main__":
    chance, results = random.Random(0), []
    for _ in range(KILLS):
        with tempfile.TemporaryDirectory() as scratch:
            results.append(kill_and_check(Path(scratch), chance.uniform(0, 0.1)))
    sets, mid_write = map(sum, zip(*results, strict=True))
    print(f"{KILLS} kills, {mid_write} of them with a file half done: all {sets} finished sets open and are exact")
