"""Train the Ultralytics peer from scratch on one thread, and save its validation predictions.

Run this in an environment of its own that holds `ultralytics`; it imports nothing of Rigsight.
"""

import argparse
import json
import os
import shutil
import time
from pathlib import Path
from xml.etree import ElementTree

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", OMP_NUM_THREADS="1")


def copy_voc_as_yolo(voc: Path, yolo: Path) -> None:
    labels = {path.stem: ElementTree.parse(path) for path in (voc / "Annotations").glob("*.xml")}
    names = sorted({item.findtext("name") for tree in labels.values() for item in tree.iter("object")})
    for split in ("train", "val"):
        for kind in ("images", "labels"):
            (yolo / kind / split).mkdir(parents=True)
        for stem in (voc / "ImageSets" / "Main" / f"{split}.txt").read_text().split():
            shutil.copy(voc / "JPEGImages" / f"{stem}.jpg", yolo / "images" / split)
            width, height = (float(labels[stem].findtext(f"size/{key}")) for key in ("width", "height"))
            rows = []
            for item in labels[stem].iter("object"):
                x1, y1, x2, y2 = (float(item.findtext(f"bndbox/{key}")) for key in ("xmin", "ymin", "xmax", "ymax"))
                box = ((x1 + x2) / 2 / width, (y1 + y2) / 2 / height, (x2 - x1) / width, (y2 - y1) / height)
                rows.append(" ".join(map(str, (names.index(item.findtext("name")), *box))))
            (yolo / "labels" / split / f"{stem}.txt").write_text("\n".join(rows))
    (yolo / "data.yaml").write_text(json.dumps({"train": "images/train", "val": "images/val", "names": names}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a YOLO or Pascal VOC data set with train and val splits")
    parser.add_argument("output", type=Path)
    parser.add_argument("--size", type=int, required=True)
    parser.add_argument("--model", default="yolov8n.yaml")
    parser.add_argument("--epochs", type=int, default=30)
    args = parser.parse_args()

    output = args.output.resolve()
    data = output / "data"  # A copy, because Ultralytics writes its caches beside the labels.
    if (args.data / "Annotations").is_dir():
        copy_voc_as_yolo(args.data, data)
    else:
        shutil.copytree(args.data, data, copy_function=shutil.copyfile)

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
