import gzip
import sys

import numpy as np
import pytest
import trimesh
from PIL import Image

from puncta.cloud import Cloud
from puncta.errors import FormatError, PunctaError, SettingsError
from puncta.meshes import Mesh, load_mesh, voxelize, voxelize_on_shared_grid
from puncta.meshes.mesh import WHITE_TEXTURE

SQUARE = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], float)
HALVES = [[0, 1, 2], [0, 2, 3]]
PLY_HEAD = (
    "ply\nformat ascii 1.0\nelement vertex 3\n"
    "property float x\nproperty float y\nproperty float z\n"
    "element face 1\nproperty list uchar int vertex_indices\nend_header\n"
)
RED, GREEN, BLUE, GREY = (200, 0, 0), (0, 200, 0), (0, 0, 200), (50, 50, 50)


def plain_mesh(corners):
    corners = np.asarray(corners, float)
    paint = np.ones((len(corners), 3, 5), np.float32)
    return Mesh(corners, paint, np.zeros(len(corners), np.int32), (WHITE_TEXTURE,), False)


def textured_square(picture):
    image = Image.fromarray(np.array(picture, np.uint8))
    material = trimesh.visual.material.PBRMaterial(baseColorTexture=image)
    visual = trimesh.visual.TextureVisuals(SQUARE[:, :2], material)
    return trimesh.Trimesh(SQUARE, HALVES, visual=visual, process=False)


def voxels_of(geometry, path, bits):
    geometry.export(path)
    (records,) = voxelize_on_shared_grid([load_mesh(path)], bits)
    return records


def touches(triangle, cell):
    """The separating axis test."""
    sides = np.roll(triangle, 1, axis=0) - triangle
    axes = np.vstack([np.eye(3), np.cross(*sides[:2]), *np.cross(sides[:, None], np.eye(3))])
    along, reach = (triangle - cell) @ axes.T, np.abs(axes).sum(axis=1) / 2
    return ((along.min(axis=0) <= reach) & (along.max(axis=0) >= -reach)).all()


@pytest.mark.parametrize("seed", range(5))
def test_exactly_the_touched_voxels_come_out_in_order(seed):
    triangle = np.random.default_rng(seed).uniform(0, 7, (3, 3))
    expected = [list(cell) for cell in np.ndindex(8, 8, 8) if touches(triangle, cell)]
    assert voxelize(plain_mesh([triangle])).positions.tolist() == expected


def test_a_needle_outgrows_the_estimate_and_stays_whole():
    needle = plain_mesh([[[0, 0, 0], [9000, 0, 0], [0, 0.01, 0]]])
    assert voxelize(needle).positions.tolist() == [[x, 0, 0] for x in range(9001)]


@pytest.mark.parametrize("name", ["square.glb", "square.obj"])
def test_a_texture_lies_the_right_way_up(tmp_path, name):
    records = voxels_of(textured_square([[RED, GREEN], [BLUE, GREY]]), tmp_path / name, 1)
    assert records.tolist() == [
        (0, 0, 0, *BLUE),
        (0, 1, 0, *RED),
        (1, 0, 0, *GREY),
        (1, 1, 0, *GREEN),
    ]


def test_a_voxel_takes_the_mean_of_a_fine_texture(tmp_path):
    picture = np.random.default_rng(0).integers(0, 128, (40, 40, 3))
    picture[:, :5] += 100
    records = voxels_of(textured_square(picture), tmp_path / "square.glb", 1)
    assert records[0].tolist()[3:] == pytest.approx(picture[20:, :20].mean(axis=(0, 1)), abs=2)


def test_vertex_colours_are_averaged_over_the_voxel(tmp_path):
    colours = [(0, 0, 9), (240, 0, 9), (240, 120, 9), (0, 120, 9)]
    square = trimesh.Trimesh(SQUARE, HALVES, vertex_colors=colours, process=False)
    records = voxels_of(square, tmp_path / "square.ply", 2)
    # The four columns span 0 to 1/6, 1/6 to 1/2 and so on.
    assert records["red"][::4].tolist() == [20, 80, 160, 220]
    assert records["green"][:4].tolist() == [10, 40, 80, 110]


def test_faces_in_one_voxel_count_by_their_area(tmp_path):
    small = np.array([[0, 0, 0], [0.1, 0, 0], [0, 0.1, 0]])
    vertices = np.vstack([small, 2 * small, 1 - small])
    faces = np.arange(9).reshape(3, 3)
    mesh = trimesh.Trimesh(vertices, faces, face_colors=[RED, GREEN, BLUE], process=False)
    assert voxels_of(mesh, tmp_path / "three.ply", 1)[0].tolist() == (0, 0, 0, 40, 160, 0)


@pytest.mark.parametrize("name", ["box.ply", "box.stl", "box.obj", "box.glb"])
def test_a_box_without_colour_gives_its_shell(tmp_path, name):
    records = voxels_of(trimesh.creation.box(), tmp_path / name, 3)
    assert records.dtype.names == ("x", "y", "z")
    assert len(records) == 8**3 - 6**3


def test_uvs_without_a_picture_give_no_colour(tmp_path):
    path = tmp_path / "bare.obj"
    path.write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 0 1\nf 1/1 2/2 3/3\n")
    assert not load_mesh(path).has_colour


def test_a_gzipped_scene_keeps_its_transforms_and_textures(tmp_path):
    scene = trimesh.Scene(textured_square([[RED]]))
    raised = trimesh.transformations.translation_matrix([0, 0, 3])
    scene.add_geometry(textured_square([[BLUE] * 3]), transform=raised)
    path = tmp_path / "scene.glb.gz"
    path.write_bytes(gzip.compress(scene.export(file_type="glb")))
    (records,) = voxelize_on_shared_grid([load_mesh(path)], 2)
    assert {point[2:] for point in records.tolist()} == {(0, *RED), (3, *BLUE)}


def test_several_meshes_share_one_grid():
    meshes = [plain_mesh(SQUARE[HALVES] + [shift, 0, 0]) for shift in (-10, -4)]
    left, right = map(Cloud.from_records, voxelize_on_shared_grid(meshes, 3))
    assert left.positions.tolist() == [[0, 0, 0], [0, 1, 0], [1, 0, 0], [1, 1, 0]]
    assert (right.positions - left.positions == [6, 0, 0]).all()


@pytest.mark.parametrize(("bits", "message"), [(0, "from 1 to 21"), (20, "use fewer bits")])
def test_impossible_grids_are_refused(bits, message):
    with pytest.raises(SettingsError, match=message):
        list(voxelize_on_shared_grid([plain_mesh(SQUARE[HALVES])], bits))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.glb", "not a mesh", "cannot be read as a mesh"),
        ("a.ply.gz", "not gzip", "cannot be read as a mesh"),
        ("a.obj", "v 0 0 0\nv 1 0 0\n", "no triangles"),
        ("a.ply", PLY_HEAD + "0 0 0\n1 0 0\n0 1 0\n3 0 1 7\n", "missing vertex|cannot be read"),
        ("a.off", "OFF\n3 1 0\n0 0 0\n1 0 0\n0 nan 0\n3 0 1 2\n", "not finite"),
    ],
)
def test_bad_files_get_a_clear_error(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(FormatError, match=message):
        load_mesh(tmp_path / name)


def test_without_trimesh_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "trimesh", None)
    with pytest.raises(PunctaError, match=r"needs trimesh: pip install '\.\[train\]'"):
        load_mesh("a.glb")
