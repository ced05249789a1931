"""Detector designs as data: one switch for each module, and named sets of switches."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from stereo.support.errors import InputError, first_fault


class DetectorConfig(BaseModel):
    """The defaults are YOLOv8n. docs/models.md explains each switch."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    width: Annotated[float, Field(gt=0, le=2)] = 0.25
    depth: Annotated[float, Field(gt=0, le=2)] = 0.33
    max_channels: Annotated[int, Field(ge=64, le=1024)] = 1024
    activation: Literal["silu", "relu"] = "silu"

    backbone: Literal["csp", "rep", "mobilenetv4", "resnet50d"] = "csp"
    split_stem: bool = False
    fem: bool = False

    neck: Literal["pan", "bifpn", "fpn"] = "pan"
    stride4: bool = False
    dysample: bool = False
    sdi: bool = False

    channel_attention: bool = False
    spatial_attention: bool = False
    axial_attention: bool = False
    enhancer: bool = False

    dyhead_blocks: Annotated[int, Field(ge=0, le=6)] = 0
    dcn: bool = False
    head: Literal["plain", "light"] = "plain"

    box_loss: Literal["ciou", "piou", "focaler_piou", "focaler_piou2"] = "ciou"
    mixup: Annotated[float, Field(ge=0, le=1)] = 0.0
    divergence: Annotated[float, Field(ge=0)] = 0.0
    class_weights: bool = False

    @model_validator(mode="after")
    def _sdi_has_a_place(self) -> Self:
        if self.sdi and self.neck != "bifpn":
            raise ValueError("sdi works only in the bifpn neck, so switch both or neither")
        return self

    def channels(self, full_width: int) -> int:
        """Scale a width of the full-size network, to a multiple of 8."""
        return max(8, round(min(full_width, self.max_channels) * self.width / 8) * 8)

    def repeats(self, full_depth: int) -> int:
        """Scale a number of blocks of the full-size network."""
        return max(1, round(full_depth * self.depth))


TRAINING_SWITCHES = {"box_loss", "mixup", "divergence", "class_weights"}
"""These leave the layers as they are."""

_SD_FPN_AND_DYHEAD: dict[str, Any] = {
    "neck": "bifpn",
    "stride4": True,
    "dysample": True,
    "sdi": True,
    "dyhead_blocks": 1,
    "dcn": True,
    "head": "light",
    "box_loss": "focaler_piou",
}
_MDCAF_AND_ITS_TRAINING: dict[str, Any] = {
    "channel_attention": True,
    "spatial_attention": True,
    "axial_attention": True,
    "enhancer": True,
    "mixup": 0.15,
    "divergence": 0.05,
    "class_weights": True,
}

PRESETS = {
    "yolov8n": DetectorConfig(),
    "yolov8s": DetectorConfig(width=0.5),
    "yolov8m": DetectorConfig(width=0.75, depth=0.67, max_channels=768),
    "improved-n": DetectorConfig(**_SD_FPN_AND_DYHEAD),
    "improved-s": DetectorConfig(**_SD_FPN_AND_DYHEAD, width=0.5),
    "mdcaf-n": DetectorConfig(**_MDCAF_AND_ITS_TRAINING),
    "mdcaf-s": DetectorConfig(**_MDCAF_AND_ITS_TRAINING, width=0.5),
    "dual-r50": DetectorConfig(**_SD_FPN_AND_DYHEAD, width=0.5, backbone="resnet50d", fem=True),
    "mobile": DetectorConfig(backbone="mobilenetv4", head="light"),
    "edge": DetectorConfig(backbone="rep", neck="fpn", head="light", activation="relu"),
}


def configure(preset: str, **switches: Any) -> DetectorConfig:
    """Look up a preset and change some of its switches, as in `configure("improved-n", dcn=False)`."""
    if preset not in PRESETS:
        raise InputError(f"There is no preset {preset!r}. Choose from {', '.join(PRESETS)}.")
    return change(PRESETS[preset], **switches)


def change(config: DetectorConfig, **switches: Any) -> DetectorConfig:
    """Copy a design with some switches changed."""
    if unknown := sorted(switches.keys() - DetectorConfig.model_fields.keys()):
        raise InputError(f"There is no switch {unknown[0]!r}. Choose from {', '.join(DetectorConfig.model_fields)}.")
    try:
        return DetectorConfig(**config.model_dump() | switches)
    except ValidationError as error:
        raise InputError(f"{first_fault(error)}.") from error
