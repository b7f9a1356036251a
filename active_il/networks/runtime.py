"""Torch settings that hold while the library computes, and are put back afterwards."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch

from active_il.errors import InputError

# Weights times batch size. Below this, a second thread gives little, and the emulator can use the
# core.
SMALL_UPDATE = 32_000_000


def check_device(device: torch.device | str) -> None:
    """SB3 falls back to the CPU in silence; a user who asked for a GPU should know."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(device)):
        raise InputError(f"unknown device {device!r}; use auto, cpu, cuda or cuda:N")
    found = torch.cuda.device_count() if str(device).startswith("cuda") else None
    if found is not None and (torch.device(device).index or 0) >= found:
        raise InputError(f"device {device} was asked for, but torch finds {found} GPUs; use cpu")


@contextmanager
def tuned_for(update_size: int = 0) -> Iterator[None]:
    """One thread for small updates, and no denormals, which slow a CPU many times over."""
    threads = torch.get_num_threads()
    was_flushing = float(torch.tensor(1e-40) * 1) == 0
    if update_size < SMALL_UPDATE:
        torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    # Once it has freed a block this large, glibc keeps such blocks for reuse, and batches stop
    # faulting their pages in at every update.
    np.empty(30 * 2**20, np.uint8)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)
        torch.set_num_threads(threads)


@cache
def has_fast_bfloat16() -> bool:
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
