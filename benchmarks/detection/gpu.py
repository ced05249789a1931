"""Time training epochs and predictions on a GPU: ours, or the peer's when run in its own environment."""

import argparse
import json
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")

EPOCHS, WARM_UP = 6, 3


def ours(data: Path, work: Path, size: int, tick: Callable) -> Callable:
    import detection

    # Such a long run validates in none of its first epochs, which is how the peer is timed.
    try:
        detection.train(data, work / "long", model="yolov8n", size=size, epochs=100, hold_out=0.01, on_epoch=tick)
    except StopIteration:
        detection.train(data, work / "short", model="yolov8n", size=size, epochs=1, hold_out=0.01)
    return detection.Detector.load(work / "short")


def peer(data: Path, work: Path, size: int, tick: Callable) -> Callable:
    import ultralytics

    ultralytics.settings.update({"sync": False})
    shutil.copytree(data, work / "data", copy_function=shutil.copyfile)
    model = ultralytics.YOLO("yolov8n.yaml")
    model.add_callback("on_train_epoch_end", tick)
    settings = {"batch": 16, "cache": "ram", "val": False, "save": False, "plots": False, "pretrained": False}
    try:
        model.train(data=str(work / "data" / "data.yaml"), imgsz=size, epochs=100, project=str(work), **settings)
    except StopIteration:
        model = ultralytics.YOLO("yolov8n.yaml")
    return lambda image: model.predict(image, imgsz=size, verbose=False)[0].boxes.xyxy.cpu()


def median_ms(predict: Callable, images: list[np.ndarray]) -> float:
    times = []
    for image in images:
        started = time.perf_counter()
        predict(image)
        times.append(time.perf_counter() - started)
    return round(1000 * statistics.median(times), 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", choices=("ours", "peer"))
    parser.add_argument("data", type=Path, help="DeepPCB, with YOLO labels")
    parser.add_argument("--size", type=int, default=640)
    args = parser.parse_args()
    ends = []

    def tick(_: object) -> None:
        ends.append(time.perf_counter())
        if len(ends) == EPOCHS:
            raise StopIteration

    with tempfile.TemporaryDirectory() as work:
        predict = globals()[args.tool](args.data, Path(work), args.size, tick)
    images = [cv2.imread(str(path)) for path in sorted((args.data / "images" / "val").iterdir())]
    epoch_s = round(float(np.median(np.diff(ends[WARM_UP - 1 :]))), 2)
    print(
        json.dumps({"tool": args.tool, "size": args.size, "epoch_s": epoch_s, "predict_ms": median_ms(predict, images)})
    )


if __name__ == "__main__":
    main()
