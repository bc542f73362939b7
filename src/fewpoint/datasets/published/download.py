"""Fetching the data sets whose terms allow it."""

import shutil
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from fewpoint.errors import FewpointError


@dataclass(frozen=True)
class Archive:
    """A zip file with one top-level folder, its checksum, and the terms of its use."""

    url: str
    checksum: str
    folder: str
    terms: str


MODELNET40 = Archive(
    "https://modelnet.cs.princeton.edu/ModelNet40.zip",
    "md5:79bcee68fdf02f581938ba15f4cdca51",
    "ModelNet40",
    "ModelNet40 (Wu et al. 2015) is for academic research only.",
)


def download(archive: Archive, folder: Path) -> Path:
    """Fetch, check and unpack an archive. Its folder appears only once it is whole."""
    import pooch

    target = folder / archive.folder
    if target.exists():
        return target
    try:
        fetched = pooch.retrieve(archive.url, archive.checksum, path=folder, progressbar=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=folder) as draft:
            shutil.unpack_archive(fetched, draft, "zip")
            (Path(draft) / archive.folder).rename(target)
        Path(fetched).unlink()
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise FewpointError(f"{archive.url}: cannot be fetched into {folder}: {error}") from error
    return target
