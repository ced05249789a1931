"""10,000 numbered sets through two emulated cameras, with lost frames, failed buffers and a removal.

The emulator plays 251 numbered images in a loop, one a trigger, and starts again when it is restarted,
as both cameras are after a lost frame or a removal.
"""

import math
import os
import random
import sys
import tempfile
import time
from bisect import bisect
from collections import Counter
from pathlib import Path

os.environ["PYLON_CAMEMU"] = "2"

import numpy as np
import psutil

from stereo import Recording, write_image
from stereo.capture import BaslerSource, CameraSettings, Recorder
from stereo.capture.basler import Bus

SERIALS = {"left": "0815-0000", "right": "0815-0001"}
IMAGES, LOSSES, FAILURES = 251, 40, 100


class FaultyCamera:
    """An emulated camera that suffers the fault planned for each trigger."""

    def __init__(self, camera, name, bus):
        self._camera, self._name, self._bus, self._losing = camera, name, bus, False

    def __getattr__(self, name):
        return getattr(self._camera, name)

    def ExecuteSoftwareTrigger(self):
        self._bus.trigger += self._name == "left"
        fault = self._bus.faults.get((self._bus.trigger, self._name))
        if fault == "fail":
            self._camera.ForceFailedBufferCount.Value = 1
            self._camera.ForceFailedBuffer.Execute()
        if fault == "remove":
            self._camera.FirePnPCallback.Execute()
            while not self._camera.IsCameraDeviceRemoved():
                time.sleep(0.001)
        self._losing = fault == "lose"
        self._camera.ExecuteSoftwareTrigger()

    def RetrieveResult(self, *wait):
        grabbed = self._camera.RetrieveResult(*wait)
        if self._losing and grabbed.IsValid():
            self._losing = False
            grabbed.Release()
        return grabbed


class FaultyBus(Bus):
    def __init__(self, faults):
        self.faults, self.trigger = faults, -1

    def open(self, name, serial):
        return FaultyCamera(super().open(name, serial), name, self)


def soak(triggers, folder):
    chance = random.Random(0)
    kinds = ["lose"] * LOSSES + ["fail"] * FAILURES + ["remove"]
    moments = chance.sample(range(triggers - 1), len(kinds))
    faults = {(moment, chance.choice(list(SERIALS))): kind for moment, kind in zip(moments, kinds, strict=True)}
    for number in range(IMAGES):
        write_image(folder / "played" / f"{number:03d}.png", np.full((120, 160), number, np.uint8))
    nodes = [("TestImageSelector", "Off"), ("ImageFileMode", "On"), ("ImageFilename", str(folder / "played"))]
    settings = CameraSettings(region=(0, 0, 160, 120), exposure_s=1e-4, nodes=nodes)

    memory_mb = {}
    source = BaslerSource(SERIALS, settings, bus=FaultyBus(faults), timeout_s=1, max_skew_s=math.inf)
    with source, Recorder(folder / "recording") as recorder:
        for frames in source:
            recorder.write(frames)
            memory_mb.setdefault(int(frames.key) * 5 // (triggers - 1), psutil.Process().memory_info().rss / 1e6)
            if int(frames.key) >= triggers - 1:
                break

    shown = {int(each.key): {*np.unique(list(each.values())).tolist()} for each in Recording(folder / "recording")}
    restarts = sorted([0, *(moment + 1 for (moment, _), kind in faults.items() if kind != "fail")])
    wrong = sum(numbers != {(key - restarts[bisect(restarts, key) - 1]) % IMAGES} for key, numbers in shown.items())
    failed = Counter(name for (_, name), kind in faults.items() if kind == "fail")
    missing = Counter(name for (_, name), kind in faults.items() if kind != "fail")
    losses = source.losses
    print(f"{triggers} triggers, {len(shown)} sets recorded, {wrong} wrong")
    print(f"Injected: {len(faults)} (missing {dict(missing)}, failed {dict(failed)})")
    print(f"Counted:  {losses.dropped} (missing {dict(losses.missing)}, failed {dict(losses.failed)})")
    print("Resident MB at each fifth:", *(f"{megabytes:.1f}" for megabytes in memory_mb.values()))
    counted = (losses.dropped, losses.missing, losses.failed) == (len(faults), missing, failed)
    return counted and not wrong and shown.keys() == set(range(triggers)) - set(moments)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not soak(int(sys.argv[1]) if sys.argv[1:] else 10_000, Path(scratch)))
