"""Evaluating a saved model, and writing what was found."""

import json
from dataclasses import replace

from detection.data.dataset import Dataset
from detection.data.origin import dataset_of_run, read_run_record
from detection.evaluation.mistakes import write_mistakes
from detection.evaluation.results import Evaluation
from detection.evaluation.thresholds import choose_thresholds
from detection.inference.detector import Detector, find_model_file
from stereo.support.errors import InputError
from stereo.support.files import PathLike, atomic_folder, refuse_existing, write_file


def evaluate(
    model: PathLike,
    data: Dataset | PathLike | None = None,
    output: PathLike | None = None,
    *,
    images: PathLike | None = None,
    split: str = "val",
    runtime: str | None = None,
    tuned_model: PathLike | None = None,
    overwrite: bool = False,
) -> Evaluation:
    """Measure a run, a model file or an export on labelled images.

    Args:
        data: With `images`, as in `load_dataset`. By default, the data that the run was trained on.
        output: A folder for `metrics.json`, plots, the worst mistakes and heat maps.
        split: "train", "val", "test", or "all" for every image.
        tuned_model: A `.safetensors` file for a copy of the model, with the thresholds that suit these images best.
    """
    file = find_model_file(model)
    for path in filter(None, (output, tuned_model)):
        refuse_existing(path, overwrite=overwrite)
    detector = Detector.load(file, runtime=runtime)
    if tuned_model and (detector.runtime != "torch" or not str(tuned_model).endswith(".safetensors")):
        raise InputError("Thresholds are tuned from a run or model file into a .safetensors file. Export that again.")
    dataset = dataset_of_run(file, data, images, detector.card.bit_depth)
    splits = dataset.for_model(detector.card).splits
    samples = (splits | {"all": sum(splits.values(), ())}).get(split, ())
    if not samples:
        choices = [name for name, members in splits.items() if members]
        raise InputError(f"The data set has no {split!r} split. Choose from {', '.join(choices)} and all.")
    evaluation = Evaluation.measure(detector, samples)

    network = None
    if detector.runtime == "torch":
        from detection.evaluation.heat_maps import write_heat_maps
        from detection.models import load_model, save_model

        network, card = load_model(file)
        parameters = sum(weight.numel() for weight in network.parameters())
        evaluation = replace(evaluation, parameters=parameters, flops=network.count_flops(card.input_size))
        if tuned_model:
            thresholds = choose_thresholds(samples, evaluation.detections, card.class_names, card.thresholds)
            save_model(tuned_model, network, card.model_copy(update={"thresholds": thresholds}), overwrite=overwrite)
    if output:
        from detection.evaluation.plots import write_plots

        with atomic_folder(output, overwrite=overwrite) as folder:
            write_file(folder / "metrics.json", json.dumps(evaluation.to_json(), indent=2, allow_nan=False))
            write_plots(evaluation, read_run_record(file).history, folder)
            write_mistakes(evaluation, folder / "mistakes")
            if network is not None and evaluation.overall.objects:
                write_heat_maps(network, detector, evaluation, folder / "heat-maps")
    return evaluation
