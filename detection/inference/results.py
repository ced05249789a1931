"""What `predict` found, and the files that hold it."""

import json
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detection.data.labels.json_formats import coco_annotations
from detection.data.labels.yolo import format_yolo
from detection.data.preprocessing import Size
from detection.detections import Detections
from detection.patches import Patch
from stereo.support.files import write_file

FORMATS = ("json", "coco", "yolo")
RESULTS_VERSION = 1


@dataclass(frozen=True, eq=False)
class Prediction:
    """What was seen in one image, or in one frame of a video."""

    file: str
    """The path below the source's folder, with forward slashes."""
    size: Size
    seen: Detections
    frame: int | None = None
    time_s: float | None = None
    not_judged: str | None = None
    """Why the image may hold more than was seen: it is too poor, or unlike all that the model knows."""

    @property
    def image_name(self) -> PurePosixPath:
        """The file, or the name that a video's frame would have as one."""
        path = PurePosixPath(self.file)
        return path if self.frame is None else path.with_name(f"{path.stem}_frame{self.frame:06d}.png")

    @cached_property
    def polygons(self) -> list[NDArray[np.float64] | None]:
        """Each outline's corners. Empty if the detector gives no outlines."""
        corners = [each.polygon() if isinstance(each, Patch) else each for each in self.seen.outlines or ()]
        return [None if each is None else each.astype(float).round(1) for each in corners]

    def to_json(self) -> dict[str, Any]:
        boxes, scores = self.seen.xyxy.astype(float).round(2).tolist(), self.seen.scores.astype(float).round(4).tolist()
        moment = {} if self.frame is None else {"frame": self.frame, "time_s": self.time_s}
        detections = [
            {"label": label, "score": score, "xyxy": box}
            for label, score, box in zip(self.seen.class_names, scores, boxes, strict=True)
        ]
        for detection, outline in zip(detections, self.polygons, strict=False):
            if outline is not None:
                detection["outline"] = outline.tolist()
        optional = {"anomaly_score": self.seen.anomaly_score, "not_judged": self.not_judged}
        return {"file": self.file, **moment, "width": self.size[0], "height": self.size[1]} | {
            **{key: value for key, value in optional.items() if value is not None},
            "detections": detections,
        }


@dataclass(frozen=True, eq=False)
class Predictions:
    class_names: tuple[str, ...]
    images: list[Prediction]
    failed: dict[str, str]
    """The files that could not be read, or not whole, each with the cause."""

    @property
    def not_judged(self) -> list[Prediction]:
        return [image for image in self.images if image.not_judged]

    @property
    def counts(self) -> dict[str, int]:
        """How many objects of each class were seen."""
        return dict(Counter(name for image in self.images for name in image.seen.class_names).most_common())

    def to_json(self) -> dict[str, Any]:
        images = [image.to_json() for image in self.images]
        return {"version": RESULTS_VERSION, "classes": self.class_names, "images": images, "failed": self.failed}

    def to_coco(self) -> dict[str, Any]:
        """A COCO data set whose annotations have scores, as labelling tools import it."""
        images, annotations = [], []
        for image_id, image in enumerate(self.images, 1):
            width, height = image.size
            images.append({"id": image_id, "file_name": str(image.image_name), "width": width, "height": height})
            rows = coco_annotations(image_id, image.seen.xyxy, image.seen.class_ids, image.seen.scores)
            for row, polygon in zip(rows, image.polygons, strict=False):
                row |= {} if polygon is None else {"segmentation": [polygon.ravel().tolist()]}
            annotations += rows
        return {
            "info": {},
            "images": images,
            "categories": [{"id": index, "name": name} for index, name in enumerate(self.class_names, 1)],
            "annotations": [row | {"id": index} for index, row in enumerate(annotations, 1)],
        }

    def write(self, folder: Path, formats: Collection[str]) -> None:
        if "json" in formats:
            write_file(folder / "detections.json", json.dumps(self.to_json()))
        if "coco" in formats:
            write_file(folder / "coco.json", json.dumps(self.to_coco()))
        if "yolo" in formats:
            write_file(folder / "labels" / "classes.txt", "".join(f"{name}\n" for name in self.class_names))
            for image in self.images:
                path = folder / "labels" / image.image_name.with_suffix(".txt")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(format_yolo(image.seen.xyxy, image.seen.class_ids, image.size, image.polygons))
