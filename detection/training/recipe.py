"""The settings of a training run."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool, ValidationError

from detection.card import MAX_INPUT_SIZE, STRIDE
from detection.models.imagenet import PRETRAINED
from detection.presets import configure
from stereo.support.errors import InputError, first_fault

FEW_IMAGES = 500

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
    patience: Annotated[int, Field(ge=1)] = 50
    hold_out: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    min_recall: dict[str, Annotated[float, Field(gt=0, lt=1)]] = {}
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    freeze_norm: bool = False

    repeat_rare: bool = True
    mosaic: _Share = 1.0
    zoom: Annotated[float, Field(ge=1, le=4)] = 1.4
    colour: Annotated[float, Field(ge=0, le=2)] = 1.0
    flips: Literal["none", "horizontal", "vertical", "both"] = "horizontal"

    def preset_for(self, images: int) -> str:
        """The preset to train on this many images. ImageNet's weights make up for a small set, and only for that."""
        from_imagenet = isinstance(self.imagenet, Path) or (self.imagenet and images < FEW_IMAGES)
        return self.model or ("mobile" if from_imagenet else "yolov8n")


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
