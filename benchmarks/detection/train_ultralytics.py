"""Train the Ultralytics peer from scratch on one thread, and save its validation predictions.

Run this in an environment of its own that holds `ultralytics`; it imports nothing of Rigsight.
"""

import argparse
import json
import os
import time
from pathlib import Path

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", OMP_NUM_THREADS="1")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that as_yolo.py wrote")
    parser.add_argument("output", type=Path)
    parser.add_argument("--size", type=int, required=True)
    parser.add_argument("--model", default="yolov8n.yaml")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--flipud", type=float, default=0.0, help="the chance of a vertical flip")
    args = parser.parse_args()

    data, output = args.data.resolve(), args.output.resolve()

    import torch
    import ultralytics

    ultralytics.settings.update({"sync": False})
    torch.set_num_threads(1)
    started = time.process_time()
    ultralytics.YOLO(args.model).train(
        data=str(data / "data.yaml"),
        epochs=args.epochs,
        imgsz=args.size,
        batch=16,
        nbs=16,  # Its default takes one step for four batches, which starves a short run.
        flipud=args.flipud,
        cache="ram",
        val=False,
        plots=False,
        pretrained=False,
        device="cpu",
        workers=0,
        project=str(output),
        name="run",
    )
    cpu_s = time.process_time() - started

    model = ultralytics.YOLO(output / "run" / "weights" / "last.pt")
    predictions = {}
    for path in sorted((data / "images" / "val").iterdir()):
        boxes = model.predict(path, imgsz=args.size, conf=0.001, verbose=False)[0].boxes
        predictions[path.name] = {
            "xyxy": boxes.xyxy.tolist(),
            "scores": boxes.conf.tolist(),
            "labels": [model.names[int(index)] for index in boxes.cls],
        }
    result = {"version": ultralytics.__version__, "cpu_s": cpu_s, "predictions": predictions}
    (output / "predictions.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main()
