import json
import struct
import sys

import numpy as np
import pytest
import trimesh

from fewpoint.io import describe, load_cloud, read_cloud

from .writers import MESH_WRITERS, PYRAMID, PYRAMID_POLYGONS, PYRAMID_TRIANGLES, ply

CORNERS = "0 0 0\n1 0 0\n0 1 0\n"
OBJ_CORNERS = "v 0 0 0\nv 1 0 0\nv 0 1 0\n"


def test_samples_follow_area(tmp_path):
    vertices = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [3, 0, 1], [0, 1, 1]]
    ply(tmp_path / "mesh.ply", vertices, [[0, 1, 2], [3, 4, 5]])
    points = read_cloud(tmp_path / "mesh.ply")
    assert points.shape == (8192, 3)
    assert points[:, 2].mean() == pytest.approx(0.75, abs=1e-3)
    np.testing.assert_allclose(points[points[:, 2] == 1].mean(axis=0), [1, 1 / 3, 1], atol=0.02)


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_ply_may_mix_triangles_and_quads(tmp_path, encoding):
    ply(tmp_path / "mixed.ply", PYRAMID, PYRAMID_POLYGONS, encoding)
    ply(tmp_path / "plain.ply", PYRAMID, PYRAMID_TRIANGLES)
    expected = read_cloud(tmp_path / "plain.ply")
    np.testing.assert_array_equal(read_cloud(tmp_path / "mixed.ply"), expected)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("glued.off", f"OFF3 1 0\n{CORNERS}3 0 1 2\n"),
        ("comments.off", f"# OFF file\nOFF\n\n# counts\n3 1\n{CORNERS}3 0 1 2 255 0 0 # red"),
        ("normals.off", "NOFF\n3 1 0\n" + CORNERS.replace("\n", " 0 0 1\n") + "3 0 1 2\n"),
        ("slashes.obj", f"{OBJ_CORNERS}vt 0 0\nvn 0 0 1\nf 1/1/1 2//1 3/1 # one\n"),
        ("relative.obj", f"{OBJ_CORNERS}f -3 -2 -1\nv 9 9 9\n"),
        ("loose.obj", "\ufeff  v\t0 0 0\r\nv 1 0 \\\r\n0\r\nv 0 1 0 1\r\nf\t1 2 3"),
        ("nan.obj", f"v nan 0 0\n{OBJ_CORNERS}f 1 2 3\nf 2 3 4\n"),
    ],
    ids=lambda value: value.split()[0],
)
def test_spellings_of_one_triangle(write, name, text):
    found = describe(write(name, text))
    assert (found["kind"], found["triangles"]) == ("mesh", 1)
    assert (found["min"], found["max"]) == ([0, 0, 0], [1, 1, 0])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.obj", "v 0 0 0 0 0 1\nv 1 0 0 1 0 1\nv 0 1 0 0 1 1\nf 1 2 3\n"),
        ("a.off", "COFF\n3 1 0\n0 0 0 0 0 255\n1 0 0 255 0 255\n0 1 0 0 255 255\n3 0 1 2\n"),
    ],
    ids=["obj", "off"],
)
def test_vertex_colours_are_blended(write, name, text):
    values = read_cloud(write(name, text), features=["color"])
    np.testing.assert_allclose(values[:, 3:], values[:, :3] + np.array([0, 0, 1]), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "text"), [("a.obj", OBJ_CORNERS), ("a.off", f"OFF 3 0 0\n{CORNERS}")]
)
def test_vertices_without_faces_are_points(write, name, text):
    cloud = load_cloud(write(name, text))
    assert (cloud.kind, cloud.points.tolist()) == ("points", [[0, 0, 0], [1, 0, 0], [0, 1, 0]])


def test_a_binary_stl_may_start_with_solid(tmp_path, write):
    MESH_WRITERS["binary.stl"](tmp_path / "a.stl", PYRAMID, PYRAMID_TRIANGLES)
    body = (tmp_path / "a.stl").read_bytes()[80:]
    assert describe(write("b.stl", b"solid part".ljust(80) + body + b"\n"))["triangles"] == 6


@pytest.mark.parametrize("name", MESH_WRITERS)
def test_zero_area_is_refused(tmp_path, refusal, name):
    MESH_WRITERS[name](tmp_path / name, [[0, 0, 0], [1, 1, 1], [3, 3, 3]], [[0, 1, 2]])
    assert "zero area" in refusal(tmp_path / name)


@pytest.mark.parametrize("face", ["1 2 4", "0 1 2", "-4 -2 -1"])
def test_an_obj_face_needs_its_vertices(write, refusal, face):
    assert "vertex" in refusal(write("a.obj", f"{OBJ_CORNERS}f {face}\n"))


@pytest.mark.parametrize("corner", [5, -1])
def test_a_ply_face_needs_its_vertices(tmp_path, refusal, corner):
    ply(tmp_path / "a.ply", PYRAMID, [[0, 1, corner]])
    assert "not among its 5" in refusal(tmp_path / "a.ply")


def edited_glb(edit):
    data = trimesh.Trimesh(PYRAMID, PYRAMID_TRIANGLES).export(file_type="glb")
    end = 20 + struct.unpack_from("<I", data, 12)[0]
    header = json.loads(data[20:end])
    edit(header)
    text = json.dumps(header).encode()
    body = struct.pack("<I4s", len(text), b"JSON") + text + data[end:]
    return struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body


def test_glb_nodes_move_each_instance_and_y_is_up(write):
    quarter_turn_about_z = [0, 0, 0.5**0.5, 0.5**0.5]
    nodes = [
        {"translation": [10, 0, 0], "children": [1, 2]},
        {"mesh": 0, "scale": [1, 1, 2]},
        {"mesh": 0, "rotation": quarter_turn_about_z},
    ]
    path = write("a.glb", edited_glb(lambda it: it.update(nodes=nodes, scenes=[{"nodes": [0]}])))
    found = describe(path)
    np.testing.assert_allclose([found["min"], found["max"]], [[9, 0, 0], [12, 2, 6]], atol=1e-9)
    assert load_cloud(path).up == found["up"] == "y"


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda it: it["buffers"][0].update(uri="other.bin"), "another file"),
        (lambda it: it.update(extensionsRequired=["KHR_draco_mesh_compression"]), "draco"),
        (lambda it: it["accessors"].append({"count": 10**12}), "claims"),
        (lambda it: it["meshes"][0]["primitives"][0].update(mode=6), "fans"),
    ],
)
def test_glb_that_cannot_be_read_in_full_is_refused(write, refusal, edit, cause):
    assert cause in refusal(write("a.glb", edited_glb(edit)))


def test_no_other_file_is_opened(tmp_path, write):
    def add_texture(header):
        header.update(images=[{"uri": "other.png"}], textures=[{"source": 0}])
        header["materials"] = [{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}]
        header["meshes"][0]["primitives"][0]["material"] = 0

    ply(tmp_path / "a.ply", PYRAMID, PYRAMID_TRIANGLES)
    textured = b"comment TextureFile other.png\nelement vertex"
    paths = [
        write("a.ply", (tmp_path / "a.ply").read_bytes().replace(b"element vertex", textured)),
        write("a.obj", f"mtllib other.mtl\nusemtl stone\n{OBJ_CORNERS}f 1 2 3\n"),
        write("a.glb", edited_glb(add_texture)),
    ]
    write("other.png", "image")
    write("other.mtl", "newmtl stone\n")
    opened = set()

    def record(event, arguments):
        if event == "open" and str(arguments[0]).startswith(str(tmp_path)):
            opened.add(str(arguments[0]))

    sys.addaudithook(record)
    assert [load_cloud(path).kind for path in paths] == ["mesh"] * 3
    assert opened == set(map(str, paths))
