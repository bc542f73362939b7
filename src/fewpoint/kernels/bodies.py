"""The choice between a kernel's Numba body and its plain PyTorch body."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor

_plain = ContextVar("plain", default=False)


@contextmanager
def plain_bodies() -> Iterator[None]:
    """Run plain PyTorch everywhere, as second-order gradients and tracing need."""
    token = _plain.set(True)
    try:
        yield
    finally:
        _plain.reset(token)


def use_numba(tensor: Tensor) -> bool:
    """Numba bodies serve the CPU, and compute in float32."""
    return tensor.device.type == "cpu" and tensor.dtype != torch.float64 and not _plain.get()


def at_least_float32(tensor: Tensor) -> Tensor:
    """Widen what mixed precision has narrowed."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def as_array(tensor: Tensor) -> np.ndarray:
    """The tensor's own memory where it is contiguous, else a copy."""
    return tensor.detach().contiguous().numpy()
