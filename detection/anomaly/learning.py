"""From a folder of good photos to a model."""

import json
import math
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel

from detection.anomaly.photos import Photos, find_photos
from detection.anomaly.remembering import Memories
from detection.anomaly.threshold import choose_threshold, find_suspects, views_needed
from detection.card import ANOMALY, CELL_PX, MAX_CELLS, MAX_TILE_CELLS, GoodPhotos, ModelCard
from detection.inference.anomalies import background_score, box_score, image_score
from detection.models.files import MODEL_NAME, save_model
from detection.models.good_photos import GoodPhotosNetwork, Memory, pretrained_describer
from stereo.capture.bit_depth import check_bit_depth
from stereo.capture.origin import warn_of
from stereo.support.errors import InputError
from stereo.support.files import PathLike, atomic_folder, claim_folder, write_file

RECORD_NAME = "learnt.json"
FALSE_ALARM_RATE = 0.02
USUAL_CELLS = 20 * 20
_LARGE_PIXELS = 1_100_000
"""A larger photo would lose too much at `USUAL_CELLS`, and is seen at `_LARGE_SCALE`."""
_LARGE_SCALE = 0.5
_MOST_CELLS_UNASKED = 5120
_LEAST_CELLS = 16
_SCORED_CELLS = 2
_MOBILENET_SAY = 0.35
_MOBILENET_HALF_SAY_PHOTOS = 32
"""Its descriptions change more with a part's pose, so it needs more photos to have seen them all."""
_BOX_ERROR = 0.25
"""Good photos can't measure it. This is about that of the boxes around small real defects."""
_NAMED_SUSPECTS = 10


class Learnt(BaseModel):
    """What `learnt.json` holds, and `learn` returns. Scores are those that photos got when held out."""

    version: Literal[1] = 1
    data: Path
    photos: int
    views: int
    """How many of the photos are no near-duplicates of others."""
    false_alarm_rate: float
    """The share of good photos that the threshold is meant to flag."""
    false_alarm_interval: tuple[float, float]
    """Where that share lies with 95% confidence, for photos like these, whether or not the suspects are sound."""
    any_way_up: bool
    """Whether the photos show their subject at any angle, so that a turned one is no defect."""
    suspects: dict[str, float]
    """The photos that look faulty, worst first, with their scores. The model was made without them."""
    unread: dict[str, str]

    def summary(self) -> str:
        low, high = self.false_alarm_interval
        copies = f", of which {self.views} differ" if self.views < self.photos else ""
        lines = [
            f"Learnt from {self.photos} photos{copies}. The threshold is set for {100 * self.false_alarm_rate:.3g}% "
            f"of false alarms (95% interval: {low:.1%} to {high:.1%})."
        ]
        if self.views < (needed := views_needed(self.false_alarm_rate)):
            lines.append(
                f"These are too few to measure that rate, so the threshold is an estimate that may miss faint "
                f"defects. Give {needed} or more different photos."
            )
        if self.suspects:
            lines.append(
                f"{len(self.suspects)} photo(s) look faulty, and were left out. If they are sound, expect "
                f"{len(self.suspects) / self.photos:.1%} more false alarms, or add more like them:"
            )
            lines += [f"  {path} scores {score:.2f}" for path, score in self.suspects.items()][:_NAMED_SUSPECTS]
            lines += [f"  {RECORD_NAME} lists the rest."] * (len(self.suspects) > _NAMED_SUSPECTS)
        return "\n".join(lines)


def _choose_cells(pixels: float, scale: float | None) -> int:
    if scale is None:
        large = round(pixels * (_LARGE_SCALE / CELL_PX) ** 2)
        return USUAL_CELLS if pixels <= _LARGE_PIXELS else min(large, _MOST_CELLS_UNASKED)
    low, high = (CELL_PX * math.sqrt(cells / pixels) for cells in (_LEAST_CELLS, MAX_CELLS))
    if not low <= scale <= high:
        raise InputError(f"For photos of this size the scale lies from {low:.3g} to {high:.3g}, not at {scale}.")
    return round(pixels * (scale / CELL_PX) ** 2)


def _weights(peaks: NDArray[np.float32]) -> NDArray[np.float32]:
    """The say of each network's distance and of the critic, from the (photos, 2) highest distances of good photos."""
    mobilenet = _MOBILENET_SAY * len(peaks) / (len(peaks) + _MOBILENET_HALF_SAY_PHOTOS)
    return np.asarray([*np.divide([1, mobilenet], np.median(peaks, axis=0) + 1e-6), 1], np.float32)


def _strange_score(sound: list[NDArray[np.float32]]) -> float:
    """A third of the way to the threshold from the highest background among these photos' scores."""
    highest = float(np.clip(max(map(background_score, sound)), 0, 1))
    return highest + (1 - highest) / 3


def learn(
    good: PathLike,
    output: PathLike,
    *,
    false_alarm_rate: float = FALSE_ALARM_RATE,
    scale: float | None = None,
    mixed: bool = False,
    bit_depth: int | None = None,
    weights: PathLike | None = None,
    overwrite: bool = False,
) -> Learnt:
    """Learn what sound equipment looks like, and write a model to the folder `output`, which `Detector.load` takes.

    Args:
        good: A folder with 4 or more photos without defects, at any depth. It may be a stereo recording.
        false_alarm_rate: The share of good photos that may be flagged, from 0.001 to 0.5.
        scale: The model's pixels for each of a photo's. Raise it to find finer marks; time grows with its square.
            By default a photo is seen at about 320x320, or from 1.1 megapixels on at half its size.
        mixed: Learn one model though the photos show different kinds of thing.
        bit_depth: The bits that the sensor fills in 16-bit files.
        weights: A folder with the pretrained networks, which are otherwise downloaded once.
    """
    if not 0.001 <= false_alarm_rate <= 0.5:
        raise InputError(f"The rate of false alarms lies from 0.1% to 50%, not at {100 * false_alarm_rate:g}%.")
    check_bit_depth(bit_depth)
    paths, unread = find_photos(good)
    with claim_folder(output, overwrite=overwrite, inputs=[good, weights, *paths]):
        if Path(output, "run.json").exists():
            raise InputError(f"{output} holds a training run. Give the model a folder of its own.")
        photos = Photos.survey(good, paths, unread, bit_depth)
        warn_of(photos.unread)
        cells = _choose_cells(photos.usual_pixels, scale)
        describer = pretrained_describer(Path(weights) if weights else None)
        memories = Memories(describer.to("cuda" if torch.cuda.is_available() else "cpu"), photos, cells, mixed)

        critics = memories.critics(left_out=np.zeros(len(photos.paths), bool))
        held_out = sorted(memories.held_out(critics), key=lambda one: one.photo)
        score = partial(image_score, scored_cells=_SCORED_CELLS)
        say = _weights(np.array([[*map(score, one.cells[:2])] for one in held_out if not one.varied]))
        scores, varied = (
            np.array([score(say @ one.cells) for one in held_out if one.varied == kind]) for kind in (False, True)
        )
        suspect = find_suspects(scores)
        views = max(2, len(np.unique(photos.groups[~suspect])))
        # Photos from a fixed camera differ by noise alone. The next day's will differ more.
        least, suspect_views = float(np.median(varied)), len(np.unique(photos.groups[suspect]))
        threshold = choose_threshold(scores[~suspect], views, false_alarm_rate, least, suspect_views)

        *gains, critic_gain = (say / threshold.score).tolist()
        parts = zip(memories.spaces, memories.entries(left_out=suspect), gains, strict=True)
        network = GoodPhotosNetwork(
            describer,
            [Memory(*map(torch.tensor, (*space, entries, gain))) for space, entries, gain in parts],
            (memories.critics(left_out=suspect) if suspect.any() else critics).together(critic_gain),
        )
        card = ModelCard(
            preset="good-photos",
            class_names=(ANOMALY,),
            bit_depth=photos.bit_depth,
            input_size=(MAX_TILE_CELLS * CELL_PX,) * 2,
            scale=CELL_PX * math.sqrt(cells / photos.usual_pixels),
            thresholds=(box_score(1),),
            box_error=_BOX_ERROR,
            stretch=photos.stretch,
            good_photos=GoodPhotos(
                cells=cells,
                false_alarm_rate=false_alarm_rate,
                scored_cells=_SCORED_CELLS,
                strange_score=_strange_score(
                    [say @ one.cells / threshold.score for one in held_out if not suspect[one.photo]]
                ),
            ),
        )
        worst_first = [index for index in np.argsort(-scores) if suspect[index]]
        learnt = Learnt(
            data=Path(good).resolve(),
            photos=len(photos.paths),
            views=photos.views,
            false_alarm_rate=false_alarm_rate,
            false_alarm_interval=threshold.interval,
            any_way_up=memories.any_way_up,
            suspects={str(photos.paths[index]): float(scores[index] / threshold.score) for index in worst_first},
            unread={str(one.path): one.reason for one in photos.unread},
        )
        with atomic_folder(output, overwrite=True) as draft:
            save_model(draft / MODEL_NAME, network, card, half=True)
            write_file(draft / RECORD_NAME, json.dumps(learnt.model_dump(), indent=1, default=str))
    return learnt
