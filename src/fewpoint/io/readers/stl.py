"""STL, as text or binary."""

import re
from io import BufferedReader, BytesIO, StringIO

from trimesh.exchange.stl import load_stl_ascii, load_stl_binary

from fewpoint.errors import FewpointError
from fewpoint.io.cloud import ReadOptions
from fewpoint.io.contents import Contents
from fewpoint.io.limits import bytes_left, check_count
from fewpoint.io.readers.meshes import merge
from fewpoint.io.text import as_text, blocks

_HEADER_SIZE, _TRIANGLE_SIZE = 84, 50


def read(file: BufferedReader, options: ReadOptions) -> Contents:
    # The title of a binary file may start with "solid" too, but its count has a zero byte.
    start = file.peek(512)[:512]
    claimed = int.from_bytes(start[_HEADER_SIZE - 4 : _HEADER_SIZE], "little")
    held, rest = divmod(bytes_left(file) - _HEADER_SIZE, _TRIANGLE_SIZE)
    if b"\0" in start or (claimed, rest) == (held, 0):
        check_count(claimed, held, "triangles")
        if claimed < held:
            raise FewpointError(
                f"it is damaged or wrongly named: its header claims {claimed:,} triangles, "
                f"but its size is that of {held:,}"
            )
        loaded = load_stl_binary(BytesIO(file.read(_HEADER_SIZE + claimed * _TRIANGLE_SIZE)))
    else:
        with as_text(file) as stream:
            text = "".join(blocks(stream)).strip().lower()
        if not text.startswith("solid"):
            raise FewpointError("it is damaged or wrongly named: it does not start as STL does")
        if "endsolid" not in text or re.search(
            r"\n\s*(solid|facet)", text.rpartition("endsolid")[2]
        ):
            raise FewpointError("the file is cut short: it does not end with endsolid")
        loaded = load_stl_ascii(StringIO(text))
    return merge(loaded["geometry"].values() if "geometry" in loaded else [loaded])
