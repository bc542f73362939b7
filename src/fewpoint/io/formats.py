"""The table of formats."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from fewpoint.errors import FewpointError
from fewpoint.io.cloud import ReadOptions
from fewpoint.io.contents import Contents
from fewpoint.io.table import read_table


class Format(NamedTuple):
    name: str
    read: Callable[[Path, ReadOptions], Contents]


_FORMATS = dict.fromkeys((".xyz", ".csv", ".txt", ".pts"), Format("table", read_table))
SUFFIXES = frozenset(_FORMATS)


def format_of(path: str | Path) -> Format:
    suffix = Path(path).suffix.lower()
    if suffix not in _FORMATS:
        raise FewpointError(f"unknown format {suffix}")
    return _FORMATS[suffix]


def read_file(path: Path, options: ReadOptions) -> Contents:
    return format_of(path).read(path, options)
