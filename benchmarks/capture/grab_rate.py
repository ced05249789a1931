"""Sets a second from two emulated 1920x1200 cameras: ours beside bare pypylon loops that copy their frames."""

import os
import statistics
import time

os.environ["PYLON_CAMEMU"] = "2"

from pypylon import pylon

from stereo.capture import BaslerSource, CameraSettings

SERIALS = {"left": "0815-0000", "right": "0815-0001"}
SETS, ROUNDS = 100, 5


def bare(exposure_us, *, triggered, rate_limit=False):
    layer = pylon.TlFactory.GetInstance().CreateTl("BaslerCamEmu")
    cameras = [pylon.InstantCamera(layer.CreateDevice(found)) for found in layer.EnumerateDevices()]
    for camera in cameras:
        camera.Open()
        camera.Width.Value, camera.Height.Value, camera.ExposureTime.Value = 1920, 1200, exposure_us
        camera.AcquisitionFrameRateEnable.Value = rate_limit
        camera.TriggerMode.Value = "On" if triggered else "Off"
        camera.StartGrabbing()

    def sets():
        while True:
            if triggered:
                for camera in cameras:
                    camera.WaitForFrameTriggerReady(1000)
                for camera in cameras:
                    camera.ExecuteSoftwareTrigger()
            images = []
            for camera in cameras:
                with camera.RetrieveResult(1000) as grabbed:
                    images.append(grabbed.Array)
            yield images

    try:
        return rate(sets())
    finally:
        for camera in cameras:
            camera.DestroyDevice()


def ours(exposure_us):
    with BaslerSource(SERIALS, CameraSettings(region=(0, 0, 1920, 1200), exposure_s=exposure_us / 1e6)) as source:
        measured = rate(iter(source))
    assert source.losses.dropped == 0
    return measured


def rate(sets):
    for _ in range(12):  # Past the first use of each buffer.
        next(sets)
    started = time.perf_counter()
    for _ in range(SETS):
        next(sets)
    return SETS / (time.perf_counter() - started)


if __name__ == "__main__":
    for exposure_us in (10_000.0, 1_000.0):
        loops = {
            "Rigsight, software trigger": ours,
            "bare loop, software trigger": lambda us: bare(us, triggered=True),
            "bare loop, free-running as shipped": lambda us: bare(us, triggered=False, rate_limit=True),
            "bare loop, free-running, no rate limit": lambda us: bare(us, triggered=False),
        }
        rounds = [[loop(exposure_us) for loop in loops.values()] for _ in range(ROUNDS)]
        medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
        print(f"Exposure {exposure_us / 1000:g} ms")
        for name, sets_hz in zip(loops, medians, strict=True):
            print(f"  {name:40} {sets_hz:6.1f} sets/s   ours is {medians[0] / sets_hz:.2f}x")
