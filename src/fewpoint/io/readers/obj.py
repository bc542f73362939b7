"""Wavefront OBJ: its vertices, with their colours, and its faces."""

import re
from io import BufferedReader, StringIO
from itertools import pairwise

from trimesh.exchange.obj import load_obj

from fewpoint.errors import FewpointError
from fewpoint.io.cloud import ReadOptions
from fewpoint.io.contents import Contents
from fewpoint.io.readers.meshes import merge
from fewpoint.io.text import as_text, blocks

_STATEMENT = re.compile(r"^[ \t]*([vf])(?:[ \t]+([^#\n]*)|$)", re.MULTILINE)


def read(file: BufferedReader, options: ReadOptions) -> Contents:
    with as_text(file) as stream:
        text = "".join(blocks(stream)).replace("\\\n", " ")
    vertices, faces = _geometry(text, 6 if "color" in options.features else 3)
    if not vertices:
        raise FewpointError("it holds no points: no line starts with v")
    loaded = load_obj(StringIO("\n".join(vertices + faces)), skip_materials=True)
    return merge(loaded["geometry"].values() if "geometry" in loaded else [loaded])


def _geometry(text: str, width: int) -> tuple[list[str], list[str]]:
    """The vertex and face statements, in the one plain form that trimesh cannot mistake.

    It counts a negative index from the file's last vertex, not from the last one so far.
    """
    vertices: list[str] = []
    faces = []
    highest = 0
    for statement in _STATEMENT.finditer(text):
        values = (statement[2] or "").split()
        if len(values) < 3:
            raise FewpointError(f"a line is cut short: {statement[0].strip()}")
        if statement[1] == "v":
            vertices.append(" ".join(["v", *values[: width if len(values) >= width else 3]]))
            continue
        corners = [int(value.partition("/")[0]) for value in values]
        corners = [corner + len(vertices) + 1 if corner < 0 else corner for corner in corners]
        if min(corners) < 1:
            raise FewpointError(f"a face refers to no vertex: {statement[0].strip()}")
        highest = max(highest, *corners)
        faces += [f"f {corners[0]} {second} {third}" for second, third in pairwise(corners[1:])]
    if highest > len(vertices):
        raise FewpointError(f"a face refers to a vertex that is not among its {len(vertices):,}")
    return vertices, faces
