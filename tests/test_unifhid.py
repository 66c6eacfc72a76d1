from itertools import pairwise
from pathlib import Path

import clouds
import numpy as np
import pytest
from scipy.ndimage import binary_erosion
from scipy.spatial import KDTree

import puncta
from puncta.codec.mover import Mover
from puncta.geometry.lossy import Bounds, Points
from puncta.geometry.octree import masks_of
from puncta.geometry.rounding import Cells
from puncta.geometry.unifhid import exact, lossy
from puncta.geometry.unifhid.nodes import Nodes
from puncta.geometry.unifhid.plan import Plan, notch_for
from puncta.geometry.unifhid.source import Tree, View
from puncta.nn.models import Model, Models
from puncta.stream.range_coder import finish, new_decoder, new_encoder
from puncta.values.morton import distinct, morton_codes
from puncta.workers import Workers


@pytest.fixture(scope="module")
def models():
    return Models.for_effort("default", deep=True)


@pytest.fixture(scope="module")
def workers():
    with Workers(2) as pool:
        yield pool


def points_of(positions, is_solid=True, previous=None):
    positions = np.ascontiguousarray(positions.T, np.float64)
    bounds = Bounds.of(positions, is_solid)._replace(previous=previous)
    return Points(positions, bounds, 1.0, is_solid)


def coded(plan, points, models, workers):
    voxels = Cells.of(points, plan.side) if plan.height else None
    return lossy.encode_as(plan, points, voxels, models, workers)


def distances(original, decoded):
    return KDTree(decoded).query(original)[0], KDTree(original).query(decoded)[0]


def error_of(original, decoded):
    return max(np.sqrt(np.mean(way**2)) for way in distances(original, decoded))


PLANS = {
    "no features": Plan(1, 2, 0),
    "features at the last level": Plan(1, 1, notch_for(0.03)),
    "features at two levels": Plan(1, 3, notch_for(0.01)),
    "a stretched grid": Plan(1, 2, notch_for(0.2), 37),
    "doubled voxels": Plan(2, 2, 0, 20),
    "gaps": Plan(1, 2, 0, has_gaps=True),
    "points": Plan(3.5, 0, 0),
    "points with features": Plan(3.5, 0, notch_for(0.01)),
}


@pytest.mark.parametrize("name", PLANS)
@pytest.mark.parametrize("is_predicted", [False, True])
def test_encoder_and_decoder_reconstruct_the_same_points(name, is_predicted, models, workers):
    original = clouds.pebble(24).positions
    points = points_of(original, previous=original.T + 0.7 if is_predicted else None)
    payload, expected = coded(
        PLANS[name]._replace(is_predicted=is_predicted), points, models, workers
    )
    with Workers(1) as alone:
        decoded = lossy.decode(payload, points.bounds, expected.shape[1], models, alone)
    assert decoded.tobytes() == expected.tobytes()
    assert len(np.unique(decoded, axis=1).T) == len(decoded.T)
    assert error_of(original, decoded.T) < (2.5 if name == "doubled voxels" else 1.3)


@pytest.mark.parametrize(("side", "height"), [(1, 2), (0.5, 0)])
def test_one_model_buys_ever_less_error_as_its_price_falls(side, height, models, workers):
    original = (clouds.pebble(40) if height else clouds.sweep(True)).positions
    original = original[np.isfinite(original).all(axis=1)]
    points, results = points_of(original, bool(height)), []
    for notch in 0, notch_for(0.06 if height else 0.03), notch_for(0.008):
        payload, decoded = coded(Plan(side, height, notch), points, models, workers)
        results.append((len(payload), -error_of(original, decoded.T)))
    assert all(a[0] < b[0] and a[1] < b[1] for a, b in pairwise(results))


@pytest.mark.parametrize(
    "cloud", [clouds.pebble(48), clouds.sweep(True, 32, 600)], ids=["solid", "sweep"]
)
def test_size_and_fidelity_rise_with_quality_and_beat_rounding(cloud, monkeypatch):
    monkeypatch.setattr(Mover, "beats_rounding", lambda *_: True)

    def measured(quality, codec):
        data = puncta.encode(cloud, geometry_quality=quality, geometry_codec=codec, fields="x,y,z")
        info = puncta.info(data)
        assert info.geometry_codec == codec
        return info.geometry_bytes, info.position_error

    curve = [measured(quality, "unifhid") for quality in range(15, 100, 15)]
    assert all(a[0] < b[0] and a[1] > b[1] for a, b in pairwise(curve))
    sizes, errors = np.log(curve[::-1]).T
    size, error = measured(35, "octree")
    assert np.exp(np.interp(np.log(error), errors, sizes)) < 0.97 * size


@pytest.mark.parametrize("quality", [40, 50, 60])
def test_middle_qualities_leave_next_to_no_holes_and_no_strays(quality):
    cloud = clouds.pebble(60)
    decoded = puncta.decode(puncta.encode(cloud, geometry_quality=quality, fields="x,y,z"))
    assert max(way.max() for way in distances(cloud.positions, decoded.positions)) < 4.5
    for axes in [0, 1], [1, 2], [0, 2]:
        shadows = np.zeros((2, 160, 160), int)
        for shadow, each in zip(shadows, (cloud, decoded), strict=True):
            np.add.at(shadow, tuple(each.positions[:, axes].astype(int).T), 1)
        # A line of sight well inside the outline meets the front and the back.
        assert (shadows[1][binary_erosion(shadows[0], iterations=8)] < 2).mean() < 0.01


@pytest.mark.parametrize(
    "cloud", [clouds.ball(20), clouds.oriented(800), puncta.Cloud(np.ones((3, 3), "f4"))]
)
def test_exact_clouds_come_back(cloud):
    data = puncta.encode(cloud, geometry_codec="unifhid")
    assert puncta.decode(data).records.tobytes() == cloud.records.tobytes()
    assert len(cloud) < 10 or puncta.info(data).geometry_codec == "unifhid"


def test_best_effort_codes_exact_voxels_smaller():
    cloud = clouds.pebble(48)
    best, usual = (puncta.info(puncta.encode(cloud, effort=each)) for each in ("best", "default"))
    assert (best.geometry_codec, usual.geometry_codec) == ("unifhid", "octree")
    assert best.geometry_bytes < usual.geometry_bytes


def test_exact_levels_with_features_decode(models, monkeypatch):
    codes = distinct(morton_codes(clouds.pebble(20).positions.T))
    plain = finish(exact.code_tree(new_encoder(), models, masks_of(codes, 6), len(codes))[0])
    sizes = iter(range(1000))  # whatever is measured first wins, and that is the try with features
    monkeypatch.setattr(exact, "bits_used", lambda coder: next(sizes))
    payload = finish(exact.code_tree(new_encoder(), models, masks_of(codes, 6), len(codes))[0])
    assert len(payload) > len(plain)
    _, cells = exact.code_tree(new_decoder(payload), models, [None] * 6, len(codes))
    assert np.array_equal(morton_codes(cells), codes)


@pytest.mark.parametrize("seed", range(3))
def test_ways_lead_from_lossy_nodes_to_near_points(seed):
    rng, cells = np.random.default_rng(seed), clouds.pebble(28).positions
    tree = Tree.of(masks_of(distinct(morton_codes(cells.T)), 7))
    nodes, view = Nodes.root(), View.from_root(tree)
    for depth in range(4):
        extra = np.uint8(1) << rng.integers(8, size=len(nodes), dtype="u1") if depth == 3 else 0
        nodes = nodes.children(view.masks() | extra)
        view = view.below(nodes.level.homes)
    ways = view.ways.reshape(-1, 4, 8).transpose(0, 2, 1)
    middles = 8 * nodes.level.cells.T[:, None] + 4 * np.array(list(np.ndindex(2, 2, 2))) + 1.5
    is_near = (ways[:, :, 0] != 0) & (np.abs(ways[:, :, 1:]).max(axis=2) < 2)
    reached, nearest = (middles + 4 * ways[:, :, 1:])[is_near], KDTree(cells)
    assert nearest.query(reached)[0].max() < 1e-3
    detours = (
        np.linalg.norm(reached - middles[is_near], axis=1) - nearest.query(middles[is_near])[0]
    )
    assert detours.mean() < 0.15


def test_the_recipe_runs_on_the_corpus(corpus, folder, cli):
    pytest.importorskip("torch")
    counts = "--rounds", 1, "--clouds", 1, "--steps", 8
    assert cli("train", corpus / "train", "--recipe", "unifhid", "-o", "out", *counts).status == 0
    assert [path.name for path in Path("out").iterdir()] == ["unifhid.safetensors"]
    own = Model.load(Path("out/unifhid.safetensors"))
    data = puncta.encode(cloud := clouds.ball(12), geometry_codec="unifhid", model=own)
    assert puncta.decode(data).records.tobytes() == cloud.records.tobytes()
