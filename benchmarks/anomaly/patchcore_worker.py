"""Times anomalib's PatchCore for speed.py, in anomalib's own environment.

    python patchcore_worker.py WORK

For each photo's path on stdin, it prints the CPU seconds from pixels to outlines on OpenVINO. For "learn PATH", it
prints an estimate of those for learning from 200 such photos.
"""

import os
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import openvino
import torch
from anomalib.models import Patchcore
from anomalib.models.components import KCenterGreedy
from sets import GOOD_PHOTOS

_MEMORY_SHAPE = GOOD_PHOTOS * 32 * 32 // 10, 1536
"""A tenth of the patches. What they hold doesn't change the time."""
_TIMED_PHOTOS = 10
_TIMED_STEPS = 50
_MEAN, _DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def prepared(image: np.ndarray) -> np.ndarray:
    small = cv2.resize(cv2.pyrDown(image), (256, 256))
    return ((small / np.float32(255) - _MEAN) / _DEVIATION).transpose(2, 0, 1)[None]


def seconds(work: object) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def learning_seconds(model: torch.nn.Module, image: np.ndarray) -> float:
    """Every photo and every step of the selection is the same work, so a few of each are timed, at the full size."""
    model.train().feature_extractor.eval()
    photo_s = min(seconds(lambda: model(torch.from_numpy(prepared(image)))) for _ in range(_TIMED_PHOTOS))
    sampler = KCenterGreedy(model.embedding_store[0].repeat(GOOD_PHOTOS, 1), 0.1)
    sampler.model.fit(sampler.embedding)
    sampler.features = sampler.model.transform(sampler.embedding)
    step_s = np.median([seconds(lambda: sampler.update_distances(0)) for _ in range(_TIMED_STEPS)])
    return GOOD_PHOTOS * photo_s + sampler.coreset_size * step_s


def outlines(request: openvino.InferRequest, image: np.ndarray) -> object:
    scores = request.infer([prepared(image)], share_outputs=True)[1][0, 0]
    return cv2.findContours((scores > 0.9 * scores.max()).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)


class ScoreAndMap(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        seen = self.model(image)
        return seen.pred_score, seen.anomaly_map


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    cv2.setNumThreads(1)
    model, graph = Patchcore().model.eval(), Path(sys.argv[1], "patchcore.xml")
    if not graph.exists():
        model.memory_bank, example = torch.randn(_MEMORY_SHAPE), torch.zeros(1, 3, 256, 256)
        traced = torch.jit.trace(ScoreAndMap(model).eval(), example, check_trace=False)
        openvino.save_model(openvino.convert_model(traced, example_input=example, input=[example.shape]), graph)
    precision = {"INFERENCE_PRECISION_HINT": "f32"} if "ONEDNN_MAX_CPU_ISA" in os.environ else {}
    request = (
        openvino.Core().compile_model(graph, "CPU", {"INFERENCE_NUM_THREADS": 1} | precision).create_infer_request()
    )
    for line in map(str.strip, sys.stdin):
        image = cv2.imread(line.removeprefix("learn "), cv2.IMREAD_COLOR_RGB)
        if line.startswith("learn "):
            print(learning_seconds(model, image), flush=True)
        else:
            print(seconds(lambda image=image: outlines(request, image)), flush=True)
