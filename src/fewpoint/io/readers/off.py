"""OFF and its variants with colours or normals, including ModelNet's ``OFF490 518 0``."""

import re
from io import BufferedReader, StringIO

import numpy as np
from trimesh.exchange.off import load_off

from fewpoint.errors import FewpointError
from fewpoint.io.cloud import ReadOptions
from fewpoint.io.contents import Contents
from fewpoint.io.limits import check_count
from fewpoint.io.readers.meshes import merge
from fewpoint.io.text import as_text, blocks

_HEADER = re.compile(r"\s*(?:ST)?(C?)(N?)OFF\s*(\d+)[ \t]+(\d+).*\n")


def read(file: BufferedReader, options: ReadOptions) -> Contents:
    with as_text(file) as stream:
        text = re.sub(r"#.*", "", "".join(blocks(stream)))
    header = _HEADER.match(text)
    if header is None:
        raise FewpointError("it is damaged or wrongly named: it does not start as OFF does")
    colored, normals, vertices, faces = header[1], header[2], int(header[3]), int(header[4])
    lines = [line for line in text[header.end() :].split("\n") if line.strip()]
    check_count(vertices, len(lines), "vertices")
    check_count(faces, len(lines) - vertices, "faces")
    if faces:
        size, *corners = lines[vertices + faces - 1].split()
        check_count(faces, faces - (len(corners) < int(size)), "faces")
    part = load_off(StringIO("\n".join(["OFF", f"{vertices} {faces} 0", *lines])))
    if colored and "color" in options.features:
        start = 6 if normals else 3
        colors = [line.split()[start : start + 3] for line in lines[:vertices]]
        part["vertex_colors"] = np.array(colors, np.float32).reshape(vertices, 3)
    return merge([part])
