"""Text tables."""

from pathlib import Path

import numpy as np

from fewpoint.io.cloud import ReadOptions
from fewpoint.io.contents import Contents


def read_table(path: Path, options: ReadOptions) -> Contents:
    lines = path.read_text().replace(",", " ").splitlines()
    columns = [int(column) for column in options.columns or range(3)]
    return Contents(np.loadtxt(lines, usecols=columns, ndmin=2))
