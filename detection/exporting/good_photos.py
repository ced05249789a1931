"""Checking the export of a model of good photos."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from detection.data.image_files import existing, list_files
from detection.data.preprocessing import resize
from detection.inference.detector import Detector
from stereo.formats.images import Image, read_image
from stereo.formats.media import is_image_file
from stereo.support.errors import InputError
from stereo.support.files import PathLike

MAX_ANOMALY_CHANGE = 0.03
"""Of an image's score, as a share of the threshold or of the score if that is higher."""
_CHECK_PHOTOS = 4


class _Record(BaseModel):
    data: Path | None = None


def check_photos(model_file: Path, data: PathLike | None) -> list[Path]:
    """A few photos from `data`, or from the folder that the model learnt from if it is still there."""
    record = model_file.with_name("learnt.json")
    if data is None and record.is_file():
        try:
            data = _Record.model_validate_json(record.read_bytes()).data
        except ValidationError as error:
            raise InputError(f"{record} is damaged. Remove it, or give some photos with --data.") from error
        data = data if data and data.exists() else None
    photos = [path for path in list_files(existing(data)) if is_image_file(path)] if data else []
    return photos[:: max(1, len(photos) // _CHECK_PHOTOS)][:_CHECK_PHOTOS]


def score_change(reference: Detector, exported: Detector, photos: Sequence[Path]) -> float:
    """The most that an image's score differs: on the photos, and on patterns of two other shapes."""
    noise = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
    images: list[Image] = [resize(noise, size) for size in ((300, 200), (200, 400))]
    for path in photos:
        with suppress(InputError):  # `learn` has named it.
            images.append(read_image(path, upright=True))
    true, scores = (np.array([one(image).anomaly_score for image in images]) for one in (reference, exported))
    return float(np.max(np.abs(scores - true) / np.maximum(true, 1)))
