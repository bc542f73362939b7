"""Tables of paths and labels, as spreadsheets and ``predict`` write them."""

import csv
import io
import re
import unicodedata
from pathlib import Path

from fewpoint.datasets.dataset import Dataset, Item, one_spelling_each
from fewpoint.errors import FewpointError
from fewpoint.io import SUFFIXES

TABLE_SUFFIXES = {".csv", ".tsv", ".txt"}

_PATH_HEADINGS = ("path", "filepath", "file", "filename")
_LABEL_HEADINGS = ("label", "class", "classname", "category")
# What a spreadsheet would run as a formula, behind any apostrophes that already guard it.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")

_Rows = list[tuple[int, list[str]]]


def as_text_cell(text: str) -> str:
    """Guard text with an apostrophe where a spreadsheet would take it for a formula."""
    return "'" + text if _FORMULA.match(text) else text


def read_label_table(path: Path) -> Dataset:
    """List the clouds that a table names. Relative paths start at the table's folder."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        tables = [_rows(text, delimiter) for delimiter in ",;\t|"]
    except (UnicodeDecodeError, csv.Error) as error:
        raise FewpointError(f"{path}: is not UTF-8 text; save it as CSV UTF-8") from error
    except OSError as error:
        raise FewpointError(f"{path}: cannot be read: {error.strerror}") from error

    pairs = next(filter(None, (*map(_by_heading, tables), *map(_by_position, tables))), None)
    if pairs is None:
        raise FewpointError(f"{path}: expected rows under the headings 'path' and 'label'")
    items = []
    for line, (name, label) in pairs:
        if not name or not label:
            raise FewpointError(f"{path}: line {line} has no {'label' if name else 'path'}")
        file = str(_locate(name, path.parent))
        items.append(Item(file, file, unicodedata.normalize("NFC", label)))
    return one_spelling_each(Dataset(items), path)


def _rows(text: str, delimiter: str) -> _Rows:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = [
        (reader.line_num, [_unguarded(cell.rstrip("\0").strip()) for cell in row]) for row in reader
    ]
    return [(line, cells) for line, cells in rows if any(cells) and not _is_comment(cells)]


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not any(cells[1:])


def _by_heading(rows: _Rows) -> _Rows:
    for position, (_, heading) in enumerate(rows):
        names = [re.sub(r"[\W_]", "", cell.lower()) for cell in heading]
        columns = [
            next((names.index(name) for name in accepted if name in names), -1)
            for accepted in (_PATH_HEADINGS, _LABEL_HEADINGS)
        ]
        if -1 not in columns:
            return [
                (line, [cells[column] if column < len(cells) else "" for column in columns])
                for line, cells in rows[position + 1 :]
                if cells != heading
            ]
    return []


def _by_position(rows: _Rows) -> _Rows:
    """Without headings there must be just two columns, and the first must name clouds."""
    if not rows or len(rows[0][1]) < 2 or any(any(cells[2:]) for _, cells in rows):
        return []
    if Path(rows[0][1][0]).suffix.lower() not in SUFFIXES:
        return []
    return [(line, [*cells, ""][:2]) for line, cells in rows]


def _locate(name: str, folder: Path) -> Path:
    """``predict`` writes paths as it was given them, so the working folder is the second choice."""
    spelled = name.replace("\\", "/")
    choices = (folder / name, folder / spelled, Path(spelled))
    return next((choice for choice in choices if choice.is_file()), folder / spelled)
