"""Tiles as compact boxes, where order is free."""

import io
from itertools import combinations

import numpy as np
import pytest
from clouds import ball, pebble, shuffled

import puncta
from puncta import Cloud
from puncta.codec.buckets import roundest
from puncta.codec.decoder import open_stream
from puncta.geometry.kd_tree import build_tree
from puncta.geometry.matching import Pairing, match
from puncta.metrics import compare
from puncta.workers import Workers


def boxes_of(data):
    tiles = open_stream(io.BytesIO(data)).container.index.tiles
    return [np.reshape(tile.box, (2, 3)) for tile in tiles]


@pytest.mark.parametrize("loss", [{"reorder": True}, {"quality": 60}], ids=["exact", "lossy"])
def test_a_shuffled_cloud_codes_as_well_as_a_sorted_one_in_boxes_that_lie_apart(tile_records, loss):
    tile_records(5000)
    ordered, mixed = (
        puncta.encode(cloud, effort="fast", verify=True, **loss)
        for cloud in (ball(), shuffled(ball()))
    )
    assert len(mixed) == pytest.approx(len(ordered), rel=0.04)
    assert len(boxes := boxes_of(mixed)) > 3
    assert all((a[1] < b[0]).any() or (b[1] < a[0]).any() for a, b in combinations(boxes, 2))


def test_tile_borders_leave_no_cracks(tile_records):
    def gaps():
        decoded = puncta.decode(puncta.encode(ball(), geometry_quality=27, geometry_codec="octree"))
        return compare(ball(), decoded).hausdorff

    whole = gaps()
    tile_records(3000)
    assert gaps() <= 1.1 * whole


@pytest.mark.parametrize(("quality", "unit"), [(25, 1), (45, 0.01), (60, 1)])
def test_a_guessed_surface_is_as_dense_at_a_border_as_elsewhere(tile_records, quality, unit):
    voxels = pebble(48).positions
    tile_records(len(voxels) * 3 // 4)
    data = puncta.encode(Cloud(voxels * unit), geometry_quality=quality, verify=True)
    decoded = np.rint(puncta.decode(data).positions / unit)
    first, second = np.array(boxes_of(data)) / unit
    axis = (second[0] - first[0]).argmax()
    planes = round(second[0, axis]) + np.arange(-4, 4)
    ours, theirs = ((each[:, axis, None] == planes).sum(axis=0) for each in (decoded, voxels))
    assert puncta.info(data).geometry_codec == "unifhid"
    assert (ours > 0.75 * theirs).all()


def test_points_that_no_plane_parts_still_fit_in_tiles(tile_records):
    tile_records(500)
    positions = np.zeros((4000, 3))
    positions[::3], positions[1::9] = np.nan, np.random.default_rng(0).random((445, 3))
    cloud = Cloud(positions, label=np.arange(4000))
    data = puncta.encode(cloud, reorder=True, effort="fast", verify=True)
    assert np.array_equal(np.sort(puncta.decode(data)["label"]), cloud["label"])


def test_faces_follow_their_points_from_bucket_to_bucket(tile_records, mesh):
    def corners(cloud):
        faces = np.frombuffer(cloud.tail, [("corners", "u1"), ("indices", "<i4", 3)])
        return cloud.records[faces["indices"]].tobytes()

    tile_records(400)
    data = puncta.encode(mesh, reorder=True, precision=1, verify=True)
    assert puncta.info(data).tiles > 6
    assert corners(puncta.decode(data)) == corners(mesh)


@pytest.mark.parametrize(
    ("low", "high", "plane"), [(500, 530, 512), (-3, 9, 0), (512, 600, 576), (0.3, 0.4, 0.375)]
)
def test_cuts_fall_on_the_roundest_number_in_reach(low, high, plane):
    assert roundest(low, high) == plane


@pytest.mark.parametrize("seed", range(3))
def test_the_search_among_voxels_finds_the_ties_that_the_tree_does(seed):
    rng = np.random.default_rng(seed)
    first = ball().positions.astype(float) - 30
    second = np.unique(first[::2] + rng.integers(-1, 2, (len(first[::2]), 3)), axis=0)
    second = np.concatenate([second[second[:, 0] < 46], [[10, 10, 10]]])
    with Workers(1) as workers:
        pairing = Pairing.of(first.T, second.T, workers)
        for found, (a, b) in zip(pairing, ((first, second), (second, first)), strict=True):
            wanted = match(a, build_tree(b), workers)
            assert np.array_equal(found.squares, wanted.squares)
            few = np.bincount(wanted.sources) < 30
            pairs = [
                {*zip(*np.array(m[:2])[:, few[m.sources]], strict=True)} for m in (found, wanted)
            ]
            assert pairs[0] == pairs[1]
