"""A run folder: the best model so far, the record of the run, and the checkpoint to resume from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError, computed_field
from torch import Tensor

from detection.data.sources import Source
from detection.evaluation.scores import wilson_interval
from detection.evaluation.thresholds import Threshold
from detection.models.tensors import read_tensors, write_tensors
from detection.training.recipe import Recipe, read_recipe
from stereo.support.errors import InputError, first_fault
from stereo.support.files import write_file

RECORD_NAME = "run.json"
CHECKPOINT_NAME = "checkpoint.safetensors"


class Counts(BaseModel):
    """What one class's detections came to, at its threshold and IoU 0.5."""

    objects: int
    found: int
    false_alarms: int

    @computed_field  # type: ignore[prop-decorator]
    @property
    def recall(self) -> float | None:
        return self.found / self.objects if self.objects else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def recall_interval(self) -> tuple[float, float] | None:
        """Wilson's 95% interval."""
        return wilson_interval(self.found, self.objects) if self.objects else None


class Scores(BaseModel):
    images: int
    map50: float
    map50_95: float
    ap50: dict[str, float | None]
    mask_map50: float | None = None
    mask_map50_95: float | None = None
    classes: dict[str, Counts] = {}


class Change(BaseModel):
    """The starting model and the new one on the same images, each at its own thresholds."""

    before: Scores
    after: Scores


class Guard(BaseModel):
    """How a run keeps what its starting model knew."""

    replays: list[Source] = []
    """The data that the model had learnt from, as far as it is still there."""
    replays_all: bool = False
    """If not, the model teaches its successor, and keeps its norms."""
    share: float = 1.0
    """How much of the change to the weights is saved."""
    changes: dict[Literal["earlier", "new", "taught"], Change] = {}
    """On the validation images of the replayed and of the given data, and on some of the latter's training images."""


class Epoch(BaseModel):
    """Mean losses and IoU on the training batches. The mAPs are those of the held-out slice, where it was scored."""

    epoch: int
    box: float
    cls: float
    dfl: float
    outline: float | None = None
    iou: float
    cpu_s: float
    map50: float | None = None
    map50_95: float | None = None
    mask_map50: float | None = None
    mask_map50_95: float | None = None

    @property
    def fitness(self) -> float:
        figures = self.map50, self.map50_95, self.mask_map50, self.mask_map50_95
        return -1.0 if self.map50 is None else sum(filter(None, figures))

    def describe(self, epochs: int) -> str:
        losses = f"Epoch {self.epoch}/{epochs}: box {self.box:.3f}, class {self.cls:.3f}, DFL {self.dfl:.3f}"
        held_out = "" if self.map50 is None else f"; held-out mAP50 {self.map50:.1%}, mAP50-95 {self.map50_95:.1%}"
        losses += "" if self.outline is None else f", outline {self.outline:.3f}"
        held_out += "" if self.mask_map50 is None else f", mask mAP50 {self.mask_map50:.1%}"
        return f"{losses}, IoU {self.iou:.3f}{held_out} ({self.cpu_s:.0f} CPU s)"


class Run(BaseModel):
    """What `run.json` holds, and `train` returns."""

    version: Literal[1] = 1
    data: Path | None
    images: Path | None
    data_digest: str = ""
    recipe: Recipe
    sources: list[Source] = []
    """All the data sets that it was given. `data` is the first. Runs that don't say had only that."""
    guard: Guard | None = None
    joins_mirrors: bool = False
    """Whether its splits keep an image with its mirrored copies. Runs that don't say were split without."""
    stretch: tuple[float, float] | None = None
    """How its 16-bit images become 8 bits, as in the model card."""
    history: list[Epoch] = []
    keeps_best: bool = True
    """Whether the held-out slice has images enough, of every class, to tell a better epoch from a lucky one."""
    luck: float = 0.0
    """By how much an earlier epoch's fitness may exceed a later one's by chance."""
    thresholds: dict[str, Threshold] = {}
    """Each class's, with what it rests on, once the run has finished."""
    finished: bool = False
    validation: Scores | None = None
    """The saved model's scores on the validation split, whose labels decide nothing."""

    @property
    def best(self) -> Epoch | None:
        """The epoch whose weights are saved: the last one scored, unless an earlier one was clearly better."""
        scored = [epoch for epoch in reversed(self.history) if epoch.map50 is not None]
        return next(filter(self.would_keep, scored), self.history[-1] if self.finished else None)

    def would_keep(self, epoch: Epoch) -> bool:
        return not self.keeps_best or all(epoch.fitness >= other.fitness - self.luck for other in self.history)

    def save(self, folder: Path, state: Mapping[str, Tensor] | None = None) -> None:
        """Write the record. The checkpoint holds its own copy, so that the two can't disagree after a crash."""
        text = self.model_dump_json(indent=1)
        if state is not None:
            write_tensors(folder / CHECKPOINT_NAME, state, {"run": text}, overwrite=True)
        write_file(folder / RECORD_NAME, text, overwrite=True)
        if state is None:
            (folder / CHECKPOINT_NAME).unlink(missing_ok=True)

    @classmethod
    def load(cls, folder: Path) -> tuple[Self, dict[str, Tensor] | None]:
        """Read a run's record, and its checkpoint if it has one."""
        path, state = folder / CHECKPOINT_NAME, None
        if path.exists():
            state, header = read_tensors(path)
            text = header.get("run", "").encode()
        elif (path := folder / RECORD_NAME).exists():
            text = path.read_bytes()
        else:
            raise InputError(f"{folder} holds no run to resume. Check the path, or start a new run.")
        try:
            return cls.model_validate_json(text), state
        except ValidationError as error:
            raise InputError(f"{path} is damaged, or from a newer Rigsight ({first_fault(error)}).") from error


def resumed_recipe(run: Run, settings: dict[str, Any]) -> Recipe:
    """The run's own recipe. Settings may repeat it, but not change it: the schedule so far depended on them."""
    asked = read_recipe(run.recipe.model_dump() | settings)
    for name in settings:
        if getattr(asked, name) != getattr(run.recipe, name):
            raise InputError(
                f"The run began with {name} {getattr(run.recipe, name)}, and can't resume with {settings[name]}. "
                "Leave that setting out, or begin a new run from its weights with --start."
            )
    return run.recipe
