"""Copy a data set of any format into YOLO's layout, which is the one that the peer reads.

python as_yolo.py DATA OUT
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np

from detection.data import load_dataset
from stereo.support.files import atomic_folder


def main(data: Path, output: Path) -> None:
    dataset = load_dataset(data)
    with atomic_folder(output) as folder:
        for split, samples in (("train", dataset.train), ("val", dataset.val)):
            for kind in ("images", "labels"):
                (folder / kind / split).mkdir(parents=True)
            for sample in samples:
                shutil.copyfile(sample.path, folder / "images" / split / sample.path.name)
                corners = sample.xyxy.reshape(-1, 2, 2) / sample.size
                rows = np.column_stack([sample.class_ids, corners.mean(1), corners[:, 1] - corners[:, 0]])
                np.savetxt(folder / "labels" / split / f"{sample.path.stem}.txt", rows, "%d %f %f %f %f")
        splits = {"train": "images/train", "val": "images/val", "names": dataset.class_names}
        (folder / "data.yaml").write_text(json.dumps(splits))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
