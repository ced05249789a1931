"""Where training runs: the device, its fastest safe number format, and the other processes under torchrun."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import cv2
import torch
from torch import Tensor, distributed

from stereo.support.errors import InputError

Value = TypeVar("Value")

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype
    rank: int = 0
    world: int = 1
    loader_workers: int = 0

    @property
    def leads(self) -> bool:
        """Whether this is the one process that validates and writes files."""
        return self.rank == 0

    def autocast(self) -> torch.autocast:
        # A CUDA graph would replay cached copies of the weights, not the current ones.
        return torch.autocast(self.device.type, self.dtype, self.dtype != torch.float32, cache_enabled=False)

    def total(self, values: Tensor) -> Tensor:
        """Sum over all processes."""
        values = values.detach().clone()
        if self.world > 1:
            distributed.all_reduce(values)
        return values

    def from_leader(self, value: Value) -> Value:
        """Give every process the leader's value."""
        parcel = [value]
        if self.world > 1:
            distributed.broadcast_object_list(parcel)
        return parcel[0]


def _fastest_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32


def _loader_workers(device: torch.device) -> int:
    """On a CPU, augmentation is too small a part of a step to be worth processes of its own."""
    if device.type == "cpu":
        return 0
    return min(8, cv2.getNumberOfCPUs() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))  # It heeds a container's limit.


def keep_freed_memory() -> None:
    """Stop glibc from handing each large tensor's pages back to the kernel, only to fault them in at the next step.

    It speeds up training on a CPU, but holds for the whole process and can't be undone, so only a program calls it.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@contextmanager
def open_hardware(
    device_name: str = "auto", *, float32: bool = False, workers: int | None = None
) -> Iterator[Hardware]:
    """Choose the device, and join the other processes if torchrun started this one."""
    if device_name not in ("auto", "cpu", "cuda"):
        raise InputError(f"{device_name!r} is not a device. Choose auto, cpu or cuda.")
    if workers is not None and workers < 0:
        raise InputError(f"There can't be {workers} loader processes. Give 0 or more.")
    if device_name == "cuda" and not torch.cuda.is_available():
        raise InputError("PyTorch finds no CUDA device. Install its CUDA build, or train on the CPU.")
    if device_name != "cpu" and torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    else:
        device = torch.device("cpu")
    dtype = torch.float32 if float32 else _fastest_dtype(device)
    workers = _loader_workers(device) if workers is None else workers
    joins = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not distributed.is_initialized()
    if joins:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        if distributed.is_available() and distributed.is_initialized():
            yield Hardware(device, dtype, distributed.get_rank(), distributed.get_world_size(), workers)
        else:
            yield Hardware(device, dtype, loader_workers=workers)
    finally:
        if joins:
            distributed.destroy_process_group()
