"""What reading takes and what it gives."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fewpoint.errors import FewpointError
from fewpoint.io.units import UNITS

FEATURES = {"color": 3, "intensity": 1}
"""The attributes that can be read, and how many values each has."""

_NOT_A_COLUMN = re.compile(r"|-\d+|-?\d*\.\d+")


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

    def __post_init__(self) -> None:
        if self.columns is not None:
            object.__setattr__(self, "columns", parse_columns(self.columns))
        if self.units is not None and self.units not in tuple(UNITS):
            raise FewpointError(f"unknown units {self.units!r}; choose from {', '.join(UNITS)}")
        features = _items(self.features, "features")
        for feature in features:
            if feature not in tuple(FEATURES):
                raise FewpointError(
                    f"unknown feature {feature!r}; choose from {', '.join(FEATURES)}"
                )
        if len(set(features)) < len(features):
            raise FewpointError(f"a feature is named twice in {','.join(features)}")
        object.__setattr__(self, "features", features)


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


def parse_columns(columns: str | Iterable[int | str]) -> tuple[int | str, ...]:
    """Turn ``"3,4,5"``, ``"east,north,height"`` or a sequence into three positions or names."""
    items = _items(columns, "columns")
    texts = [str(item) for item in items]
    if len(set(texts)) == len(texts) == 3 and not any(map(_NOT_A_COLUMN.fullmatch, texts)):
        return tuple(int(text) if text.isdecimal() else text for text in texts)
    raise FewpointError(
        "columns must be three different positions, counted from 0, or header names, "
        f"such as 3,4,5; got {','.join(texts)!r}"
    )


def _items(values: str | Iterable[Any], what: str) -> tuple[Any, ...]:
    if isinstance(values, str):
        return tuple(item.strip() for item in values.split(",")) if values else ()
    if not isinstance(values, Iterable):
        raise FewpointError(f"{what} must be a list, got {values!r}")
    return tuple(values)
