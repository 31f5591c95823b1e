"""Choosing the device, the precision and the batch size."""

import ctypes
import gc
import os
import platform
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import TypeVar

import torch

from seealike.core.errors import SeealikeError
from seealike.core.progress import log

Part = TypeVar("Part")


def pick_device(name: str | None = None) -> torch.device:
    """The named device, or else CUDA, MPS or the CPU, whichever is present first."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
    name = name or next(kind for kind in present if present[kind])
    kind, _, index = name.partition(":")
    count = torch.cuda.device_count() if kind == "cuda" else 1
    if not present.get(kind) or (index or "0") not in map(str, range(count)):
        found = ", ".join(kind for kind in present if present[kind])
        raise SeealikeError(f"There is no device '{name}' here. This machine has: {found}.")
    if kind == "cpu":
        _keep_freed_memory()
    return torch.device(name)


@cache
def _keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the system, only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 1 << 30)


def release_memory() -> None:
    """Give back the pages of the gaps in glibc's heap, which would pile up over a long task."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def half_types(device: torch.device) -> list[torch.dtype]:
    """The 16-bit types that the hardware computes natively, the more precise first."""
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        return [torch.float16] * (major >= 7) + [torch.bfloat16] * (major >= 8)
    if device.type == "mps":
        return [torch.float16]
    capped = "ONEDNN_MAX_CPU_ISA" in os.environ  # the user has held the kernels to an older CPU
    return [torch.bfloat16] if torch.cpu._is_avx512_bf16_supported() and not capped else []


def has_tiles(device: torch.device, dtype: torch.dtype) -> bool:
    """Whether the kernels of `tiles` suit: half precision, on NVIDIA's Ampere or later."""
    nvidia = device.type == "cuda" and not torch.version.hip
    return nvidia and dtype.itemsize == 2 and torch.cuda.get_device_capability(device)[0] >= 8


def batch_size(device: torch.device, bytes_per_image: int) -> int:
    """From the hardware's totals, never from what is free, so that a resumed run batches alike."""
    if device.type == "cpu":
        return min(4 * torch.get_num_threads(), 32)  # more would only spill out of the caches
    if device.type == "cuda":
        memory = torch.cuda.get_device_properties(device).total_memory
    else:
        memory = torch.mps.recommended_max_memory()
    return max(1, min(256, memory // 3 // max(bytes_per_image, 1)))


def out_of_memory(error: BaseException) -> bool:
    """Only torch's CUDA allocator has an error type for it."""
    signs = ("out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED", "can't allocate memory")
    said = isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
    return said or isinstance(error, torch.OutOfMemoryError)


class Room:
    """How many stimuli a device takes at once. It halves whenever memory runs out."""

    def __init__(self, size: int) -> None:
        self.size = size

    def in_parts(self, work: Callable[[slice], Part], total: int) -> list[Part]:
        """What `work` makes of consecutive slices of `total` stimuli, each as large as fits."""
        parts, done = [], 0
        while done < total:
            with self.attempt(total - done) as count:
                parts.append(work(slice(done, done + count)))
                done += count
        return parts

    @contextmanager
    def attempt(self, waiting: int) -> Iterator[int]:
        """How many of those `waiting` to take. If they are too many the block ends: try again."""
        count = min(waiting, self.size)
        try:
            yield count
        except RuntimeError as error:
            if not out_of_memory(error):
                raise
            if count == 1:
                raise SeealikeError(
                    "The device has too little free memory for even one stimulus. Close other "
                    "programs that use it, or choose another with --device. Finished work is kept."
                ) from error
            self.size = -(-count // 2)
            log.warning("Out of memory with %d at once. Going on with %d.", count, self.size)
            traceback.clear_frames(error.__traceback__)  # they hold the failed attempt's tensors
            gc.collect()
            torch.cuda.empty_cache()


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = f", {torch.get_num_threads()} threads" if device.type == "cpu" else ""
    return f"{device.type.upper()} ({platform.machine()}{threads})"


@contextmanager
def exact(device: torch.device) -> Iterator[None]:
    """Make float32 mean float32, not TF32, and pick only kernels that repeat exactly."""
    precision = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        with (
            torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
            torch.cuda.device(device) if device.type == "cuda" else nullcontext(),
            torch.autocast(device.type, enabled=False),
        ):
            yield
    finally:
        torch.set_float32_matmul_precision(precision)
