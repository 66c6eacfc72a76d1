"""The coders of spinning sensors' sweeps, on simulated sensors."""

import dataclasses
import io
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import puncta
from puncta.codec.decoder import open_stream
from puncta.codec.info import describe
from puncta.codec.positions import encode_positions, size_of, without_rings
from puncta.codec.tile import TileSettings, encode_tile
from puncta.codec.tile_decoder import decode_tile
from puncta.geometry.scan.analysis import Analysis
from puncta.geometry.scan.sensor import AZIMUTH, STRIDE, TRAITS, Sensor
from puncta.nn.models import Models
from puncta.stream.chunk import Coder
from puncta.training.scenes import random_scene
from puncta.training.sensors import Pose, random_sensor, simulated_sweep
from puncta.workers import Workers

PLAIN = {
    "columns": 500,
    "by_ring": True,
    "dual": False,
    "compensated": False,
    "range_step": 0.004,
    "range_noise": 0.01,
    "azimuth_step": np.radians(0.04),
    "azimuth_jitter": 0.0,
}
LAYOUTS = {
    "by ring": {},
    "by column": {"by_ring": False},
    "clockwise": {"clockwise": True},
    "anticlockwise, by column": {"clockwise": False, "by_ring": False},
    "dual returns": {"dual": True},
    "dual returns, by column": {"dual": True, "by_ring": False},
    "many dropped": {"drop_chance": 0.3, "by_ring": False},
    "two slabs": {"lasers": 64},
}


@cache
def scene():
    return random_scene(np.random.default_rng(0))


def sweep(seed=0, lasers=16, extras=(), **traits):
    rng = np.random.default_rng(seed)
    sensor = random_sensor(rng, lasers, **PLAIN | traits)
    return simulated_sweep(rng, sensor, scene(), Pose(advance=1.0, turn=0.01), extras)


def positions_of(records):
    return np.stack([records[axis] for axis in "xyz"], axis=1).astype(np.float64)


def analysed(records):
    with Workers(1) as workers:
        return Analysis.of([records[axis] for axis in "xyz"], [None] * 3, None, workers)


def coded(records, **options):
    """Each field's coder and bits a point, after an exact round trip."""
    models = Models.for_effort("fast")
    with Workers(2) as workers:
        chunks = encode_tile(records, TileSettings(**options), models, workers).chunks
        decoded = decode_tile(chunks, records.dtype, len(records), models, workers)
    assert decoded.tobytes() == records.tobytes()
    return {
        records.dtype.names[chunk.fields[0]]: (chunk.coder, 8 * len(chunk.payload) / len(records))
        for chunk in chunks
        if chunk.fields
    }


def in_millimetres(records):
    rounded = records.copy()
    for axis in "xyz":
        rounded[axis] = np.rint(records[axis].astype(np.float64) * 1000) / 1000
    return rounded


@pytest.mark.parametrize("layout", LAYOUTS)
def test_floats_cost_little_more_than_their_ranges(layout):
    coder, bits = coded(sweep(**LAYOUTS[layout]))["x"]
    assert coder is Coder.SWEEP
    assert bits < 14  # of 96


@pytest.mark.parametrize("by_ring", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_rings_and_steps_are_found_from_the_positions_alone(by_ring, seed):
    records = sweep(seed, 32, ("ring",), by_ring=by_ring)
    calibration = analysed(records).calibration
    rings, groups = records["ring"][calibration.rings.rows], calibration.rings.groups
    assert np.mean(rings == groups.each(rings[groups.starts[:-1] + groups.counts // 2])) > 0.99
    assert calibration.sensor.range_step == pytest.approx(0.004, rel=1e-5)


@pytest.mark.parametrize("by_ring", [True, False])
def test_a_sweep_cropped_to_a_cameras_view_keeps_its_rings(by_ring):
    stagger = np.resize(np.radians([-4, -1, 1, 4]), 64)
    records = sweep(0, 64, ("ring",), by_ring=by_ring, azimuth_offsets=stagger)
    records = records[records["x"] < -np.abs(records["y"])]
    found = analysed(records).calibration.rings
    rings, groups = records["ring"][found.rows], found.groups
    assert np.mean(rings == groups.each(rings[groups.starts[:-1] + groups.counts // 2])) > 0.995


@pytest.mark.parametrize("starts_half_way", [False, True])
def test_motion_compensation_is_undone(starts_half_way):
    flat = {"azimuth_offsets": np.zeros(32), "clockwise": False}
    records = sweep(1, 32, ("ring", "time"), compensated=True, **flat)
    if starts_half_way:
        records = records[np.lexsort(((records["time"] + 0.05) % 0.1, records["ring"]))]
    calibration = analysed(records).calibration
    assert calibration.sensor.motion[1, 3] == pytest.approx(1.0, abs=0.01)
    assert np.median(np.abs(calibration.misses)) < 1e-4
    assert coded(in_millimetres(records))["x"][0] is Coder.SWEEP


def test_a_sensor_that_is_tilted_and_off_the_origin_is_found():
    records = sweep(2, 32)
    moved = Rotation.from_euler("xy", [0.02, -0.01]).apply(positions_of(records))
    moved += 0.2, 0.1, 0.3
    records["x"], records["y"], records["z"] = moved.T
    assert np.median(np.abs(analysed(records).calibration.misses)) < 1e-5


def test_rounding_to_millimetres_adds_next_to_nothing_to_the_ticks():
    records = in_millimetres(sweep(lasers=32))
    with_rings, without = (coded(records, geometry_codec=name) for name in ("auto", "octree"))
    assert with_rings["x"][1] < 0.45 * without["x"][1]


def test_fields_that_repeat_the_ticks_are_nearly_free():
    level = {"origins": np.zeros((16, 3)), "range_biases": np.zeros(16)}
    records = sweep(extras=("ring",), by_ring=False, azimuth_offsets=np.zeros(16), **level)
    x, y, z = positions_of(records).T
    cloud = puncta.Cloud(
        positions_of(records).astype("f4"),
        ring=records["ring"],
        distance=np.rint(np.sqrt(x * x + y * y + z * z) * 1000).astype("u4"),
        azimuth=np.rint(np.degrees(np.arctan2(y, x)) * 100).astype("i2"),
    )
    found = coded(cloud.records)
    for name in "ring", "distance", "azimuth":
        assert found[name][0] is Coder.RINGS
        assert found[name][1] < 0.2


@pytest.mark.parametrize("blank", [np.nan, 0.0])
@pytest.mark.parametrize("by_ring", [True, False])
def test_placeholders_for_missing_returns_come_back(blank, by_ring):
    records = sweep(by_ring=by_ring, extras=("ring", "time"))
    missing = np.random.default_rng(0).random(len(records)) < 0.2
    for axis in "xyz":
        records[axis][missing] = blank
    assert coded(records)["x"][0] is Coder.SWEEP


@pytest.mark.parametrize("kind", ["f8", "widened", "i4", "i2", "f2"])
def test_other_types_of_position_come_back(kind):
    positions = positions_of(sweep())
    if kind == "f8":
        positions *= 1 + 2.0**-30
    elif kind != "widened":
        positions = (positions * {"i4": 1000, "i2": 200, "f2": 1}[kind]).astype(kind)
    found = coded(puncta.Cloud(positions).records, geometry_codec="scan")
    assert found["x"][0] is Coder.SWEEP or kind == "f2"


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.booleans(), st.sampled_from(["f4", "f8"]))
def test_any_values_among_a_sweep_come_back(seed, by_ring, kind):
    rng = np.random.default_rng(seed)
    positions = positions_of(sweep(seed % 5, by_ring=by_ring)).astype(kind)
    info = np.finfo(kind)
    odd = [np.nan, np.inf, -np.inf, 0.0, -0.0, info.max, info.tiny, info.tiny / 4, -2.0, 1e-9, 900]
    for _ in range(rng.integers(1, 60)):
        first = rng.integers(len(positions))
        positions[first : first + rng.integers(1, 20), rng.integers(3)] = rng.choice(odd)
    coded(puncta.Cloud(positions, label=rng.choice(odd, len(positions))).records)


def shuffled(records):
    return records[np.random.default_rng(0).permutation(len(records))]


def merged(records):
    other = sweep(3, by_ring=False)
    other["x"] += 7
    return np.concatenate([records, other])


def rosette(records):
    """A scanner that does not spin."""
    turns = np.arange(len(records)) * 0.05
    across, up = 0.3 * np.cos(turns) + 0.3 * np.cos(0.62 * turns), 0.3 * np.sin(turns)
    records["x"], records["y"], records["z"] = 9 + np.sin(5 * across), 9 * across, 9 * up
    return records


@pytest.mark.parametrize("spoil", [shuffled, merged, rosette])
def test_what_is_not_one_sweep_stays_exact_and_is_no_larger_than_without_rings(spoil):
    records = spoil(in_millimetres(sweep()))
    assert (coded(records)["x"][0] is Coder.SWEEP) <= (spoil is merged)
    with Workers(1) as workers:
        given = records, False, (None,) * 3, Models.for_effort("fast"), workers
        assert size_of(encode_positions(*given)) <= size_of(without_rings(*given, "auto", False))


def drawn(radii):
    """A shape of 60 slices, from each one's radius at each angle."""
    z, angles = np.meshgrid(np.linspace(-3, 3, 60), np.linspace(-3.1, 3.1, 200), indexing="ij")
    flat = radii(z, angles) * np.exp(1j * angles)
    return np.stack([flat.real, flat.imag, z], axis=-1).reshape(-1, 3)


def with_far_grid():
    grid = np.mgrid[:70, :70, :1].reshape(3, -1).T + 50_000
    return np.concatenate([positions_of(sweep()), grid])


@pytest.mark.parametrize(
    "make",
    [lambda: drawn(lambda z, a: 5 + 0 * z), lambda: drawn(lambda z, a: 5 + z / 3), with_far_grid],
    ids=["cylinder", "cone", "with a far grid"],
)
def test_what_only_looks_like_a_sweep_is_no_larger_than_without_rings(make):
    records = puncta.Cloud(make().astype("f4")).records
    assert not analysed(records).is_clear()
    with Workers(1) as workers:
        given = records, False, (None,) * 3, Models.for_effort("fast"), workers
        assert size_of(encode_positions(*given)) <= size_of(without_rings(*given, "auto", False))


def test_training_can_send_a_sweep_to_the_general_coders():
    coders = {coder for coder, _ in coded(sweep(), follows_scanner=False).values()}
    assert coders <= {Coder.OCTREE, Coder.SCAN, Coder.VALUES, Coder.ZSTD}


@pytest.mark.parametrize("arrange", [np.copy, shuffled])
def test_five_columns_that_end_in_a_time_are_not_read_as_four(tmp_path, arrange):
    records = arrange(sweep(lasers=32, by_ring=False, extras=("time",)))[:8000]
    rows = np.column_stack([positions_of(records), records["intensity"], records["time"]])
    rows.astype("<f4").tofile(path := tmp_path / "sweep.bin")
    with pytest.raises(puncta.FormatError, match="rows of 5"):
        puncta.read(path)
    rows[:, :4].astype("<f4").tofile(path)
    assert len(puncta.read(path)) == len(records)


def test_scan_falls_back_to_the_records_and_octree_is_obeyed():
    assert coded(shuffled(sweep()), geometry_codec="scan")["x"][0] in (Coder.SCAN, Coder.ZSTD)
    assert coded(sweep(), geometry_codec="octree")["x"][0] is Coder.OCTREE


def test_the_thread_count_changes_no_byte_and_info_names_the_coder():
    cloud = puncta.Cloud.from_records(sweep(lasers=64))
    data = puncta.encode(cloud, precision=0.001, threads=1)
    assert data == puncta.encode(cloud, precision=0.001, threads=3)
    assert np.abs(puncta.decode(data).positions - cloud.positions).max() < 0.00051
    info = describe(open_stream(io.BytesIO(data)))
    assert info.geometry_codec == "scan"
    assert info.order_bytes < 100


def test_the_order_of_mixed_up_columns_is_counted_and_can_be_given_up():
    records = sweep(lasers=32, columns=1000, by_ring=False, extras=("ring",))
    packets = np.arange(len(records)) // 200
    records = records[np.lexsort((np.random.default_rng(0).random(len(records)), packets))]
    records["z"][::100] = np.nan
    cloud = puncta.Cloud.from_records(records)
    kept, free = (puncta.encode(cloud, effort="fast", reorder=flag) for flag in (False, True))
    order_bytes = describe(open_stream(io.BytesIO(kept))).order_bytes
    assert len(kept) - len(free) > order_bytes > len(records) // 4
    assert puncta.decode(kept).records.tobytes() == records.tobytes()
    assert sorted(map(bytes, puncta.decode(free).records)) == sorted(map(bytes, records))


def test_fine_tuning_on_sweeps_reaches_their_nets(tmp_path):
    recipes = pytest.importorskip("puncta.training.recipes")
    puncta.write(tmp_path / "sweep.pcd", puncta.Cloud.from_records(sweep()))
    assert "sweep-ranges" in recipes.fine_tuning(tmp_path, "fast", False).start["fast"]


def test_the_decoders_own_sine_is_right():
    lasers, azimuths = np.zeros((TRAITS, 1)), np.arange(-2000, 2000)
    lasers[STRIDE], lasers[AZIMUTH] = 1, 0.1
    sensor = Sensor(lasers, np.zeros((3, 6)), 0.01, 1.0, 1.0, 1.0, 1.0)
    x, y, _ = sensor.positions(np.array([0, 4000]), azimuths, np.ones(4000))
    assert np.abs(x + 1j * y - np.exp(1j * (azimuths * 0.01 + 0.1))).max() < 1e-11


def distance(ours, theirs):
    pairs = (ours, theirs), (theirs, ours)
    return max(np.sqrt(np.mean(KDTree(a).query(b)[0] ** 2)) for a, b in pairs)


@pytest.mark.parametrize("traits", [{}, {"by_ring": False}, {"compensated": True, "dual": True}])
def test_lossy_sweeps_beat_the_octree_at_its_error(traits):
    cloud = puncta.Cloud(positions_of(sweep(lasers=32, columns=1000, **traits)).astype("f4"))
    results = {}
    for codec in "auto", "octree":
        data = puncta.encode(cloud, geometry_quality=75, geometry_codec=codec, effort="fast")
        info = describe(open_stream(io.BytesIO(data)))
        error = distance(cloud.positions, puncta.decode(data).positions)
        results[info.geometry_codec] = len(data), error
    assert results["scan"][0] < 0.7 * results["octree"][0]
    assert 0.7 < results["scan"][1] / results["octree"][1] < 1.15


def test_lossy_sweeps_grow_and_sharpen_with_quality_and_keep_their_outliers():
    positions = positions_of(sweep(lasers=32, columns=1000))
    positions[::500, 2] += 3
    cloud, results = puncta.Cloud(positions), []
    for quality in 20, 40, 60, 80, 100:
        data = puncta.encode(cloud, geometry_quality=quality, geometry_codec="scan", effort="fast")
        decoded = puncta.decode(data).positions
        results.append((len(data), -distance(positions, decoded)))
    assert (np.diff(results, axis=0) > 0).all()
    assert KDTree(decoded).query(positions[::500])[0].max() < 0.05


def test_the_finest_quality_is_met_where_azimuths_lie_between_ticks():
    positions = positions_of(sweep(lasers=32, columns=1000, compensated=True))
    cloud = puncta.Cloud(positions.astype("f4"))
    ours, octree = (
        puncta.decode(puncta.encode(cloud, geometry_quality=100, geometry_codec=c, effort="fast"))
        for c in ("scan", "octree")
    )
    assert distance(positions, ours.positions) < 1.15 * distance(positions, octree.positions)


def test_chunks_that_name_the_wrong_fields_are_refused():
    records, models = sweep(), Models.for_effort("fast")
    with Workers(1) as workers:
        positions, order, intensity = encode_tile(records, TileSettings(), models, workers).chunks
        for chunks in (
            [intensity],
            [positions, intensity],
            [dataclasses.replace(positions, fields=(0, 1, 3)), order, intensity],
            [positions, order, dataclasses.replace(intensity, fields=())],
        ):
            with pytest.raises(puncta.StreamError):
                decode_tile(chunks, records.dtype, len(records), models, workers)
