"""How kernels are compiled: once, cached on disk, and without the GIL."""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any

import numba

# Sums may be reordered and fused, so that they vectorise. NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
}

# Numba's fallback thread pool, the only one in its macOS wheels, aborts if entered twice at once.
_launch = threading.Lock()


def serial(function: Callable[..., Any]) -> Any:
    """Compile a kernel that runs on the calling thread. Other kernels may call it."""
    return numba.njit(**_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper into each kernel that calls it."""
    return numba.njit(inline="always", **_OPTIONS)(function)


def parallel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a kernel whose ``prange`` loop runs on as many threads as PyTorch uses."""
    compiled = numba.njit(parallel=True, **_OPTIONS)(function)

    @wraps(function)
    def launch(*arguments: Any) -> Any:
        import torch

        threads = torch.get_num_threads()
        with _launch:
            numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
            # Starting Numba's pool resets the thread count of the OpenMP runtime that both share.
            if torch.get_num_threads() != threads:
                torch.set_num_threads(threads)
            return compiled(*arguments)

    return launch
