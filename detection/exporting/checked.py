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
from detection.exporting.accuracy import Accuracy, calibration_and_check, shuffled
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
    """For int8: on validation images, which neither trained nor calibrated it."""
    float_map50: float | None = None
    mask_map50: float | None = None
    float_mask_map50: float | None = None
    recall: float | None = None
    """At the saved thresholds."""
    float_recall: float | None = None
    checked_objects: int | None = None


def _network_inputs(detector: Detector, samples: Sequence[Sample], count: int) -> list[NDArray[np.uint8]]:
    """What the detector feeds its network for these images, tiles and padding included."""
    inputs: list[NDArray[np.uint8]] = []

    def keep(image: NDArray[np.uint8], _least_score: float) -> Output:
        fed.append(image)
        return np.empty((4, 0), np.float32), np.empty((len(detector.class_names), 0), np.float32)

    feeder = replace(detector, run=keep, card=detector.card.model_copy(update={"outlined": ()}))
    random = np.random.default_rng(0)
    for sample in progress(samples[:count], "Reading images"):
        fed: list[NDArray[np.uint8]] = []
        feeder(sample.read())
        share = -(-count // len(samples[:count]))
        inputs += [fed[index].copy() for index in random.permutation(len(fed))[:share]]
    return inputs


def _patterns(card: ModelCard) -> list[NDArray[np.uint8]]:
    """Random images, fine and coarse, to check a model whose data isn't at hand."""
    random = np.random.default_rng(0)
    return [resize(random.integers(0, 256, (n, n, card.channels), np.uint8), card.input_size) for n in (8, 32, 128)]


def _check_float(reference: Detector, exported: Detector, inputs: Iterable[NDArray[np.uint8]]) -> dict[str, Any]:
    shifts, changes = list[float](), list[float]()
    for image in inputs:
        pairs = zip(reference.run(image, 0), exported.run(image, 0), strict=True)
        boxes, scores, _features, *outlines = (np.abs(first - second).max() for first, second in pairs)
        shifts.append(boxes / reference.card.scale)
        changes += [scores, *(change / 4 for change in outlines)]  # A chance moves a quarter as far as its logit.
    shift_px, change = float(np.max(shifts)), float(np.max(changes))
    if not (shift_px <= MAX_BOX_SHIFT_PX and change <= MAX_SCORE_CHANGE):
        raise ExportError(
            f"On {exported.runtime} the export moves boxes by {shift_px:.2f} px and scores by {change:.3f}, "
            "so it was not kept. Try the other format."
        )
    return {"box_shift_px": shift_px, "score_change": change}


def _check_scores(reference: Detector, exported: Detector, photos: Sequence[Path]) -> dict[str, Any]:
    change = score_change(reference, exported, photos)
    if not change <= MAX_ANOMALY_CHANGE:
        raise ExportError(
            f"On {exported.runtime} the export changes scores by {change:.1%}, so it was not kept. "
            "Try the other format."
        )
    return {"score_change": change}


def _write_int8(
    graph: Any, write: Callable[[Any], Detector], reference: Detector, dataset: Dataset, max_loss: float
) -> dict[str, Any]:
    calibration, checked = calibration_and_check(dataset)
    inputs = _network_inputs(reference, calibration, _CALIBRATION_INPUTS)
    in_float, losses = Accuracy.measure(reference, checked), []
    for attempt in range(ATTEMPTS):
        logger.info("Quantising on %d inputs%s.", len(inputs), ", with more layers left in float" * bool(attempt))
        accuracy = Accuracy.measure(write(quantise(graph(), inputs, attempt)), checked)
        loss, measure = accuracy.worst_loss(in_float)
        if loss <= max_loss:
            return accuracy.figures() | in_float.figures("float_") | {"checked_objects": len(accuracy.found)}
        logger.info("That loses %.1f points of %s.", 100 * loss, measure)
        losses.append((loss, measure))
    loss, measure = min(losses)
    raise ExportError(
        f"In int8 the model loses {100 * loss:.1f} points of {measure} on {len(checked)} validation images, so the "
        "export was not kept. Export it without --int8, or allow that loss with --max-loss (max_loss= in Python)."
    )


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
        data: Labelled images for int8, with `images` as in `load_dataset`: the training split calibrates it, and the
            validation split checks it. By default the run's. For a model of good photos, any folder of photos.
        max_loss: The most mAP50, mask mAP50 or recall, from 0 to 1, that int8 may lose.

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
        reference, dataset = Detector.from_network(network, card), None
        if card.good_photos:
            if int8 or isinstance(data, Dataset):
                raise InputError(f"{file} is a model of good photos. Export it without --int8 and without labels.")
        elif int8 or data is not None or ((known := read_run_record(file).data) and known.exists()):
            dataset = dataset_of_run(file, data, images, card.bit_depth).for_model(card)
        traced = to_onnx(network, card)
        graph = (lambda: traced) if format == "onnx" else partial(to_openvino, traced)

        def write(converted: Any) -> Detector:
            path = draft if is_file else draft / _FILES[format]
            (save_onnx if format == "onnx" else save_openvino)(converted, card, path)
            return Detector.load(path, runtime=runtime)

        if card.good_photos and not isinstance(data, Dataset):
            return Export(output, format, **_check_scores(reference, write(graph()), check_photos(file, data)))
        if int8 and dataset:
            return Export(output, format, **_write_int8(graph, write, reference, dataset, max_loss))
        samples = shuffled(dataset.train or dataset.val) if dataset else []
        patterns = _network_inputs(reference, samples, _FLOAT_CHECK_INPUTS) or _patterns(card)
        return Export(output, format, **_check_float(reference, write(graph()), patterns))
