"""Sets a second from two emulated 1920x1200 cameras: ours beside bare pypylon loops that copy their frames."""

import os
import statistics
import sys
import time

os.environ["PYLON_CAMEMU"] = "2"

from pypylon import pylon

from stereo.capture import BaslerSource, CameraSettings

SERIALS = {"left": "0815-0000", "right": "0815-0001"}
WARM_UP, SETS, ROUNDS = 12, 150, 5


def bare(*, triggered):
    layer = pylon.TlFactory.GetInstance().CreateTl("BaslerCamEmu")
    cameras = [pylon.InstantCamera(layer.CreateDevice(found)) for found in layer.EnumerateDevices()]
    for camera in cameras:
        camera.Open()
        camera.Width.Value, camera.Height.Value = 1920, 1200
        camera.AcquisitionFrameRateEnable.Value = False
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


def ours(trigger):
    with BaslerSource(SERIALS, CameraSettings(region=(0, 0, 1920, 1200)), trigger=trigger) as source:
        return rate(iter(source)), source.losses.dropped


def rate(sets):
    for _ in range(WARM_UP):  # Past the first use of each buffer.
        next(sets)
    started = time.perf_counter()
    for _ in range(SETS):
        next(sets)
    return SETS / (time.perf_counter() - started)


if __name__ == "__main__":
    for trigger in sys.argv[1:] or ("software", "free"):
        rounds = [(*ours(trigger), bare(triggered=trigger == "software")) for _ in range(ROUNDS)]
        ours_hz, _, bare_hz = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"{trigger:9} Rigsight {ours_hz:5.1f} sets/s   bare loop {bare_hz:5.1f}   {ours_hz / bare_hz:.2f}x   "
            f"dropped {sum(dropped for _, dropped, _ in rounds)} of {ROUNDS * (WARM_UP + SETS)}"
        )
