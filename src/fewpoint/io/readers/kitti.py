"""KITTI's BIN: float32 x, y, z and reflectance, with no header. nuScenes adds a fifth value."""

from io import BufferedReader

import numpy as np

from fewpoint.errors import FewpointError
from fewpoint.io.cloud import ReadOptions
from fewpoint.io.contents import Contents
from fewpoint.io.limits import bytes_left, check_count


def read(file: BufferedReader, options: ReadOptions) -> Contents:
    width = 5 if file.name.lower().endswith(".pcd.bin") else 4
    count, rest = divmod(bytes_left(file), 4 * width)
    if rest:
        raise FewpointError(
            f"it is cut short or not a KITTI scan: its size is no multiple of {4 * width} bytes"
        )
    check_count(count)
    if not _is_scan(np.fromfile(file, "<f4", min(count, 60_000) * width), width):
        raise FewpointError(
            "it is not a KITTI scan: its values are not float32 x, y, z and reflectance"
        )
    file.seek(0)
    rows = np.fromfile(file, "<f4").reshape(count, width)
    attributes = {"intensity": rows[:, 3:4]} if "intensity" in options.features else {}
    return Contents(rows[:, :3].astype(np.float64), attributes=attributes)


def _is_scan(values: np.ndarray, width: int) -> bool:
    """Whether the values are plausible measurements, and repeat their pattern at ``width``."""
    values = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
    sizes = np.abs(values)
    absurd = (sizes > 1e8) | ((sizes > 0) & (sizes < 1e-18))
    if absurd.mean() > 0.01 or 0 < sizes.max() < 1e-3 or (values[3::width] < 0).any():
        return False
    if len(values) < 600:
        return True

    def contrast(stride: int) -> float:
        return float(np.var([np.median(values[start::stride]) for start in range(stride)]))

    return max(map(contrast, (3, 4, 5, 7))) <= 4 * contrast(width) + 0.05 * values.var()
