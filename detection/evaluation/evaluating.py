"""Evaluating a saved model, and writing what was found."""

import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from detection.card import ModelCard
from detection.data.dataset import Dataset, Sample
from detection.data.masks import find_marked_photos
from detection.data.origin import dataset_of_run, read_run_record
from detection.evaluation.anomalies import AnomalyEvaluation, write_anomaly_mistakes
from detection.evaluation.mistakes import write_mistakes
from detection.evaluation.results import Evaluation
from detection.evaluation.thresholds import check_recall_goals, gather_evidence, settle_thresholds
from detection.inference.detector import Detector, find_model_file
from stereo.support.errors import InputError
from stereo.support.files import PathLike, atomic_folder, claim_file, claim_folder, refuse_inputs, write_file

logger = logging.getLogger(__name__)


def evaluate(
    model: PathLike,
    data: Dataset | PathLike | None = None,
    output: PathLike | None = None,
    *,
    images: PathLike | None = None,
    split: str = "val",
    runtime: str | None = None,
    tuned_model: PathLike | None = None,
    min_recall: Mapping[str, float] | None = None,
    overwrite: bool = False,
) -> Evaluation | AnomalyEvaluation:
    """Measure a run, a model file or an export on labelled images.

    Args:
        data: With `images`, as in `load_dataset`. By default, the data that the run was trained on. For a model of
            good photos, a folder of sound and faulty ones, as in MVTec AD or with mask images.
        output: A folder for `metrics.json`, plots, the worst mistakes and heat maps.
        split: "train", "val", "test", or "all" for every image.
        tuned_model: A `.safetensors` file for a copy of the model, with the thresholds that suit these images best.
        min_recall: The share of a class that the copy must find, as in `train`.
    """
    if min_recall and not tuned_model:
        raise InputError("A recall is reached by a new threshold. Name a file for that copy with --tuned-model.")
    file = find_model_file(model)
    inputs = [file, None if isinstance(data, Dataset) else data, images]
    with (
        claim_folder(output, overwrite=overwrite, inputs=inputs) if output else nullcontext(),
        claim_file(tuned_model, overwrite=overwrite, inputs=inputs) if tuned_model else nullcontext(),
    ):
        detector = Detector.load(file, runtime=runtime)
        if detector.card.good_photos:
            if tuned_model:
                raise InputError("A model of good photos has one threshold. Move it with `learn --false-alarms`.")
            return _evaluate_anomalies(detector, data, output)
        if tuned_model and (detector.runtime != "torch" or not str(tuned_model).endswith(".safetensors")):
            raise InputError("Thresholds are tuned from a run or model file into a .safetensors file. Export that.")
        check_recall_goals(min_recall or {}, detector.class_names)
        splits = dataset_of_run(file, data, images, detector.card.bit_depth).for_model(detector.card).splits
        splits |= {"all": sum(splits.values(), ())}
        if not splits.get(split):
            choices = [name for name, members in splits.items() if members]
            raise InputError(f"The data set has no {split!r} split. Choose from {', '.join(choices[:-1])} and all.")
        if output:
            refuse_inputs(output, (sample.path for sample in splits["all"]))
        return _evaluate_boxes(detector, file, splits[split], output, tuned_model, min_recall or {})


def _write_figures(evaluation: Evaluation | AnomalyEvaluation, folder: Path) -> None:
    write_file(folder / "metrics.json", json.dumps(evaluation.to_json(), indent=2, allow_nan=False))


def _evaluate_anomalies(
    detector: Detector, data: Dataset | PathLike | None, output: PathLike | None
) -> AnomalyEvaluation:
    if data is None or isinstance(data, Dataset):
        raise InputError(
            "A model of good photos is measured on photos that it has not seen. Give a folder of sound and faulty "
            "ones with --data (data= in Python)."
        )
    photos = find_marked_photos(data)
    if output:
        refuse_inputs(output, [path for photo in photos for path in (photo.path, photo.mask)])
    evaluation = AnomalyEvaluation.measure(detector, photos)
    if output:
        with atomic_folder(output, overwrite=True) as folder:
            _write_figures(evaluation, folder)
            write_anomaly_mistakes(detector, evaluation, folder / "mistakes")
    return evaluation


def _tuned(evaluation: Evaluation, min_recall: Mapping[str, float]) -> ModelCard:
    card, names = evaluation.card, evaluation.card.class_names
    evidence = gather_evidence(evaluation.samples, evaluation.detections, len(names))
    thresholds = settle_thresholds(evidence, names, dict(zip(names, card.thresholds, strict=True)), min_recall)
    for name, threshold in thresholds.items():
        logger.info(f"The copy's threshold for {name} is {threshold}.")
        if doubt := threshold.doubt(name):
            logger.warning(doubt)
    return card.model_copy(update={"thresholds": tuple(threshold.value for threshold in thresholds.values())})


def _evaluate_boxes(
    detector: Detector,
    file: Path,
    samples: Sequence[Sample],
    output: PathLike | None,
    tuned_model: PathLike | None,
    min_recall: Mapping[str, float],
) -> Evaluation:
    evaluation = Evaluation.measure(detector, samples)

    network = None
    if detector.runtime == "torch":
        from detection.evaluation.heat_maps import write_heat_maps
        from detection.models import load_model, save_model

        network, card = load_model(file)
        parameters = sum(weight.numel() for weight in network.parameters())
        evaluation = replace(evaluation, parameters=parameters, flops=network.count_flops(card.input_size))
        if tuned_model:
            save_model(tuned_model, network, _tuned(evaluation, min_recall), overwrite=True)
    if output:
        from detection.evaluation.plots import write_plots

        with atomic_folder(output, overwrite=True) as folder:
            _write_figures(evaluation, folder)
            write_plots(evaluation, read_run_record(file).history, folder)
            write_mistakes(evaluation, folder / "mistakes")
            if network is not None and evaluation.overall.objects:
                write_heat_maps(network, detector, evaluation, folder / "heat-maps")
    return evaluation
