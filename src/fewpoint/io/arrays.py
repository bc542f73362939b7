"""Arrays."""

from typing import Any

import numpy as np

from fewpoint.io.cloud import ReadOptions
from fewpoint.io.contents import Contents


def from_array(source: Any, options: ReadOptions) -> Contents:
    if hasattr(source, "detach"):
        source = source.detach().cpu().double().numpy()
    array = np.asarray(source)
    if array.shape[0] == 3 and array.shape[1] > 3:
        array = array.T
    return Contents(np.array(array[:, :3], dtype=np.float64, order="C"))
