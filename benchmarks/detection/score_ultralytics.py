"""Score what train_ultralytics.py predicted, with the metrics that score our own runs."""

import argparse
import json
from pathlib import Path

import numpy as np

from detection import Detections
from detection.data import load_dataset
from detection.training.validation import score
from stereo.support.files import write_file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("predictions", type=Path)
    parser.add_argument("result", type=Path, help="such as results/deeppcb_ultralytics.json")
    args = parser.parse_args()

    dataset, peer = load_dataset(args.data), json.loads(args.predictions.read_text())
    detections = [
        Detections(
            np.array(seen["xyxy"], np.float32).reshape(-1, 4),
            np.array(seen["scores"], np.float32),
            np.array([dataset.class_names.index(name) for name in seen["labels"]], np.int64),
            tuple(seen["labels"]),
        )
        for seen in (peer["predictions"][sample.path.name] for sample in dataset.val)
    ]
    scores = score(dataset.val, detections, dataset.class_names).model_dump()
    result = {"version": peer["version"], "cpu_s": round(peer["cpu_s"]), **scores}
    write_file(args.result, json.dumps(result, indent=1) + "\n", overwrite=True)


if __name__ == "__main__":
    main()
