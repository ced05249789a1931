"""The `[quality]` table of a rules file."""

from pydantic import BaseModel, ConfigDict, Field


class Quality(BaseModel):
    """Past any of these limits, a photo is too poor to judge.

    Attributes:
        min_brightness: The light that a region needs, in levels of 255. Noise raises it.
        max_dark: The share of the subject that too little light, or noise, may hide.
        max_haze: The share of the subject that may be washed out.
        max_glare: The share of the subject that may be burnt out.
        max_blur_px: The blur of the sharpest edges, as a Gaussian's sigma, once the image is halved to 1280 px or less.
        max_black: The share of the image that may be blank, black or white, if the rest lies to one side.
        max_covered: The share of another camera's detail that a camera may lack.
        radiometric: Whether 16-bit images hold temperatures. A model that was trained on such says so by itself.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    min_brightness: float = Field(default=60, ge=0, le=255)
    max_dark: float = Field(default=0.25, ge=0, le=1)
    max_haze: float = Field(default=0.35, ge=0, le=1)
    max_glare: float = Field(default=0.06, ge=0, le=1)
    max_blur_px: float = Field(default=1.5, gt=0)
    max_black: float = Field(default=0.5, ge=0, le=1)
    max_covered: float = Field(default=0.15, ge=0, le=1)
    radiometric: bool = False
