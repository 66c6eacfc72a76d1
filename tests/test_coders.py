"""What the learned coders achieve, and what the planner gives them."""

from itertools import permutations

import clouds
import numpy as np
import pytest
import zstandard
from scipy.spatial.distance import cdist

import puncta
from puncta import Cloud
from puncta.geometry import order
from puncta.nn.lanes import LANES
from puncta.values.contexts import places_of, through_space
from puncta.values.morton import morton_codes, stable_order


@pytest.fixture
def coded(folder):
    """Checks a round trip, and gives bits per point for the parts of the stream."""

    def code(cloud, **settings):
        data = puncta.encode(cloud, **settings)
        assert puncta.decode(data).records.tobytes() == cloud.records.tobytes()
        (folder / "a.pnc").write_bytes(data)
        info = puncta.info("a.pnc")
        sizes = info.field_bytes | {"geometry": info.geometry_bytes, "order": info.order_bytes}
        return info, {part: 8 * size / len(cloud) for part, size in sizes.items()}

    return code


@pytest.mark.parametrize("effort", ["fast", "default"])
def test_a_smooth_surface_is_cheap(coded, effort):
    info, bits = coded(clouds.ball(100), effort=effort)
    assert (info.geometry_codec, info.attribute_codec) == ("octree", "values")
    assert bits["geometry"] < 0.6
    # Each channel has log2(3) bits of noise.
    for name in "red", "green", "blue":
        assert 1.58 < bits[name] < 2.1


@pytest.mark.parametrize("axes", list(permutations(range(3))))
@pytest.mark.parametrize("morton", [False, True])
def test_sorted_and_morton_orders_cost_one_byte(coded, axes, morton):
    cells = np.repeat(clouds.ball(16).positions.astype("i4") + np.array([37, 5, 200]), 2, 0)
    keys = cells.T[list(axes)]
    rows = np.argsort(morton_codes(keys), kind="stable") if morton else np.lexsort(keys[::-1])
    info, _ = coded(Cloud(cells[rows], row=np.arange(len(cells))))
    assert info.order_bytes == 1


def test_a_shuffle_costs_under_log2_of_the_points(coded):
    cloud = clouds.shuffled(clouds.ball())
    _, bits = coded(cloud)
    assert np.log2(len(cloud)) - 1.45 < bits["order"] < np.log2(len(cloud)) - 1


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 31, 32, 33, 1000])
def test_hops_give_back_any_order(count):
    for traversal in np.random.default_rng(count).permutation(count), np.arange(count)[::-1].copy():
        payload = order.pack(order.Rule(order.UNNAMED, False), traversal, [], [])
        assert np.array_equal(traversal[order.unpack(payload, count)[1]], np.arange(count))


def test_a_depth_view_is_coded_by_its_pixels(coded):
    info, bits = coded(clouds.depth_view())
    assert info.geometry_codec == "scan"
    assert bits["x"] + bits["y"] < 5
    assert bits["rgb"] < 3.5


def test_fields_that_follow_from_others_are_cheap(coded):
    _, bits = coded(clouds.oriented())
    assert bits["nz"] < 7 < bits["ny"]
    assert bits["time"] < 1.5
    assert bits["label"] < 0.6


def test_a_field_that_only_repeats_goes_to_zstd_and_others_still_decode(coded):
    ball = clouds.ball()
    pattern = np.resize(np.random.default_rng(0).integers(0, 2**16, 499, "u2"), len(ball))
    info, bits = coded(Cloud(ball.positions, pattern=pattern, red=ball["red"]))
    assert info.attribute_codec == "values+zstd"
    assert bits["pattern"] < 0.6


@pytest.mark.parametrize(
    ("dtype", "odd"),
    [("f4", 1e9), ("f4", 20.5), ("f8", np.nan), ("i4", 2**31 - 1), ("i8", -(2**62))],
)
def test_one_odd_point_does_not_spoil_the_rest(coded, dtype, odd):
    ball = clouds.ball()
    positions = ball.positions.astype(dtype)
    plain = coded(Cloud(positions, red=ball["red"]))[0].bytes
    positions[7000, 0] = odd
    assert coded(Cloud(positions, red=ball["red"]))[0].bytes < plain + 300


def test_a_grid_is_found_through_the_rounding_of_text(coded):
    cells = clouds.ball().positions.astype("f8")
    plain = coded(Cloud(cells))[0].bytes
    assert coded(Cloud((cells * 0.00179523).round(6).astype("f4")))[0].bytes < plain + 700


@pytest.mark.parametrize("spread", [1, 1e-12, 1e25])
def test_neighbours_are_earlier_and_nearly_always_the_nearest(spread):
    points = np.random.default_rng(0).random((3, 5000)) * spread
    context = through_space(places_of(list(points))).context
    turns = np.arange(10 * LANES, 5000)
    starts, found = turns // LANES * LANES, context.neighbours[turns]
    assert (found < starts[:, None]).all()
    distances = cdist(context.places[turns], context.places)
    columns = np.arange(len(context.places))
    distances[(columns >= starts[:, None]) | (columns < LANES)] = np.inf
    best = np.sort(distances)[:, :4]
    assert (np.take_along_axis(distances, found[:, :4], 1) < 1.02 * best).mean() > 0.99


@pytest.mark.parametrize("bits", [0, 3, 40, 63])
def test_the_packed_sort_is_stable(bits):
    rng = np.random.default_rng(bits)
    keys = rng.choice(rng.integers(0, 2**bits, 300, np.uint64).astype(np.int64), 5000)
    assert np.array_equal(stable_order(keys), np.argsort(keys, kind="stable"))


@pytest.mark.parametrize("settings", [{}, {"precision": 1e-6}])
def test_a_cloud_from_no_file_is_not_much_worse_than_zstd(settings):
    cloud = Cloud(np.tile(np.random.default_rng(0).random((5000, 3)), (3, 1)))
    data = puncta.encode(cloud, **settings)
    decoded = puncta.decode(data)
    assert np.abs(decoded.positions - cloud.positions).max() <= settings.get("precision", 0) / 2
    assert (
        len(data) < len(zstandard.compress(decoded.records.tobytes(), 19)) + 150 + len(data) / 1000
    )


@pytest.mark.parametrize("width", [3, 6])
def test_distant_repeats_do_not_lose_to_zstd(folder, width):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(20_000, width)).astype("f4")[rng.integers(0, 20_000, 120_000)]
    puncta.write("a.ply", Cloud(rows[:, :3], **dict(zip("abc", rows.T[3:], strict=False))))
    limit = len(zstandard.compress((folder / "a.ply").read_bytes(), 19)) + 100
    assert puncta.encode_file("a.ply", effort="fast").info.bytes <= limit
