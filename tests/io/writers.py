"""Write clouds and meshes in each format, with the format's library where there is one."""

import struct

import laspy
import numpy as np
import pye57
import pypcd4
import trimesh


def table(path, points):
    np.savetxt(path, points, fmt="%.17g", delimiter="," if path.suffix == ".csv" else " ")


def pts(path, points):
    np.savetxt(path, points, fmt="%.17g", header=str(len(points)), comments="")


def npz(path, points):
    np.savez_compressed(path, points=points)


def kitti(path, points):
    np.column_stack([points, np.full(len(points), 0.5)]).astype("<f4").tofile(path)


def ply(path, points, faces=(), encoding="binary_little_endian"):
    header = [
        *("ply", f"format {encoding} 1.0", f"element vertex {len(points)}"),
        *(f"property double {axis}" for axis in "xyz"),
        *(f"element face {len(faces)}", "property list uchar int vertex_indices", "end_header\n"),
    ]
    if encoding == "ascii":
        rows = [*np.asarray(points, float).tolist(), *([len(face), *face] for face in faces)]
        body = "".join(" ".join(map(str, row)) + "\n" for row in rows).encode()
    else:
        order = ">" if "big" in encoding else "<"
        body = np.asarray(points, f"{order}f8").tobytes()
        body += b"".join(struct.pack(f"{order}B{len(face)}i", len(face), *face) for face in faces)
    path.write_bytes("\n".join(header).encode() + body)


def pcd(path, points, encoding):
    cloud = pypcd4.PointCloud.from_points(points, ("x", "y", "z"), (np.float64,) * 3)
    cloud.save(path, pypcd4.Encoding(encoding))


def las(path, points, point_format=3, records=(), scale=1 / 1024, **dimensions):
    header = laspy.LasHeader(point_format=point_format)
    header.scales, header.offsets = np.full(3, scale), np.floor(np.min(points, axis=0))
    header.vlrs.extend(records)
    data = laspy.LasData(header)
    data.x, data.y, data.z = np.transpose(points)
    for name, values in dimensions.items():
        data[name] = values
    data.write(path)


def e57(path, *scans):
    """Each scan is points, or a pair of pye57's fields and its options for the pose."""
    with pye57.E57(str(path), "w") as file:
        for scan in scans:
            fields, pose = scan if isinstance(scan, tuple) else (cartesian(scan), {})
            file.write_scan_raw(fields, **pose)


def cartesian(points):
    axes = zip("XYZ", np.transpose(points), strict=True)
    return {f"cartesian{axis}": np.array(values, float) for axis, values in axes}


def exported(path, points, faces=None, file_type=None):
    if faces is None:
        geometry = trimesh.PointCloud(points)
    else:
        geometry = trimesh.Trimesh(points, faces, process=False)
    geometry.export(path, file_type)


def _with(writer, **options):
    return lambda *arguments: writer(*arguments, **options)


CLOUD_WRITERS = {
    "cloud.xyz": table,
    "cloud.csv": table,
    "cloud.pts": pts,
    "cloud.npy": np.save,
    "cloud.npz": npz,
    "cloud.bin": kitti,
    "little.ply": ply,
    "big.ply": _with(ply, encoding="binary_big_endian"),
    "text.ply": _with(ply, encoding="ascii"),
    "text.pcd": _with(pcd, encoding="ascii"),
    "binary.pcd": _with(pcd, encoding="binary"),
    "compressed.pcd": _with(pcd, encoding="binary_compressed"),
    "cloud.las": las,
    "cloud.laz": las,
    "layered.laz": _with(las, point_format=7),
    "cloud.e57": e57,
    "cloud.glb": exported,
}
MESH_WRITERS = {
    "little.ply": ply,
    "text.ply": _with(ply, encoding="ascii"),
    "mesh.off": exported,
    "mesh.obj": exported,
    "binary.stl": exported,
    "text.stl": _with(exported, file_type="stl_ascii"),
    "mesh.glb": exported,
}

POINTS = np.random.default_rng(0).integers(-4000, 4000, (60, 3)) / 64
PYRAMID = np.array([[0.0, 0, 0], [2, 0, 0], [2, 1, 0], [0, 1, 0], [1, 0.5, 3]])
PYRAMID_POLYGONS = [[0, 1, 4], [0, 3, 2, 1], [1, 2, 4], [2, 3, 4], [3, 0, 4]]
PYRAMID_TRIANGLES = [[0, 1, 4], [0, 3, 2], [0, 2, 1], [1, 2, 4], [2, 3, 4], [3, 0, 4]]
