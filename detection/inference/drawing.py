"""Boxes and their names, drawn on an image."""

import colorsys
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from detection.boxes import Boxes
from detection.data.preprocessing import resize
from detection.detections import Detections
from stereo.formats.images import Image, to_rgb8

Colour = tuple[int, ...]


def class_colour(class_id: int) -> Colour:
    """Hues a golden angle apart stay distinct however many classes there are."""
    return tuple(round(255 * value) for value in colorsys.hsv_to_rgb(class_id * 0.381966 % 1, 0.7, 1.0))


def draw_boxes(canvas: NDArray[np.uint8], xyxy: Boxes, captions: Sequence[str], colours: Sequence[Colour]) -> None:
    """Draw on an RGB image in place. The first box ends on top."""
    height, width = canvas.shape[:2]
    line, text_scale = max(1, round(max(height, width) / 500)), max(0.35, max(height, width) / 1500)
    for box, caption, colour in reversed(list(zip(xyxy.round().astype(int).tolist(), captions, colours, strict=True))):
        cv2.rectangle(canvas, (box[0] - 1, box[1] - 1), (box[2], box[3]), colour, line)
        (text_width, text_height), descent = cv2.getTextSize(caption, cv2.FONT_HERSHEY_SIMPLEX, text_scale, 1)
        x, y = max(0, min(box[0] - 1, width - text_width - 2)), max(box[1] - 1, text_height + descent)
        if caption:
            cv2.rectangle(canvas, (x, y - text_height - descent), (x + text_width + 2, y), colour, cv2.FILLED)
            origin = x + 1, y - descent
            cv2.putText(canvas, caption, origin, cv2.FONT_HERSHEY_SIMPLEX, text_scale, (0, 0, 0), 1, cv2.LINE_AA)


def _draw_edges(canvas: NDArray[np.uint8], edges: Sequence[cv2.typing.MatLike], colour: Colour) -> None:
    cv2.polylines(canvas, edges, True, colour, max(1, round(max(canvas.shape) / 700)), cv2.LINE_AA)


def draw_mask(canvas: NDArray[np.uint8], mask: NDArray[np.bool_], colour: Colour) -> None:
    """Draw the edges of a mask on an RGB image, in place."""
    _draw_edges(canvas, cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0], colour)


def draw_heat(image: NDArray[np.uint8], heat: NDArray[np.float32]) -> NDArray[np.uint8]:
    """An RGB image under a heat map of any size, with values from 0 to 1."""
    levels = resize((255 * heat.clip(0, 1)).astype(np.uint8), (image.shape[1], image.shape[0]))
    colours = cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)[..., ::-1]
    return np.asarray(cv2.addWeighted(image, 0.3, colours, 0.7, 0), np.uint8)


def draw_detections(image: Image, seen: Detections, bit_depth: int | None = None) -> NDArray[np.uint8]:
    """An RGB copy of an image, with each box, its outline, its class and its score."""
    canvas = to_rgb8(image, bit_depth).copy()
    for outline, class_id in zip(seen.outlines or (), seen.class_ids.tolist(), strict=False):
        if outline is not None and outline.shape == canvas.shape[:2]:
            draw_mask(canvas, np.asarray(outline) > 0, class_colour(class_id))
        elif outline is not None:
            _draw_edges(canvas, [np.asarray(outline, np.int32)], class_colour(class_id))
    captions = [f"{name} {score:.2f}" for name, score in zip(seen.class_names, seen.scores, strict=True)]
    draw_boxes(canvas, seen.xyxy, captions, [class_colour(class_id) for class_id in seen.class_ids.tolist()])
    return canvas
