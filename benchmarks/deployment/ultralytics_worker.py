"""The peer's side of compare.py: it exports and runs Ultralytics models as JSON lines on stdin ask.

It runs in an environment of its own that holds `ultralytics`, and imports nothing of Rigsight.
"""

import base64
import contextlib
import json
import os
import shutil
import sys
import time
import zlib
from pathlib import Path
from unittest import mock

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", OMP_NUM_THREADS="1")
os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", NNCF_CI="1", ORT_DISABLE_TELEMETRY="1")

EXPORTS = {
    "onnxruntime": {"format": "onnx"},
    "openvino": {"format": "openvino"},
    "openvino-default": {"format": "openvino"},
    "openvino-int8": {"format": "openvino", "int8": True},
}
# OpenVINO still picks bfloat16 under this limit, and then fails. A real AVX2 processor has none.
WITHOUT_AVX512 = os.environ.get("ONEDNN_MAX_CPU_ISA") == "AVX2"
models = {}


def held_to_float32():
    """Left to itself, OpenVINO runs a float model in bfloat16 where the processor has it."""
    import openvino

    compile_model = openvino.Core.compile_model

    def compile_exactly(core, model, device_name=None, config=None):
        return compile_model(core, model, "CPU", {**(config or {}), "INFERENCE_PRECISION_HINT": "f32"})

    return mock.patch.object(openvino.Core, "compile_model", compile_exactly)


def load(name, weights, variant, size, folder, calibration, classes):
    """Export a model once into `folder`, and open it. A `.yaml` in place of weights gives an untrained model."""
    import ultralytics

    ultralytics.settings.update({"sync": False})
    copy, note = Path(folder) / "model.pt", Path(folder) / f"{variant}.txt"
    if not copy.exists():
        copy.parent.mkdir(parents=True, exist_ok=True)
        if weights.endswith(".yaml"):
            untrained = ultralytics.YOLO(weights)
            untrained.model = ultralytics.nn.tasks.DetectionModel(weights, nc=len(classes), verbose=False)
            untrained.save(copy)
        else:
            shutil.copyfile(weights, copy)
    if variant != "torch" and not note.exists():
        data = copy.with_name("data.yaml")
        listed = copy.with_name("calibration.txt")
        listed.write_text("\n".join(calibration))
        data.write_text(json.dumps({"train": str(listed), "val": str(listed), "names": classes}))
        note.write_text(str(ultralytics.YOLO(copy).export(imgsz=size, data=str(data), **EXPORTS[variant])))
    model = ultralytics.YOLO(copy if variant == "torch" else note.read_text(), task=ultralytics.YOLO(copy).task)
    with held_to_float32() if variant == "openvino" or WITHOUT_AVX512 else contextlib.nullcontext():
        model.predict(calibration[0], imgsz=size, verbose=False)  # The first call opens the runtime.
    models[name] = model, size
    return ultralytics.__version__


def detect(name, paths):
    """Boxes, scores, classes and masks. Masks are at the image's own size, which is slower than what is timed."""
    import cv2
    import numpy as np

    (model, size), found = models[name], []
    finest = {"retina_masks": True, "max_det": 100} if model.task == "segment" else {}
    for path in paths:
        [seen] = model.predict(cv2.imread(path), imgsz=size, conf=0.001, verbose=False, **finest)
        bits = None if seen.masks is None else np.packbits(seen.masks.data.numpy() > 0)
        masks = None if bits is None else base64.b64encode(zlib.compress(bits, 1)).decode()
        names = [model.names[int(index)] for index in seen.boxes.cls]
        found.append([seen.boxes.xyxy.tolist(), seen.boxes.conf.tolist(), names, masks])
    return found


def measure(name, paths):
    import cv2
    import torch

    cv2.setNumThreads(1)
    (model, size), times_s = models[name], []
    for image in [cv2.imread(path) for path in paths]:
        torch.set_num_threads(1)
        started = time.process_time()
        model.predict(image, imgsz=size, conf=0.25, retina_masks=False, verbose=False)
        times_s.append(time.process_time() - started)
    return times_s


def hold_onnxruntime_to_one_thread() -> None:
    """It ignores the process's affinity, and its idle threads spin, which would count against the peer."""
    import onnxruntime

    class Session(onnxruntime.InferenceSession):
        def __init__(self, model, sess_options=None, *args, **kwargs):
            options = sess_options or onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1
            super().__init__(model, options, *args, **kwargs)

    onnxruntime.InferenceSession = Session


def main() -> None:
    hold_onnxruntime_to_one_thread()
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Ultralytics logs to stdout.
    for line in sys.stdin:
        request = json.loads(line)
        action = {"load": load, "detect": detect, "measure": measure}[request.pop("action")]
        print(json.dumps(action(**request)), file=answers, flush=True)


if __name__ == "__main__":
    main()
