"""What reading takes and what it gives."""

from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class ReadOptions:
    """How to read files that do not describe themselves.

    Attributes:
        columns: Where a table holds x, y and z: positions counted from 0, or header names.
        units: The length unit of files and arrays that state none, such as ``"mm"``.
        features: The attributes to read beside the coordinates: ``"color"``, ``"intensity"``.
    """

    columns: tuple[int | str, ...] | None = None
    units: str | None = None
    features: tuple[str, ...] = ()


@dataclass(frozen=True)
class Cloud:
    """The valid points of one object.

    Attributes:
        source: The path, or the name of the array, for messages.
        points: (n, 3) float64, finite, on the file's own axes; in metres if ``in_metres``.
        kind: ``"mesh"`` if the points were sampled from faces.
        in_metres: Whether the file or the user stated a unit, which has been applied.
        up: The up axis if the format fixes one, as glTF does.
        attributes: (n, k) float32 in the order of ``ReadOptions.features``, if any were asked for.
    """

    source: str
    points: np.ndarray
    kind: Literal["points", "mesh"] = "points"
    in_metres: bool = False
    up: str | None = None
    attributes: np.ndarray | None = None
