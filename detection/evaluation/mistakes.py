"""The worst mistakes, as pictures."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from detection.boxes import Boxes, box_iou
from detection.data.preprocessing import resize, scaled_size
from detection.evaluation.matching import MATCH_IOU, match_objects
from detection.evaluation.results import Evaluation
from detection.inference.drawing import draw_boxes
from stereo.formats.images import write_image

PICTURES_OF_A_KIND = 8
_PICTURE_SIDE = 480
_LABELLED, _MISSED, _REPORTED, _FALSE = (90, 220, 90), (255, 200, 0), (110, 180, 255), (255, 90, 90)


@dataclass(frozen=True, eq=False)
class Mistake:
    kind: str
    """"missed" or "false-alarm"."""
    image: int
    """The index of its sample."""
    xyxy: Boxes
    severity: float
    """A false alarm's score, or 1 less the best score that a missed object got."""


def _mistakes(evaluation: Evaluation) -> Iterator[Mistake]:
    for image, (sample, reported) in enumerate(zip(evaluation.samples, evaluation.reported, strict=True)):
        matches, seen = match_objects(sample, reported), evaluation.detections[image]
        for index in np.flatnonzero(matches < 0):
            yield Mistake("false-alarm", image, reported.xyxy[index], float(reported.scores[index]))
        for index in np.setdiff1d(np.arange(len(sample.xyxy)), matches):
            near = (box_iou(sample.xyxy[[index]], seen.xyxy)[0] >= MATCH_IOU) & (
                seen.class_ids == sample.class_ids[index]
            )
            yield Mistake("missed", image, sample.xyxy[index], 1 - float(seen.scores[near].max(initial=0)))


def worst_mistakes(evaluation: Evaluation, count: int = PICTURES_OF_A_KIND) -> list[Mistake]:
    """The surest false alarms, then the objects that were missed by the most; `count` of each."""
    ranked = sorted(_mistakes(evaluation), key=lambda mistake: -mistake.severity)
    return [m for kind in ("false-alarm", "missed") for m in [m for m in ranked if m.kind == kind][:count]]


def _picture(evaluation: Evaluation, mistake: Mistake) -> NDArray[np.uint8]:
    """A close view of a mistake, with every label and report in sight."""
    sample, reported = evaluation.samples[mistake.image], evaluation.reported[mistake.image]
    sides = np.minimum(max(160, 3 * (mistake.xyxy[2:] - mistake.xyxy[:2]).max()), sample.size).astype(int)
    left, top = np.clip((mistake.xyxy[:2] + mistake.xyxy[2:] - sides) / 2, 0, sample.size - sides).astype(int)
    scale = _PICTURE_SIDE / sides.max()
    close = sample.read()[top : top + sides[1], left : left + sides[0], :3]
    canvas = resize(close, scaled_size((sides[0], sides[1]), scale)).copy()

    matches = match_objects(sample, reported)
    boxes = (np.vstack([reported.xyxy, sample.xyxy]) - [left, top, left, top]) * scale
    captions = [f"{name} {score:.2f}" for name, score in zip(reported.class_names, reported.scores, strict=True)]
    colours = [_FALSE if match < 0 else _REPORTED for match in matches]
    for index, class_id in enumerate(sample.class_ids):
        captions.append("" if index in matches else f"missed {evaluation.card.class_names[class_id]}")
        colours.append(_LABELLED if index in matches else _MISSED)
    shown = np.flatnonzero(((boxes[:, 2:] > 0) & (boxes[:, :2] < sides * scale)).all(axis=1))
    draw_boxes(canvas, boxes[shown], [captions[i] for i in shown], [colours[i] for i in shown])
    return canvas


def write_mistakes(evaluation: Evaluation, folder: Path) -> None:
    ranks = {"false-alarm": 0, "missed": 0}
    for mistake in worst_mistakes(evaluation):
        ranks[mistake.kind] += 1
        name = f"{mistake.kind}-{ranks[mistake.kind]}-{evaluation.samples[mistake.image].path.stem}.jpg"
        write_image(folder / name, _picture(evaluation, mistake))
