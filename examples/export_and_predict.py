"""Export a model to OpenVINO, and draw the boxes that the export finds in photos of simulated cabinets."""

from pathlib import Path

import detection
from detection.demo import MODEL

photos = Path(__file__).parents[1] / "calibration_data" / "cabinets"

export = detection.export(MODEL, "cabinets-openvino", overwrite=True)
print(f"The export's boxes lie within {export.box_shift_px:.4f} px of PyTorch's.")

detector = detection.Detector.load(export.path)  # From here on, PyTorch isn't needed.
found = detection.predict(detector, photos, "cabinets-found", formats=["json", "yolo"], overwrite=True)
for image in found.images:
    print(image.file, *image.seen.class_names)
