"""Text tables: XYZ, PTS, CSV and their kin."""

from io import BufferedReader
from itertools import chain

import numpy as np

from fewpoint.errors import FewpointError
from fewpoint.io.attributes import unnamed_attributes
from fewpoint.io.cloud import ReadOptions
from fewpoint.io.contents import Contents
from fewpoint.io.fields import Fields
from fewpoint.io.limits import check_count
from fewpoint.io.names import find_axes
from fewpoint.io.tables.columns import (
    check_first_column,
    check_not_attributes,
    told_axes,
    usual_axes,
)
from fewpoint.io.tables.dialect import sniff, split
from fewpoint.io.tables.preamble import read_preamble
from fewpoint.io.tables.rows import RowReader
from fewpoint.io.text import as_text, blocks


def read(file: BufferedReader, options: ReadOptions) -> Contents:
    with as_text(file) as text:
        rest = blocks(text)
        head = next(rest, "")
        if not head or head.isspace():
            raise FewpointError("the file is empty")
        dialect = sniff(head)
        preamble, head = read_preamble(head, dialect, options.columns or ())

        told = told_axes(preamble, dialect, options.columns)
        first_row = head[: head.index("\n")]
        axes = told or usual_axes(preamble, dialect, split(first_row, dialect.delimiter))
        fields = Fields(preamble.names, options.features, axes)
        numbers = [at for at in range(axes[0], len(dialect.numeric)) if dialect.numeric[at]]
        unnamed = options.features and numbers[:3] == axes and not find_axes(preamble.names)
        columns = numbers if unnamed and fields.positions == axes else fields.positions

        reader = RowReader(dialect, columns, preamble.length + 1, preamble.header, preamble.claimed)
        values = reader.read(chain([head], rest))
    check_count(reader.claimed or 0, len(values))

    def sample(columns: list[int]) -> np.ndarray:
        line = preamble.length + 1
        return RowReader(dialect, columns, line, preamble.header, preamble.claimed).read([head])

    if told is None and len(numbers) > 3:
        check_first_column(values[:, 0], lambda: sample(numbers))
    elif told == [3, 4, 5] and dialect.numeric == (True,) * 6 and not preamble.names:
        check_not_attributes(sample(list(range(6))))
    contents = fields.from_values(values)
    if columns is numbers:
        contents.attributes = unnamed_attributes(values, file.name.lower().endswith(".pts"))
    return contents
