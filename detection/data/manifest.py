"""The file that marks a folder as prepared stereo data, and says where each image's other channels are."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from detection.data.stretching import Stretch
from stereo.support.errors import InputError

MANIFEST_NAME = "stereo-dataset.json"


def channels_path(root: Path, stem: str) -> Path:
    return root / "stereo" / f"{stem}.npz"


class Manifest(BaseModel):
    version: Literal[1] = 1
    recordings: dict[str, str]
    """The recording that each image is from, by the image's stem."""
    stretch: Stretch | None = None
    """How the recordings' 16-bit frames became 8 bits, if they had little contrast."""

    @classmethod
    def find(cls, root: Path) -> Self | None:
        path = root / MANIFEST_NAME
        try:
            return cls.model_validate_json(path.read_bytes()) if path.is_file() else None
        except ValidationError as error:
            raise InputError(f"{path} is damaged, or from a newer Rigsight. Run `prepare` again.") from error

    def describe(self, image: Path, root: Path) -> tuple[str | None, Path]:
        """An image's recording, and its file of stereo channels."""
        channels = channels_path(root, image.stem)
        if not channels.is_file():
            raise InputError(f"{image} has no stereo channels in {channels}. Run `prepare` again, or remove the image.")
        return self.recordings.get(image.stem), channels
