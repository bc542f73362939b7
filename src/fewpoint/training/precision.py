"""Whether bfloat16 pays on this device."""

import time

import torch

_WORTHWHILE = 1.5


def faster_precision(device: torch.device) -> str:
    """Time a matrix product both ways. Many CPUs only emulate bfloat16, far more slowly."""
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float32"
    if device.type != "cpu":
        return "float32"

    def seconds(dtype: torch.dtype) -> float:
        matrix, times = torch.ones(384, 384, dtype=dtype), []
        for _ in range(5):
            start = time.perf_counter()
            matrix @ matrix.T
            times.append(time.perf_counter() - start)
        return min(times)

    faster = seconds(torch.float32) > _WORTHWHILE * seconds(torch.bfloat16)
    return "bfloat16" if faster else "float32"
