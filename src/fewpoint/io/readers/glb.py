"""Binary glTF: every mesh of the scene, moved by its nodes. The format's up axis is y."""

import json
import struct
from collections import defaultdict
from collections.abc import Iterator
from io import BufferedReader, BytesIO
from typing import Any

import numpy as np
from trimesh.exchange.gltf import load_glb

from fewpoint.errors import FewpointError
from fewpoint.io.cloud import ReadOptions
from fewpoint.io.contents import Contents
from fewpoint.io.limits import check_count
from fewpoint.io.readers.meshes import merge

_TRIANGLE_FAN = 6
_UNREAD_EXTENSIONS = ("draco", "meshopt", "gpu_instancing")


def read(file: BufferedReader, options: ReadOptions) -> Contents:
    data = file.read()
    length, json_length = struct.unpack_from("<II", data[:20].ljust(20, b"\xff"), 8)
    if max(length, json_length + 20) > len(data):
        raise FewpointError("the file is cut short: it is smaller than its header says")
    _check(json.loads(data[20 : 20 + json_length]), len(data))
    scene = load_glb(BytesIO(data), skip_materials=True)
    placed = [(scene["geometry"][name], matrix) for name, matrix in _instances(scene)]
    check_count(sum(len(part["vertices"]) + len(part.get("faces", ())) for part, _ in placed))
    contents = merge(
        part | {"vertices": part["vertices"] @ matrix[:3, :3].T + matrix[:3, 3]}
        for part, matrix in placed
        if "entities" not in part  # Lines.
    )
    contents.up = "y"
    return contents


def _check(header: dict[str, Any], size: int) -> None:
    """Refuse what trimesh would fetch, reserve memory for, or silently read as zeros."""
    if any(
        not buffer.get("uri", "data:").startswith("data:") for buffer in header.get("buffers", ())
    ):
        raise FewpointError("its geometry is in another file, which is never opened; embed it")
    for name in header.get("extensionsUsed", []) + header.get("extensionsRequired", []):
        if any(word in name for word in _UNREAD_EXTENSIONS):
            raise FewpointError(f"it uses {name}, which cannot be read; export it without")
    accessors = header.get("accessors", [])
    for accessor in accessors:
        check_count(accessor["count"], size, "values")
    for mesh in header.get("meshes", ()):
        for primitive in mesh["primitives"]:
            positions = accessors[primitive["attributes"]["POSITION"]]
            if "sparse" in positions or positions.get("normalized"):
                raise FewpointError("its positions are sparse or quantised; export it without")
            if primitive.get("mode") == _TRIANGLE_FAN:
                raise FewpointError("it has triangle fans; export it with plain triangles")


def _instances(scene: dict[str, Any]) -> Iterator[tuple[str, np.ndarray]]:
    """Each use of a geometry, with the matrix that takes it to the scene's frame."""
    if not scene["graph"]:
        yield from ((name, np.eye(4)) for name in scene["geometry"])
    edges = defaultdict(list)
    for edge in scene["graph"]:
        edges[edge["frame_from"]].append(edge)
    frames = [(scene["base_frame"], np.eye(4))]
    while frames:
        frame, matrix = frames.pop()
        for edge in edges.pop(frame, ()):
            moved = matrix @ edge["matrix"]
            frames.append((edge["frame_to"], moved))
            if "geometry" in edge:
                yield edge["geometry"], moved
