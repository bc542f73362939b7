"""The peak memory of a process."""

import resource
import sys


def peak_bytes(usage: resource.struct_rusage | None = None) -> int:
    """Of this process, unless another's usage is given."""
    usage = usage or resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
