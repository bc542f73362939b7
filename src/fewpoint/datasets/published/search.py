"""Finding a data set's files in the folder that the user names."""

from dataclasses import replace
from pathlib import Path

from fewpoint.datasets.dataset import Dataset
from fewpoint.datasets.hdf5 import read_hdf5
from fewpoint.errors import FewpointError


def find(root: Path, pattern: str) -> list[Path]:
    """The matches in the folder or, failing that, in one of the folders up to two levels down."""
    for depth in range(3):
        matches = sorted(root.glob("[!._]*/" * depth + pattern))
        if matches:
            return [match for match in matches if match.parent == matches[0].parent]
    return []


def find_pair(root: Path, train: str, test: str) -> tuple[Path, Path] | None:
    """A file of base classes and a file of novel ones, as Ye et al. publish them."""
    base, novel = find(root, train), find(root, test)
    if bool(base) != bool(novel):
        raise FewpointError(
            f"{(base or novel)[0]}: its {'test' if base else 'train'} file is missing"
        )
    return (base[0], novel[0]) if base else None


def read_pair(
    files: tuple[Path, Path], names: list[str] | None = None, expected: set[str] | None = None
) -> tuple[Dataset, Dataset]:
    """Read base and novel classes. The files hold no class names.

    Their labels take ``names`` if that gives the expected novel classes, and are numbered if not.
    """
    base, novel = (read_hdf5([file], names=()) for file in files)
    by_number = {str(number): name for number, name in enumerate(names or ())}
    named = {by_number.get(label) for label in novel.classes} == expected
    named &= set(base.classes) <= by_number.keys() - set(novel.classes)

    def rename(dataset: Dataset, side: str) -> Dataset:
        return dataset.having(
            replace(item, label=by_number[item.label] if named else f"{side}-{item.label:0>2}")
            for item in dataset.items
        )

    return rename(base, "base"), rename(novel, "novel")
