"""Clouds in memory come back bit for bit, less only the loss that was asked for."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import puncta
from puncta.codec.records import run_size
from puncta.nn.models import Model, Models

NUMBERS = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
SPECIAL_FLOATS = [np.nan, -np.nan, np.inf, -np.inf, -0.0, 0.0]


def column(random, kind, dtype, shape):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return random.random(shape) < 0.3
    if kind == "bits":  # NaN payloads, denormals and the ends of every range
        return random.integers(0, 256, (*shape, dtype.itemsize), np.uint8).view(dtype)[..., 0]
    if kind == "constant":
        return np.full(shape, 7, dtype)
    if kind == "walk":
        return np.cumsum(random.integers(-2, 3, shape), axis=0).astype(dtype)
    values = random.integers(0, 4 if kind == "crowded" else 120, shape).astype(dtype)
    if dtype.kind == "f" and kind == "millimetres":
        values = ((values - 60) / 1000).astype(dtype)
    if dtype.kind == "f" and kind == "holes":
        holes = random.random(shape) < 0.1
        values[holes] = random.choice(SPECIAL_FLOATS, holes.sum())
    return values


@st.composite
def clouds(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    count = draw(st.sampled_from([0, 1, 2, 9, 100, 700, 3000]))
    kinds = st.sampled_from(["grid", "millimetres", "holes", "crowded", "walk", "constant", "bits"])
    xyz = column(random, draw(kinds), draw(st.sampled_from(["f4", "f8", *NUMBERS])), (count, 3))
    names = st.sampled_from(["red", "green", "blue", "intensity", "nx", "time", "größe"])
    fields = {}
    for name in draw(st.lists(names, unique=True, max_size=5)):
        shape = (count, *draw(st.sampled_from([(), (), (), (1,), (3,)])))
        fields[name] = column(random, draw(kinds), draw(st.sampled_from([*NUMBERS, "?"])), shape)
    orders = {
        "as made": np.arange(count),
        "sorted": np.lexsort(xyz.T[::-1]),
        "reversed": np.lexsort(xyz.T)[::-1],
        "with repeats": random.integers(0, max(count, 1), count),
    }
    rows = orders[draw(st.sampled_from(list(orders)))]
    return puncta.Cloud(xyz[rows], **{name: values[rows] for name, values in fields.items()})


def rows_of(cloud):
    return cloud.records.view(f"V{cloud.records.itemsize}").tolist()


def assert_same(decoded, cloud):
    assert decoded.records.dtype == cloud.records.dtype
    assert rows_of(decoded) == rows_of(cloud)
    assert (decoded.layout, decoded.tail) == (cloud.layout, cloud.tail)


@settings(max_examples=120)
@given(clouds(), st.sampled_from(["fast", "default"]), st.sampled_from([400, 1 << 20]))
def test_any_cloud_comes_back_bit_for_bit(tile_records, cloud, effort, tile):
    tile_records(tile)
    before = rows_of(cloud)
    assert_same(puncta.decode(puncta.encode(cloud, effort=effort)), cloud)
    assert rows_of(cloud) == before


@settings(max_examples=50)
@given(clouds(), st.sampled_from([400, 1 << 20]))
def test_reordering_keeps_every_record(tile_records, cloud, tile):
    tile_records(tile)
    decoded = puncta.decode(puncta.encode(cloud, reorder=True, verify=True))
    assert sorted(rows_of(decoded)) == sorted(rows_of(cloud))


@settings(max_examples=50)
@given(clouds(), st.sampled_from([0.002, 0.3, 1, 2.5, 10]))
def test_precision_moves_positions_by_half_a_step_and_nothing_else(cloud, step):
    decoded = puncta.decode(puncta.encode(cloud, precision=step, verify=True))
    for name in cloud.fields[3:]:
        assert decoded[name].tobytes() == cloud[name].tobytes()
    before, after = cloud.positions, decoded.positions
    finite = np.isfinite(before)
    assert after[~finite].tobytes() == before[~finite].tobytes()
    before, after = before[finite], after[finite]
    with np.errstate(over="ignore"):
        slack = np.spacing(np.abs(after)).astype(float) / 2 if after.dtype.kind == "f" else 0
    assert (np.abs(before.astype(object) - after.astype(object)) <= step / 2 + slack).all()


@pytest.mark.parametrize(
    ("dtype", "step", "values", "expected"),
    [
        ("f8", 0.1, [0.31, 0.68, -0.04, 1234.5678], [0.3, 0.7, 0.0, 1234.6]),
        ("f4", 0.02, [0.061, 79.999, -3.333], [0.06, 80, -3.34]),
        ("f4", np.float32(0.02), [79.999], [80]),
        ("f8", 0.001, [1e300, 5e-324], [1e300, 0]),
        ("f2", 10000, [65504, 14000], [65504, 10000]),
        ("i2", 10, [14, 15, -14, -16, 32767, -32768], [10, 20, -10, -20, 32767, -32768]),
        ("u1", 2.9, [0, 3, 254, 255], [0, 4, 254, 255]),
        ("i4", 0.5, [3, -7], [3, -7]),
        ("u8", 10, [2**64 - 2, 2**63 + 3], [2**64 - 6, 2**63 + 2]),
    ],
)
def test_positions_land_on_the_decimal_grid(dtype, step, values, expected):
    cloud = puncta.Cloud(np.array([values] * 3, dtype).T)
    decoded = puncta.decode(puncta.encode(cloud, precision=step))
    assert decoded["z"].tobytes() == np.array(expected, dtype).tobytes()


def test_each_axis_takes_its_own_step():
    data = puncta.encode(puncta.Cloud([[1.26, 1.26, 1.26]]), precision=(1, 0.5, 0.1))
    assert puncta.decode(data).positions.tolist() == [[1, 1.5, 1.3]]
    assert puncta.info(data).precision == (1, 0.5, 0.1)


def test_fields_are_chosen_on_either_side_and_keep_their_order(hill):
    data = puncta.encode(hill, fields="red,z,y,x", verify=True)
    assert puncta.decode(data).fields == ("x", "y", "z", "red")
    red = puncta.decode(data, fields=["red"])
    assert red.fields == ("red",)
    assert np.array_equal(red["red"], hill["red"])
    without_positions = puncta.decode(puncta.encode(hill, fields=["blue"]))
    assert np.array_equal(without_positions["blue"], hill["blue"])


@pytest.mark.parametrize("reorder", [False, True])
@pytest.mark.parametrize("tile", [900, 1 << 20])
def test_the_stream_does_not_depend_on_the_threads(mesh, tile_records, tile, reorder):
    tile_records(tile)
    one, two, five = (puncta.encode(mesh, threads=n, reorder=reorder) for n in (1, 2, 5))
    assert one == two == five
    assert_same(puncta.decode(one, threads=1), puncta.decode(one, threads=2))


def test_callers_may_use_threads_of_their_own(hill):
    with ThreadPoolExecutor(3) as pool:
        for decoded in pool.map(lambda _: puncta.decode(puncta.encode(hill)), range(3)):
            assert_same(decoded, hill)


def test_tiles_are_even_and_bounded():
    assert run_size(1 << 20, np.dtype("V15")) == 1 << 20
    assert run_size(1_100_001, np.dtype("V15")) == 550_001
    assert run_size(1_000_000, np.dtype("V248")) == 250_000


def test_an_own_model_travels_in_the_stream(hill, folder):
    model = Model.of({"space": Models.for_effort("fast")["space"]})
    (folder / "own.safetensors").write_bytes(model.data)
    data = puncta.encode(hill, model="own.safetensors")
    (folder / "own.safetensors").unlink()
    assert puncta.info(data).models[0] == model.digest.hex()
    assert_same(puncta.decode(data), hill)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"effort": "most"}, "effort must be"),
        ({"precision": 0}, "must be positive"),
        ({"precision": float("nan")}, "must be positive"),
        ({"precision": (1, 2)}, "one number or three"),
        ({"precision": "fine"}, "one number or three"),
        ({"precision": 1, "fields": "red"}, "needs x, y and z"),
        ({"fields": "x,purple"}, "no field 'purple'"),
        ({"fields": []}, "list of names"),
        ({"threads": 0}, "threads must be"),
        ({"model": "missing.safetensors"}, "No such file"),
    ],
)
def test_bad_settings_are_refused(hill, keywords, message):
    with pytest.raises(puncta.SettingsError, match=message):
        puncta.encode(hill, **keywords)
