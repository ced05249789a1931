"""CPU time from a screw's pixels to its outlines, beside PatchCore on OpenVINO. It needs the work of accuracy.py.

python speed.py DATA WORK PEER_PYTHON [--learning]

With ONEDNN_MAX_CPU_ISA=AVX2 set, both sides run as on a processor without AVX-512, and PyTorch is left out.
"""

import os
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import torch
from sets import split

from detection import Detector, export
from stereo import read_image
from stereo.support.libraries import load_library

PHOTOS = 16


def main(data: Path, work: Path, peer_python: str, learning: bool) -> None:
    model, exported = work / "mvtec-screw-200", work / "mvtec-screw-200-openvino"
    if not exported.exists():
        export(model, exported)
    if "ONEDNN_MAX_CPU_ISA" in os.environ:  # OpenVINO would still choose bfloat16, and then find no kernel for it.
        core = load_library("openvino").Core
        compile_model = core.compile_model
        core.compile_model = lambda self, graph, device, settings: compile_model(
            self, graph, device, settings | {"INFERENCE_PRECISION_HINT": "f32"}
        )
    ours = {"Ours, OpenVINO": Detector.load(exported, threads=1)}
    if "ONEDNN_MAX_CPU_ISA" not in os.environ:
        ours["Ours, PyTorch"] = Detector.load(model)
    command = [peer_python, Path(__file__).with_name("patchcore_worker.py"), work]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:

        def ask(line: object) -> float:
            print(line, file=peer.stdin, flush=True)
            return float(peer.stdout.readline())

        times_s = defaultdict(list)
        for path, _ in split(data, "mvtec-screw").tested[: 1 + PHOTOS]:
            times_s["PatchCore, OpenVINO"].append(ask(path))
            image = read_image(path)
            for name, detector in ours.items():
                started = time.process_time()
                detector(image)
                times_s[name].append(time.process_time() - started)
        for name, values in times_s.items():
            print(f"{name}: {1000 * np.median(values[1:]):.0f} ms", flush=True)
        if learning:
            print(f"PatchCore would learn in {ask(f'learn {path}'):.0f} s")


if __name__ == "__main__":
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], "--learning" in sys.argv)
