"""Labelled collections of clouds: folders, tables, HDF5 files and the benchmarks."""

from pathlib import Path

from fewpoint.datasets.dataset import Dataset, Item
from fewpoint.datasets.folders import read_class_folders
from fewpoint.datasets.hdf5 import HDF5_SUFFIXES, hdf5_files, read_hdf5
from fewpoint.datasets.label_table import TABLE_SUFFIXES, read_label_table
from fewpoint.errors import FewpointError

__all__ = ["Dataset", "Item", "open_dataset"]


def open_dataset(path: Path) -> Dataset:
    """List a folder per class, a table of paths and labels, an HDF5 file or a folder of them."""
    if path.is_dir():
        files = hdf5_files(path)
        return read_hdf5(files) if files else read_class_folders(path)
    if not path.exists():
        raise FewpointError(f"{path}: no such file or folder")
    if path.suffix.lower() in HDF5_SUFFIXES:
        return read_hdf5([path])
    if path.suffix.lower() in TABLE_SUFFIXES:
        return read_label_table(path)
    raise FewpointError(
        f"{path}: expected a folder with one subfolder per class, a CSV of path and label, "
        "or an HDF5 file"
    )
