"""The peer's side of speed.py: OpenCV SGBM and Ultralytics, glued as a user would. It imports nothing of Rigsight.

It times one frame set for each line on stdin. Its network is untrained, which spares it all work on boxes, so it is
handed the true ones to measure.
"""

import json
import os
import runpy
import sys
import time
from pathlib import Path

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", OMP_NUM_THREADS="1", OPENVINO_TELEMETRY_OPTOUT="1")

MARGIN_PX = 8


def main():
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Ultralytics logs to stdout.
    import cv2
    import numpy as np
    import torch
    import ultralytics

    folder, model, size = Path(sys.argv[1]), ultralytics.YOLO(sys.argv[2], task="detect"), json.loads(sys.argv[3])
    worker = runpy.run_path(str(Path(__file__).parents[1] / "deployment" / "ultralytics_worker.py"))
    if worker["WITHOUT_AVX512"]:
        worker["held_to_float32"]().start()
    rig = np.load(folder / "rig.npz")
    lenses, image_size = (rig["K1"], rig["D1"], rig["K2"], rig["D2"]), tuple(rig["size"].tolist())
    R1, R2, P1, P2, Q, _, _ = cv2.stereoRectify(*lenses, image_size, rig["R"], rig["T"].reshape(3, 1), alpha=0)
    maps = [
        cv2.initUndistortRectifyMap(*lenses[:2], R1, P1, image_size, cv2.CV_16SC2),
        cv2.initUndistortRectifyMap(*lenses[2:], R2, P2, image_size, cv2.CV_16SC2),
    ]
    greatest, least = (int(abs(P2[0, 3]) / distance_m) for distance_m in rig["range_m"])
    levels = 16 * -(-(greatest - least) // 16)
    matcher = cv2.StereoSGBM_create(least, levels, 5, 50, 1200, 1, 63, 10, 400, 1, cv2.STEREO_SGBM_MODE_SGBM_3WAY)

    for line in sys.stdin:
        shot = dict(np.load(folder / f"{line.strip()}.npz"))
        cv2.setNumThreads(1)
        torch.set_num_threads(1)
        started_s = time.process_time()
        left = cv2.remap(shot["left"], *maps[0], cv2.INTER_LINEAR)
        right = cv2.remap(cv2.cvtColor(shot["right"], cv2.COLOR_RGB2GRAY), *maps[1], cv2.INTER_LINEAR)
        model.predict(left, imgsz=size, verbose=False)
        for x1, y1, x2, y2 in shot["xyxy"].astype(int):
            # Only the box is matched, with a margin for the window, and on its left for the range.
            top, start = max(y1 - MARGIN_PX, 0), max(x1 - MARGIN_PX - least - levels, 0)
            window = np.s_[top : y2 + MARGIN_PX, start : x2 + MARGIN_PX]
            if x2 - start <= least + levels:
                continue
            disparity = matcher.compute(cv2.cvtColor(left[window], cv2.COLOR_RGB2GRAY), right[window])
            inside = disparity[y1 - top : y2 - top, x1 - start : x2 - start] / 16
            if (inside >= least).any():
                middle = [(x1 + x2) / 2, (y1 + y2) / 2, np.median(inside[inside >= least])]
                cv2.perspectiveTransform(np.array([[middle]]), Q)
        print(json.dumps(time.process_time() - started_s), file=answers, flush=True)


if __name__ == "__main__":
    main()
