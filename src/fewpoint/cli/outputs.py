"""Checks on where a result is to go, made before the work starts."""

import os
from collections.abc import Iterable
from pathlib import Path

from fewpoint.errors import FewpointError


def check_output(output: Path, inputs: Iterable[object]) -> None:
    """Refuse a folder, and a file that the command also reads."""
    if output.is_dir():
        raise FewpointError(f"{output}: is a folder; name a file to write")
    if not output.is_file():
        return
    for source in inputs:
        if isinstance(source, str | Path) and os.path.isfile(source) and output.samefile(source):  # noqa: PTH113
            raise FewpointError(f"{output}: is also read by this command; write to another file")
