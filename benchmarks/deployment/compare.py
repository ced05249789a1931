"""Accuracy and time of our models and Ultralytics', on one core, from a decoded image to boxes. Linux only.

Exports and accuracies are kept in WORK, and made only once. All times come from one run, in alternating rounds.
"""

import argparse
import base64
import json
import os
import shutil
import subprocess
import time
import zlib
from dataclasses import replace
from pathlib import Path
from statistics import median

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import cv2
import numpy as np

import detection
from detection.card import ModelCard
from detection.data import load_dataset
from detection.data.preprocessing import input_size_for
from detection.evaluation import coco_metrics
from detection.evaluation.coco import mask_metrics
from detection.exporting import export
from detection.exporting.checked import MAX_MAP50_LOSS
from detection.models import save_model
from detection.patches import Patch

VARIANTS = {  # Each with its export format and runtime.
    "torch": (None, "torch"),
    "onnxruntime": ("onnx", "onnxruntime"),
    "openvino": ("openvino", "openvino"),
    "openvino-int8": ("openvino", "openvino"),
}
IMAGES_A_ROUND = 6


class Ours:
    def __init__(self, source: str, variant: str, folder: Path, dataset, size: int) -> None:
        self.trained = Path(source).exists()
        model, (format, runtime) = Path(source), VARIANTS[variant]
        if not self.trained:
            model, dataset = (
                folder / "untrained.safetensors",
                replace(dataset, train=dataset.train[:4], val=dataset.val[:4]),
            )
            names, scale = dataset.class_names, size / max(dataset.val[0].size)
            card = ModelCard(
                preset=source, class_names=names, input_size=(size, size), scale=scale, thresholds=[0.25] * len(names)
            )
            if not model.exists():
                save_model(model, detection.Network(source, len(names)), card)
        if format and not (folder / variant).exists():
            int8, max_loss = variant.endswith("int8"), MAX_MAP50_LOSS if self.trained else 1
            export(model, folder / variant, format=format, int8=int8, data=dataset, max_loss=max_loss)
        self.detector = detection.Detector.load(folder / variant if format else model, runtime=runtime, threads=1)

    def detect(self, samples):
        return [self.detector(sample.read(), min_score=0.001) for sample in samples]

    def measure(self, samples):
        times_s = []
        for image in [sample.read() for sample in samples]:
            started = time.process_time()
            self.detector(image)
            times_s.append(time.process_time() - started)
        return times_s


class Peer:
    def __init__(self, source: str, variant: str, folder: Path, dataset, size: int, worker: subprocess.Popen) -> None:
        self.trained, self.worker, self.name = not source.endswith(".yaml"), worker, f"{folder} {variant}"
        self.classes = dataset.class_names
        images = folder / "images"  # Copies, because Ultralytics writes its caches beside them.
        images.mkdir(parents=True, exist_ok=True)
        chosen = dataset.train[:: max(1, len(dataset.train) // (128 if self.trained else 4))]
        calibration = [str(shutil.copyfile(sample.path, images / sample.path.name)) for sample in chosen]
        shape = input_size_for([sample.size for sample in dataset.val], size)[::-1]  # No more padding than ours has.
        request = {"variant": variant, "size": shape, "folder": str(folder), "calibration": calibration}
        self.ask("load", weights=source, classes=self.classes, **request)

    def ask(self, action, **request):
        print(json.dumps({"action": action, "name": self.name, **request}), file=self.worker.stdin, flush=True)
        return json.loads(self.worker.stdout.readline())

    def detect(self, samples):
        answers, found = self.ask("detect", paths=[str(sample.path) for sample in samples]), []
        for sample, (xyxy, scores, names, packed) in zip(samples, answers, strict=True):
            outlines = None
            if packed:
                bits = np.unpackbits(np.frombuffer(zlib.decompress(base64.b64decode(packed)), np.uint8))
                outlines = tuple(map(Patch.cut, np.resize(bits, (len(names), *sample.size[::-1]))))
            found.append(detection.Detections(xyxy, scores, list(map(self.classes.index, names)), names, outlines))
        return found

    def measure(self, samples):
        return self.ask("measure", paths=[str(sample.path) for sample in samples])


def fingerprint(source: Path) -> str:
    """Tells trained weights apart, so that new ones are exported anew."""
    file = source / "model.safetensors" if source.is_dir() else source
    return f"-{zlib.crc32(file.read_bytes()):08x}" if file.is_file() else ""


def accuracy(model, dataset, cache: Path) -> dict:
    if model.trained and not cache.exists():
        scored = dataset.val, model.detect(dataset.val), dataset.class_names
        boxes, masks = coco_metrics(*scored), mask_metrics(*scored)
        figures = {"mask_map50": masks.map50, "mask_map50_95": masks.map50_95} if masks else {}
        cache.write_text(json.dumps({"map50": boxes.map50, "map50_95": boxes.map50_95} | figures))
    return json.loads(cache.read_text()) if model.trained else {}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--size", type=int, required=True)
    spec = {"nargs": 3, "action": "append", "default": [], "metavar": ("NAME", "SOURCE", "VARIANTS")}
    parser.add_argument("--ours", **spec, help=f"a run, or a preset to time untrained; some of {','.join(VARIANTS)}")
    parser.add_argument("--peer", **spec, help="a .pt file, or a .yaml to time untrained")
    parser.add_argument("--peer-python", help="the interpreter of the environment that holds ultralytics")
    parser.add_argument("--rounds", type=int, default=10)
    args = parser.parse_args()

    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # The peer's process inherits this.
    cv2.setNumThreads(1)
    dataset, work = load_dataset(args.data), args.work.resolve()
    command = [args.peer_python, Path(__file__).with_name("ultralytics_worker.py")]
    worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) if args.peer else None
    rows = []
    for side, make, extra in (("ours", Ours, ()), ("peer", Peer, (worker,))):
        for name, source, variants in getattr(args, side):
            for variant in variants.split(","):
                folder = work / f"{side}-{name}{fingerprint(Path(source))}"
                folder.mkdir(parents=True, exist_ok=True)
                model = make(source, variant, folder, dataset, args.size, *extra)
                scores = accuracy(model, dataset, folder / f"{variant}.json")
                rows.append(({"side": side, "model": name, "variant": variant, **scores}, model, []))
    for turn in range(args.rounds):
        samples = dataset.val[turn :: len(dataset.val) // IMAGES_A_ROUND][:IMAGES_A_ROUND]
        for _, model, times_s in rows:
            times_s += model.measure([samples[0], *samples])[1:]  # The first call warms the caches.
    if worker:
        worker.communicate()

    results = [row | {"ms": round(1000 * median(times_s), 2)} for row, _, times_s in rows if times_s]
    (work / "results.json").write_text(json.dumps(results, indent=1))
    for row in results:
        scores = " ".join(f"{100 * value:5.1f}" for key, value in row.items() if "map50" in key) or "  untrained"
        print(f"{row['side']:5}{row['model']:14}{row['variant']:18}{row['ms']:8.2f} ms  {scores}")


if __name__ == "__main__":
    main()
