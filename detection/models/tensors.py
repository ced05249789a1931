"""safetensors files, which hold tensors and text, and no code."""

from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from stereo.support.errors import InputError
from stereo.support.files import PathLike, write_file


def write_tensors(path: PathLike, tensors: Mapping[str, Tensor], header: dict[str, str], *, overwrite: bool) -> None:
    """Write a safetensors file atomically."""
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_file(path, safetensors.torch.save(packed, header), overwrite=overwrite)


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Read a safetensors file's tensors and header."""
    if not path.is_file():
        raise InputError(f"{path} doesn't exist. Check the path.")
    try:
        with safe_open(path, "pt") as file:
            return {name: file.get_tensor(name).clone() for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except SafetensorError as error:
        raise InputError(f"{path} is damaged, or not a safetensors file ({error}). Copy it again.") from error
