"""Record matched pairs from two Basler cameras, and read them back.

It runs on pylon's emulator. For real cameras, remove the PYLON_CAMEMU line and give their serials.
"""

import os

os.environ["PYLON_CAMEMU"] = "2"

from stereo.capture import BaslerSource, CameraSettings, Recording, record

settings = CameraSettings(exposure_s=0.005, region=(0, 0, 640, 480), pixel_format="Mono12")
with BaslerSource({"left": "0815-0000", "right": "0815-0001"}, settings) as cameras:
    written = record(cameras.take(10), "captured", overwrite=True)
print(f"Recorded {written} frame sets, and dropped {cameras.losses.dropped}.")

for frames in Recording("captured").take(3):
    print(f"{frames.key}: {frames['left'].shape} {frames['left'].dtype}, skew {1000 * frames.skew_s:.3f} ms")
