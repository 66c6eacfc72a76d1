from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree

from puncta.meshes import Mesh, voxelize
from puncta.meshes.mesh import UV, WHITE_TEXTURE
from puncta.meshes.voxel_table import Voxels
from puncta.training.bodies import KINDS, varied_cloud
from puncta.training.samplers import halve, rasterise, scatter
from puncta.training.takes import varied_take


@pytest.fixture(scope="module")
def ball():
    corners = np.array(trimesh.creation.icosphere(4).triangles)
    paint = np.ones((len(corners), 3, 5), np.float32)
    paint[..., UV] = corners[..., :2] / 2 + 0.5
    texture = np.random.default_rng(0).integers(0, 256, (32, 48, 3), np.uint8)
    return Mesh(corners, paint, np.zeros(len(corners), np.int32), (texture,))


def as_set(voxels):
    return set(map(tuple, voxels.positions.tolist()))


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_gives_about_the_points_asked_for_unique_and_sorted(ball, kind):
    records = varied_cloud(ball, np.random.default_rng(len(kind)), 20_000, kind=kind)
    assert records.dtype == np.dtype(
        [(name, "<i4") for name in "xyz"] + [(name, "u1") for name in ("red", "green", "blue")]
    )
    assert 12_000 < len(records) < 30_000
    positions = records[["x", "y", "z"]].tolist()
    assert positions == sorted(set(positions))
    assert np.max(positions) < 2048


@pytest.mark.parametrize("seed", range(3))
def test_a_take_hands_on_each_frame_moved_onto_the_next(ball, seed):
    first, second, third = varied_take(ball, np.random.default_rng(seed), 8000, 3, kind="raster")
    assert first.before is None
    assert third.before.records is second.records
    assert third.records.tobytes() != second.records.tobytes()
    voxels = np.stack([third.records[axis] for axis in "xyz"], axis=1)
    assert np.median(KDTree(voxels).query(third.before.places.T)[0]) < 1


def test_the_seed_alone_decides_the_cloud(ball):
    donors = [replace(ball, textures=(WHITE_TEXTURE,))]
    first, again, other = (
        varied_cloud(ball, np.random.default_rng(seed), 5000, donors).tobytes()
        for seed in (1, 1, 2)
    )
    assert first == again != other


def test_samplers_give_ever_thicker_parts_of_the_touched_voxels(ball):
    ball = replace(ball, corners=20 * ball.corners + 30.3)
    touched = as_set(voxelize(ball))
    thin, thicker, thickest = (
        rasterise(ball, 1, dominant_only=True),
        *(rasterise(ball, subsamples) for subsamples in (1, 3)),
    )
    assert as_set(thin) < as_set(thicker) < as_set(thickest) < touched
    assert as_set(scatter(ball, np.random.default_rng(0), 2)) < touched


def test_one_ray_a_cell_rounds_the_depth_at_its_centre(ball):
    slope = np.array([[[-0.4, -0.4, 0.8], [9.5, -0.4, 5.75], [-0.4, 9.5, 0.8]]])
    slope[..., 2] += 0.1
    face = replace(ball.with_faces([0]), corners=slope)
    expected = {(x, y, round(1.1 + x / 2)) for x in range(10) for y in range(10 - x)}
    assert as_set(rasterise(face, 1, dominant_only=True)) == expected


def test_halving_averages_the_children():
    positions = np.array([[0, 0, 0], [1, 1, 0], [2, 0, 5]], np.int32)
    coarse = halve(Voxels(positions, np.array([[10.0] * 3, [20] * 3, [7] * 3])))
    assert coarse.records().tolist() == [(0, 0, 0, 15, 15, 15), (1, 0, 2, 7, 7, 7)]
