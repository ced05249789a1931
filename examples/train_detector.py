"""Train a detector on labelled images, then use it. This one is far too brief to learn: it shows the steps."""

from pathlib import Path

import detection
from stereo.formats.images import read_image, write_image
from stereo.simulation import DEFECT_LABELS, cabinet_scene, render, stereo_rig
from stereo.simulation.storage import write_yolo_labels

data, camera = Path("cabinet-photos"), stereo_rig(image_size=(320, 240))["left"]
for seed in range(8):  # Stand-ins for your photos: an image and a YOLO label file each.
    view = render(cabinet_scene(seed, defects=6), camera)
    write_image(data / f"{seed}.png", view.image, overwrite=True)
    write_yolo_labels(view, data / f"{seed}.txt")
(data / "classes.txt").write_text("\n".join(DEFECT_LABELS))

run = detection.train(data, "cabinet-run", model="edge", epochs=2, batch=4, overwrite=True)
print(f"Validation mAP50 after {len(run.history)} epochs: {run.validation.map50:.1%}")
print(len(detection.Detector.load("cabinet-run")(read_image(data / "0.png"))), "defects found in 0.png")
