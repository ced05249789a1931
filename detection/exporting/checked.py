"""Exports that are checked against PyTorch before they are kept."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detection.card import ModelCard
from detection.data.dataset import Dataset, Sample
from detection.data.origin import dataset_of_run, read_run_record
from detection.data.preprocessing import resize
from detection.evaluation.coco import LOWEST_SCORE, coco_metrics
from detection.exporting.good_photos import MAX_ANOMALY_CHANGE, check_photos, score_change
from detection.exporting.quantising import ATTEMPTS, quantise
from detection.inference.detector import Detector, find_model_file
from detection.inference.runtimes import Output
from stereo.support.errors import InputError, RigsightError
from stereo.support.extras import needs_extra
from stereo.support.files import PathLike, atomic_file, atomic_folder
from stereo.support.libraries import load_library
from stereo.support.progress import progress

logger = logging.getLogger(__name__)

MAX_BOX_SHIFT_PX = 0.5
MAX_SCORE_CHANGE = 0.005
MAX_MAP50_LOSS = 0.01
_CALIBRATION_INPUTS = 128
_CHECK_IMAGES = 200
_FLOAT_CHECK_INPUTS = 4
_FILES = {"onnx": "model.onnx", "openvino": "model.xml"}


class ExportError(RigsightError):
    """An export doesn't agree with its model, and was not kept."""


@dataclass(frozen=True)
class Export:
    """Where an export is, and how it compared with PyTorch."""

    path: Path
    format: str
    box_shift_px: float | None = None
    """For float: the most that a box's edge moved, in the pixels of a training image."""
    score_change: float | None = None
    map50: float | None = None
    """For int8: on training images. In a small set, some of them also calibrated it."""
    float_map50: float | None = None


def _network_inputs(detector: Detector, samples: Sequence[Sample], count: int) -> list[NDArray[np.uint8]]:
    """What the detector feeds its network for these images, tiles and padding included."""
    inputs: list[NDArray[np.uint8]] = []

    def keep(image: NDArray[np.uint8], _least_score: float) -> Output:
        fed.append(image)
        return np.empty((4, 0), np.float32), np.empty((len(detector.class_names), 0), np.float32)

    random = np.random.default_rng(0)
    for sample in progress(samples[:count], "Reading images"):
        fed: list[NDArray[np.uint8]] = []
        replace(detector, run=keep)(sample.read())
        share = -(-count // len(samples[:count]))
        inputs += [fed[index].copy() for index in random.permutation(len(fed))[:share]]
    return inputs


def _patterns(card: ModelCard) -> list[NDArray[np.uint8]]:
    """Random images, fine and coarse, to check a model whose data isn't at hand."""
    random = np.random.default_rng(0)
    return [resize(random.integers(0, 256, (n, n, card.channels), np.uint8), card.input_size) for n in (8, 32, 128)]


def _check_float(reference: Detector, exported: Detector, inputs: Iterable[NDArray[np.uint8]]) -> dict[str, float]:
    shifts, changes = [], []
    for image in inputs:
        (true_xyxy, true_scores, *_), (xyxy, scores, *_) = reference.run(image, 0), exported.run(image, 0)
        shifts.append(np.abs(xyxy - true_xyxy).max() / reference.card.scale)
        changes.append(np.abs(scores - true_scores).max())
    shift_px, change = float(np.max(shifts)), float(np.max(changes))
    if not (shift_px <= MAX_BOX_SHIFT_PX and change <= MAX_SCORE_CHANGE):
        raise ExportError(
            f"On {exported.runtime} the export moves boxes by {shift_px:.2f} px and scores by {change:.3f}, "
            "so it was not kept. Try the other format."
        )
    return {"box_shift_px": shift_px, "score_change": change}


def _check_scores(reference: Detector, exported: Detector, photos: Sequence[Path]) -> dict[str, float]:
    change = score_change(reference, exported, photos)
    if not change <= MAX_ANOMALY_CHANGE:
        raise ExportError(
            f"On {exported.runtime} the export changes scores by {change:.1%}, so it was not kept. "
            "Try the other format."
        )
    return {"score_change": change}


def _map50(detector: Detector, samples: Sequence[Sample]) -> float:
    seen = [detector(sample.read(), min_score=LOWEST_SCORE) for sample in progress(samples, "Checking")]
    return coco_metrics(samples, seen, detector.class_names).map50


def _write_int8(
    graph: Any, write: Callable[[Any], Detector], reference: Detector, samples: Sequence[Sample], max_loss: float
) -> dict[str, float]:
    inputs = _network_inputs(reference, samples, _CALIBRATION_INPUTS)
    checked = samples[-_CHECK_IMAGES:]
    float_map50, losses = _map50(reference, checked), []
    for attempt in range(ATTEMPTS):
        logger.info("Quantising on %d inputs%s.", len(inputs), ", with more layers left in float" * bool(attempt))
        map50 = _map50(write(quantise(graph(), inputs, attempt)), checked)
        if float_map50 - map50 <= max_loss:
            return {"map50": map50, "float_map50": float_map50}
        losses.append(float_map50 - map50)
    raise ExportError(
        f"In int8 the model loses {100 * min(losses):.1f} points of mAP50 on {len(checked)} images, so the export was "
        "not kept. Export it without --int8, or allow that loss with --max-loss (max_loss= in Python)."
    )


def _shuffled_samples(dataset: Dataset, card: ModelCard) -> list[Sample]:
    dataset = dataset.for_model(card)
    samples = dataset.train or dataset.val
    return [samples[index] for index in np.random.default_rng(0).permutation(len(samples))]


def _check_request(file: Path, output: Path, format: str) -> None:
    if format not in _FILES:
        raise InputError(f"{format!r} is not an export format. Choose from {', '.join(_FILES)}.")
    if file.suffix.lower() != ".safetensors":
        raise InputError(f"{file} is an export already. Give the run folder or its model.safetensors.")
    if output.suffix.lower() == ".xml" or (output.suffix.lower() == ".onnx" and format != "onnx"):
        raise InputError(f"{output} can't hold this export. Give a folder, or a .onnx file with --format onnx.")
    for name in {"model.safetensors", *_FILES.values()} - {_FILES[format]}:
        if (output / name).exists():
            raise InputError(f"{output} holds {name}, and a folder is one model. Give the export a folder of its own.")


def export(
    model: PathLike,
    output: PathLike,
    *,
    format: str | None = None,
    int8: bool = False,
    data: Dataset | PathLike | None = None,
    images: PathLike | None = None,
    max_loss: float = MAX_MAP50_LOSS,
    overwrite: bool = False,
) -> Export:
    """Write a model in a form that runs without PyTorch, with its classes, thresholds and preprocessing.

    Args:
        model: A run folder or a model file.
        output: A folder, or for ONNX also a file that ends in `.onnx`. `Detector.load` opens it.
        format: "openvino" or "onnx". By default "openvino", unless `output` ends in `.onnx`.
        data: Labelled images to calibrate and check int8 on, with `images` as in `load_dataset`. By default the run's.
            For a model of good photos, any folder of photos to check on.
        max_loss: The most mAP50, from 0 to 1, that int8 may lose.

    Raises:
        ExportError: The export doesn't agree with PyTorch. Nothing is written.
    """
    file, output = find_model_file(model), Path(output)
    is_file = output.suffix.lower() == ".onnx"
    format = format or ("onnx" if is_file else "openvino")
    _check_request(file, output, format)
    runtime = "onnxruntime" if format == "onnx" else "openvino"
    inputs = [file, None if isinstance(data, Dataset) else data, images]

    with (atomic_file if is_file else atomic_folder)(output, overwrite=overwrite, inputs=inputs) as draft:
        load_library(runtime)
        with needs_extra("detect"):
            from detection.exporting.converting import save_onnx, save_openvino, to_onnx, to_openvino
            from detection.models.files import load_any_model

        network, card = load_any_model(file)
        reference, samples = Detector.from_network(network, card), []
        if card.good_photos:
            if int8 or isinstance(data, Dataset):
                raise InputError(f"{file} is a model of good photos. Export it without --int8 and without labels.")
        elif int8 or data is not None or ((known := read_run_record(file).data) and known.exists()):
            samples = _shuffled_samples(dataset_of_run(file, data, images, card.bit_depth), card)
        traced = to_onnx(network, card)
        graph = (lambda: traced) if format == "onnx" else partial(to_openvino, traced)

        def write(converted: Any) -> Detector:
            path = draft if is_file else draft / _FILES[format]
            (save_onnx if format == "onnx" else save_openvino)(converted, card, path)
            return Detector.load(path, runtime=runtime)

        if card.good_photos and not isinstance(data, Dataset):
            return Export(output, format, **_check_scores(reference, write(graph()), check_photos(file, data)))
        if int8:
            return Export(output, format, **_write_int8(graph, write, reference, samples, max_loss))
        patterns = _network_inputs(reference, samples, _FLOAT_CHECK_INPUTS) or _patterns(card)
        return Export(output, format, **_check_float(reference, write(graph()), patterns))
