"""The settings of a training run."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool, ValidationError

from detection.card import MAX_INPUT_SIZE, STRIDE
from detection.models.imagenet import PRETRAINED
from detection.presets import configure
from stereo.support.errors import InputError, first_fault

FEW_IMAGES = 500
FEW_LABELS: dict[str, Any] = {
    "batch": 8,
    "pretrained_share": 0.4,
    "class_emphasis": 3.0,
    "close_ups": True,
    "mosaic": 0.8,
    "turns": 0.5,
}
"""The defaults of a new model on fewer images than that. benchmarks/detection lists the trials that chose them."""

_Side = Annotated[int, Field(ge=2 * STRIDE, le=MAX_INPUT_SIZE)]
_Share = Annotated[float, Field(ge=0, le=1)]
_Absolute = Annotated[Path, AfterValidator(Path.resolve)]


class Recipe(BaseModel):
    """docs/training.md explains each setting."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    model: str | None = None
    switches: dict[str, Any] = {}
    outlines: bool = False
    imagenet: StrictBool | _Absolute = True
    start: _Absolute | None = None
    forget: bool = False
    prune: Annotated[float, Field(ge=0, le=0.9)] = 0.0
    teacher: _Absolute | None = None

    images: _Absolute | None = None
    bit_depth: Annotated[int, Field(ge=8, le=16)] | None = None
    size: _Side | None = None
    scale: Annotated[float, Field(gt=0, le=8)] | None = None
    crop: Annotated[_Side, Field(multiple_of=STRIDE)] | None = None

    epochs: Annotated[int, Field(ge=1)] = 100
    batch: Annotated[int, Field(ge=1)] = 16
    learning_rate: Annotated[float, Field(gt=0)] = 0.015
    pretrained_share: Annotated[float, Field(gt=0, le=1)] = 0.15
    class_emphasis: Annotated[float, Field(gt=0, le=10)] = 1.0
    patience: Annotated[int, Field(ge=1)] = 50
    hold_out: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    min_recall: dict[str, Annotated[float, Field(gt=0, lt=1)]] = {}
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    freeze_norm: bool = False

    repeat_rare: bool = True
    mosaic: _Share = 1.0
    close_ups: bool = False
    zoom: Annotated[float, Field(ge=1, le=4)] = 1.4
    colour: Annotated[float, Field(ge=0, le=2)] = 1.0
    flips: Literal["none", "horizontal", "vertical", "both"] = "horizontal"
    turns: _Share = 0.0

    def preset_for(self, images: int) -> str:
        """The preset to train on this many images. ImageNet's weights make up for a small set, and only for that."""
        from_imagenet = isinstance(self.imagenet, Path) or (self.imagenet and images < FEW_IMAGES)
        return self.model or ("mobile" if from_imagenet else "yolov8n")

    def settled(self, images: int, processes: int = 1) -> Self:
        """With the defaults that suit this many images written out, so that the run resumes whatever they become."""
        if self.start:
            return self
        chosen: dict[str, Any] = {"model": self.preset_for(images)}
        if images < FEW_IMAGES:
            few = FEW_LABELS | {"batch": max(FEW_LABELS["batch"], processes)}
            if self.flips in ("none", "vertical"):  # Half a turn swaps left and right, as a mirror does.
                del few["turns"]
            chosen |= {name: value for name, value in few.items() if name not in self.model_fields_set}
        return self.model_copy(update=chosen)

    def led_to(self, stored: "Recipe") -> bool:
        """Whether these settings could have begun the run that stored that recipe."""
        left_open = (FEW_LABELS.keys() - self.model_fields_set) | ({"model"} if self.model is None else set())
        return self.model_dump(exclude=left_open) == stored.model_dump(exclude=left_open)


def read_recipe(settings: dict[str, Any]) -> Recipe:
    """Check settings, and put any mistake into a plain sentence."""
    if unknown := sorted(settings.keys() - Recipe.model_fields.keys()):
        raise InputError(f"There is no setting {unknown[0]!r}. Choose from {', '.join(Recipe.model_fields)}.")
    try:
        recipe = Recipe(**settings)
    except ValidationError as error:
        raise InputError(f"{first_fault(error)}.") from error
    if recipe.prune and recipe.start is None:
        raise InputError("Pruning needs a trained model. Name its run with --start (start= in Python).")
    if recipe.forget and recipe.start is None:
        raise InputError("There is nothing to forget without a trained model. Name its run with --start.")
    if recipe.start and recipe.model:
        raise InputError("A run that starts from a trained model keeps that model's design. Leave the preset out.")
    if recipe.start is None:
        backbone = configure(recipe.preset_for(0), **recipe.switches).backbone
        if isinstance(recipe.imagenet, Path) and backbone not in PRETRAINED:
            raise InputError(
                f"The {backbone} backbone takes no ImageNet weights. Choose the preset mobile or dual-r50."
            )
    return recipe
