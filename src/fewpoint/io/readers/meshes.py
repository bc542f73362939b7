"""What the readers that use trimesh share.

They hand its loaders a copy in memory and no resolver, so that no other file can be opened.
"""

import logging
from collections.abc import Iterable
from typing import Any

import numpy as np

from fewpoint.io.attributes import scale_color
from fewpoint.io.contents import Contents

logging.getLogger("trimesh").addHandler(logging.NullHandler())


def merge(parts: Iterable[dict[str, Any]]) -> Contents:
    """Join trimesh's ``vertices``, ``faces`` and ``vertex_colors``. Faces win over loose points."""
    parts = [part for part in parts if len(part.get("vertices", ()))]
    meshes = [part for part in parts if len(part.get("faces", ()))]
    parts = meshes or parts
    vertices = [part["vertices"][:, :3] for part in parts]
    contents = Contents(np.concatenate([np.empty((0, 3)), *vertices]))
    if meshes:
        starts = np.cumsum([0, *map(len, vertices)])
        triangles = []
        for part, start, end in zip(meshes, starts, starts[1:], strict=False):
            faces = np.asarray(part["faces"], np.int64)
            # An index beyond its own part must stay wrong, and not reach into the next.
            triangles.append(np.where((faces >= 0) & (faces < end - start), faces + start, -1))
        contents.triangles = np.concatenate(triangles)
    if parts and all(part.get("vertex_colors") is not None for part in parts):
        colors = [scale_color(part["vertex_colors"][:, :3]) for part in parts]
        contents.attributes["color"] = np.concatenate(colors)
    return contents
