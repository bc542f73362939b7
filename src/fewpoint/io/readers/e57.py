"""E57: all scans of a file, each moved by its pose. The format's unit is the metre."""

from collections.abc import Iterator
from io import BufferedReader
from typing import Any

import numpy as np
from pye57 import ScanHeader, libe57
from pye57.utils import convert_spherical_to_cartesian
from pyquaternion import Quaternion

from fewpoint.errors import FewpointError
from fewpoint.io.attributes import scale_color
from fewpoint.io.cloud import ReadOptions
from fewpoint.io.contents import Contents
from fewpoint.io.limits import bytes_left, check_count

_POINTS_AT_ONCE = 2**18
_SYSTEMS = {
    "cartesian": ("cartesianX", "cartesianY", "cartesianZ"),
    "spherical": ("sphericalRange", "sphericalAzimuth", "sphericalElevation"),
}
_FIELDS = {"color": ("colorRed", "colorGreen", "colorBlue"), "intensity": ("intensity",)}


def read(file: BufferedReader, options: ReadOptions) -> Contents:
    size = bytes_left(file)
    if size < 48 or int.from_bytes(file.read(24)[16:], "little") > size:
        raise FewpointError("the file is cut short: it is smaller than its header says")
    image = libe57.ImageFile(file.name, "r")
    try:
        scans = [
            scan for scan in ScanHeader.from_data3d(image.root()["data3D"]) if scan.point_count
        ]
        count = sum(scan.point_count for scan in scans)
        check_count(count, 8 * size)
        features = [
            feature
            for feature in options.features
            if all(set(_FIELDS[feature]) <= set(scan.point_fields) for scan in scans)
        ]
        points = np.empty((count, 3))
        attributes = {name: np.empty((count, len(_FIELDS[name])), np.float32) for name in features}
        end = 0
        for scan in scans:
            for block, extras in _read_scan(image, scan, features):
                start, end = end, end + len(block)
                points[start:end] = block
                for feature, values in extras.items():
                    attributes[feature][start:end] = values
        check_count(count, end)
    finally:
        image.close()
    if "color" in attributes:
        attributes["color"] = scale_color(attributes["color"])
    return Contents(points, attributes=attributes, metres=(1.0, 1.0, 1.0))


def _read_scan(
    image: Any, scan: ScanHeader, features: list[str]
) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
    """Blocks of points in the file's frame, NaN where invalid, with their features."""
    present = set(scan.point_fields)
    system = next((name for name, axes in _SYSTEMS.items() if set(axes) <= present), None)
    if system is None:
        raise FewpointError("one of its scans has no coordinates")
    state = f"{system}InvalidState"
    names = [*_SYSTEMS[system], *(name for feature in features for name in _FIELDS[feature])]
    capacity = min(scan.point_count, _POINTS_AT_ONCE)
    columns = {name: np.empty(capacity) for name in [*names, state] if name in present}
    buffers = libe57.VectorSourceDestBuffer()
    for name, column in columns.items():
        buffers.append(libe57.SourceDestBuffer(image, name, column, capacity, True, True))

    def stack(names: tuple[str, ...], count: int) -> np.ndarray:
        return np.column_stack([columns[name][:count] for name in names])

    rotation = Quaternion(_pose(scan, "rotation", "wxyz") or [1, 0, 0, 0]).rotation_matrix
    translation = _pose(scan, "translation", "xyz") or 0.0
    reader = scan.points.reader(buffers)
    try:
        while count := reader.read():
            points = stack(_SYSTEMS[system], count)
            if system == "spherical":
                points = convert_spherical_to_cartesian(points)
            if state in columns:
                points[columns[state][:count] != 0] = np.nan
            # Holes are at the scanner, which the pose moves away from the origin.
            if np.count_nonzero(holes := ~points.any(axis=1)) > 1:
                points[holes] = np.nan
            extras = {feature: stack(_FIELDS[feature], count) for feature in features}
            yield points @ rotation.T + translation, extras
    finally:
        reader.close()


def _pose(scan: ScanHeader, part: str, components: str) -> list[float] | None:
    if not (scan.has_pose() and scan["pose"].isDefined(part)):
        return None
    values = [scan["pose"][part][name].value() for name in components]
    return values if any(values) else None
