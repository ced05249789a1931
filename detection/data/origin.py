"""The data that a run was trained on."""

from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import AliasPath, BaseModel, Field, ValidationError

from detection.data.dataset import Dataset
from detection.data.loading import load_dataset
from detection.data.sources import Source, alike, joined, without_repeats
from stereo.support.errors import InputError
from stereo.support.files import PathLike


class RunRecord(BaseModel):
    """The part of a run's `run.json` that matters once training is over."""

    data: Path | None = None
    images: Path | None = None
    sources: list[Source] = []
    seed: int = 0
    joins_mirrors: bool = False
    history: list[dict[str, float | None]] = []
    replays: Annotated[list[Source], Field(validation_alias=AliasPath("guard", "replays"))] = []


def read_run_record(model_file: Path) -> RunRecord:
    """The record that lies beside a model file, or an empty one."""
    path = model_file.with_name("run.json")
    try:
        return RunRecord.model_validate_json(path.read_bytes()) if path.is_file() else RunRecord(joins_mirrors=True)
    except ValidationError as error:
        raise InputError(f"{path} is damaged. Remove it, and give the data set with --data.") from error


def dataset_of_run(
    model_file: Path, data: Dataset | PathLike | None, images: PathLike | None, bit_depth: int | None
) -> Dataset:
    """Load `data`, or else the run's own data, split as it was in training."""
    if isinstance(data, Dataset):
        return data
    record = read_run_record(model_file)
    load = partial(load_dataset, seed=record.seed, bit_depth=bit_depth, mirrors=record.joins_mirrors)
    if data is not None:
        return load(data, images=images)
    if record.data is None or not record.data.exists():
        cause = f"was trained on {record.data}, which is gone" if record.data else "doesn't say what it was trained on"
        raise InputError(f"{model_file} {cause}. Give labelled images with --data (data= in Python).")
    if images is None and any(source.adds for source in record.sources):
        return joined(without_repeats(alike([source.load(bit_depth) for source in record.sources + record.replays])))
    return load(record.data, images=images or record.images)
