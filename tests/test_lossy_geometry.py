"""The frame around the lossy geometry coders, with rounding and with stand-ins for learned ones."""

import io
import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from clouds import ball, depth_view, oriented, pebble
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

import puncta
from puncta import Cloud
from puncta.cloud import Layout
from puncta.codec import mover, moving, standstill, tile
from puncta.codec.decoder import open_stream
from puncta.codec.qualities import error_at
from puncta.codec.tile_decoder import decode_tile
from puncta.geometry import rounding
from puncta.geometry.lossy import Candidate
from puncta.metrics import compare
from puncta.nn.models import Models
from puncta.stream.chunk import Chunk, Coder
from puncta.stream.wire import Cursor, reals
from puncta.workers import Workers

ROUNDED = {"geometry_codec": "octree", "effort": "fast"}
GRAIN = np.random.default_rng(0)
ODD = {
    "line": np.arange(3000)[:, None] * [1.0, 0.5, 0.25],
    "plane": np.mgrid[:70, :70, 5:6].reshape(3, -1).T.astype("f4"),
    "cube": np.mgrid[:20, :20, :20].reshape(3, -1).T.astype("i2"),
    "noise": GRAIN.random((3000, 3)),
    "ten": GRAIN.random((10, 3)).astype("f4"),
    "one": np.array([[1.5, 2, 3]]),
    "copies": np.repeat(GRAIN.random((40, 3)), 100, axis=0),
    "towns": np.concatenate([GRAIN.random((500, 3)) + far for far in (0, 1e7)]),
    "edge": GRAIN.integers(200, 256, (2000, 3)).astype("u1"),
}


def bumpy(side=150):
    """Voxels of rough ground, which no grid makes regular, with a colour that has detail."""
    rng = np.random.default_rng(4)
    ground, paint = (gaussian_filter(rng.normal(size=(side, side)), 3).ravel() for _ in range(2))
    x, y = np.mgrid[:side, :side].reshape(2, -1)
    shade = (128 + 300 * paint + rng.normal(0, 8, len(x))).clip(0, 255).astype("u1")
    positions = np.stack([x, y, np.rint(20 * ground + rng.normal(0, 0.3, len(x)))], 1)
    return Cloud(positions.astype("f4"), red=shade, green=shade, blue=shade // 2)


def distance(first, second):
    """The RMS distance in the worse direction, by other means than the codec's."""
    clouds = [each.positions.astype(float) for each in (first, second)]
    clouds = [each[np.isfinite(each).all(axis=1)] for each in clouds]
    return max(np.sqrt(np.mean(KDTree(b).query(a)[0] ** 2)) for a, b in (clouds, clouds[::-1]))


@pytest.mark.parametrize("cloud", [bumpy(), oriented()], ids=["voxels", "floats"])
def test_size_and_fidelity_rise_with_quality_and_the_stated_error_is_the_true_one(cloud):
    streams = [puncta.encode(cloud, quality=q, **ROUNDED) for q in (0, 25, 45, 60, 100)]
    errors = [distance(cloud, puncta.decode(stream)) for stream in streams]
    assert all(len(a) < len(b) for a, b in pairwise(streams))
    assert all(a > b for a, b in pairwise(errors))
    assert [puncta.info(stream).position_error for stream in streams] == pytest.approx(errors)


def test_the_same_cloud_in_other_units_takes_the_same_bits():
    cloud = Cloud(oriented().positions.astype(float))
    metres, kilometres = (
        puncta.info(puncta.encode(Cloud(cloud.positions * unit), geometry_quality=60, **ROUNDED))
        for unit in (1, 0.001)
    )
    assert kilometres.position_error == pytest.approx(metres.position_error / 1000, rel=0.01)
    assert kilometres.geometry_bytes == pytest.approx(metres.geometry_bytes, abs=30)


def test_voxels_come_back_on_their_grid_and_inside_their_box():
    cloud = Cloud(ball().positions * 2 + 7)
    decoded = puncta.decode(puncta.encode(cloud, geometry_quality=40)).positions
    assert (decoded % 2 == 1).all()
    assert cloud.positions.min() <= decoded.min() < decoded.max() <= cloud.positions.max()


@pytest.mark.parametrize("codec", ["auto", "unifhid"])
@pytest.mark.parametrize("name", ODD)
def test_odd_clouds_have_a_bounded_error_and_are_no_worse_than_rounding(name, codec):
    cloud, options = Cloud(ODD[name]), {"effort": "fast", "geometry_codec": codec}
    distinct = np.unique(ODD[name], axis=0).astype(float)
    spacing = np.median(KDTree(distinct).query(distinct, [3])[0])
    for quality, most in ((20, 9), (70, 1)):
        data = puncta.encode(cloud, geometry_quality=quality, verify=True, **options)
        decoded = puncta.decode(data)
        assert decoded.records.dtype == cloud.records.dtype
        assert (error := distance(cloud, decoded)) <= most * spacing
        rounded = puncta.encode(cloud, geometry_quality=quality, **ROUNDED)
        is_smaller = puncta.info(data).geometry_bytes <= puncta.info(rounded).geometry_bytes
        assert is_smaller or error < distance(cloud, puncta.decode(rounded))


@pytest.mark.parametrize("quality", [15, 50])
def test_lone_points_survive_and_do_not_cost_a_surface_its_coder(quality):
    surface, lone = pebble().positions, np.random.default_rng(0).integers(-3000, 3000, (10, 3))
    clouds = Cloud(surface), Cloud(np.concatenate([surface, lone], dtype="f4"))
    clean, data = (puncta.encode(each, geometry_quality=quality, verify=True) for each in clouds)
    assert len(data) < 1.2 * len(clean) + 120
    assert KDTree(puncta.decode(data).positions).query(lone)[0].max() < 8 * error_at(quality, True)


def test_a_full_tile_does_not_outgrow_what_a_decoder_takes(monkeypatch):
    cloud = pebble(24)
    for module in "records", "decoder":
        monkeypatch.setattr(f"puncta.codec.{module}.MAX_TILE_BYTES", cloud.records.nbytes)
    learned = stand_in(0.5, 1)

    def encode(points, *rest):
        payload, decoded = learned.encode(points, *rest)
        return payload, np.resize(decoded.T, (points.most + 1, 3)).T

    monkeypatch.setitem(mover.LEARNED, Coder.LOSSY_UNIFHID, learned._replace(encode=encode))
    assert len(puncta.decode(puncta.encode(cloud, geometry_quality=40))) <= len(cloud)


def test_verifying_takes_a_zero_of_either_sign():
    cloud = Cloud(-ODD["plane"])
    data = puncta.encode(cloud, geometry_quality=100, verify=True, **ROUNDED)
    assert (puncta.info(data).position_error, puncta.info(data).points) == (0, len(cloud))


def test_points_without_a_position_and_far_outliers_stay_exact_with_their_fields():
    positions, label = ball().positions, np.zeros(len(ball()), "u1")
    odd = np.array([[np.nan, 1, 2], [np.inf, -np.inf, 0], [1e9, 0, 0], [0, -3e38, 0]], "f4")
    positions[:4], label[:4] = odd, [1, 2, 3, 4]
    data = puncta.encode(Cloud(positions, label=label), geometry_quality=40, verify=True, **ROUNDED)
    decoded = puncta.decode(data)
    rows = np.argsort(decoded["label"])[-4:]
    assert decoded.positions[rows].tobytes() == odd.tobytes()
    assert 0.5 < puncta.info(data).position_error < 3
    assert len(decoded) < len(positions) / 2


@pytest.mark.parametrize("positions", [np.empty((0, 3)), np.full((5, 3), np.nan)])
def test_a_cloud_with_nothing_to_move_comes_back(positions):
    decoded = puncta.decode(puncta.encode(Cloud(positions), quality=50, verify=True))
    assert decoded.positions.tobytes() == positions.tobytes()


@settings(max_examples=25)
@given(
    st.sampled_from(["f2", "f4", "f8", "u1", "i2", "i8", "u8"]),
    st.integers(0, 100),
    st.integers(0, 2**32),
)
def test_any_bits_at_all_decode_to_what_the_encoder_measured(kind, quality, seed):
    rng = np.random.default_rng(seed)
    positions = np.frombuffer(rng.bytes(900 * np.dtype(kind).itemsize), kind).reshape(-1, 3).copy()
    positions[rng.random(300) < rng.random()] = rng.integers(0, 100, 3)
    cloud = Cloud(positions, label=rng.integers(0, 9, 300, "u1"))
    data = puncta.encode(cloud, geometry_quality=quality, verify=True, **ROUNDED)
    assert puncta.info(data).source_points == 300


def test_labels_are_the_nearest_originals_and_colour_is_better_than_theirs():
    source = ball()
    label = (source["x"] // 9 * 16 + source["y"] // 9).astype("u2")
    grain = GRAIN.integers(0, 60, len(source), "u1")
    cloud = Cloud(source.positions, red=grain, green=grain, blue=grain, label=label)
    decoded = puncta.decode(puncta.encode(cloud, geometry_quality=45, **ROUNDED))
    distances, rows = KDTree(cloud.positions).query(decoded.positions, 12)
    is_tie = distances == distances[:, :1]
    assert ((label[rows] == decoded["label"][:, None]) & is_tie).any(axis=1).all()
    nearest = Cloud(decoded.positions, **dict.fromkeys(("red", "green", "blue"), grain[rows[:, 0]]))
    assert compare(cloud, decoded).y > compare(cloud, nearest).y + 2


def test_markers_enter_no_mean_and_exact_floats_keep_their_own_values():
    positions = ball().positions
    intensity = (GRAIN.integers(0, 100, len(positions)) / 100).astype("f4")
    intensity[::7], intensity[1::7] = -9999, np.nan
    cloud = Cloud(positions, intensity=intensity)
    lossy = puncta.decode(puncta.encode(cloud, quality=50, **ROUNDED))["intensity"]
    assert ((lossy == -9999) | np.isnan(lossy) | ((lossy >= 0) & (lossy < 1))).all()
    exact = puncta.decode(puncta.encode(cloud, geometry_quality=50, **ROUNDED))["intensity"]
    assert np.isin(exact[~np.isnan(exact)], intensity).all()


def test_the_exact_coder_is_used_where_it_is_smaller():
    cloud = depth_view()
    exact = puncta.info(puncta.encode(cloud, reorder=True))
    lossy = puncta.info(puncta.encode(cloud, geometry_quality=100, verify=True))
    assert (lossy.geometry_bytes, lossy.position_error) == (exact.geometry_bytes, 0)


def test_only_a_sample_is_moved_where_the_exact_coder_clearly_wins(monkeypatch):
    counts = []

    def move(records, *rest):
        counts.append(len(records))
        return moving.move(records, *rest)

    monkeypatch.setattr(tile, "move", move)
    monkeypatch.setattr(standstill, "TRIAL_RECORDS", 4000)
    monkeypatch.setattr(standstill, "FEWEST_FORESEEN", 8000)
    assert puncta.info(puncta.encode(depth_view(), geometry_quality=100)).position_error == 0
    assert counts == [4000]


def stand_in(padding, coarseness):
    """A learned coder that is rounding with a payload of `padding` times the size."""
    kept = {}

    def encode(points, error, *rest):
        payload, decoded = rounding.encode(points, error * coarseness, *rest)
        kept[name := bytes(int(len(payload) * padding))] = decoded
        return name, decoded

    return Candidate(encode, lambda payload, *rest: kept[payload])


@pytest.mark.parametrize(
    ("candidate", "codec", "used"),
    [
        (stand_in(0.5, 1), "auto", "unifhid"),
        (stand_in(1.2, 1), "auto", "octree"),
        (stand_in(0.01, 3), "auto", "octree"),
        (stand_in(1.2, 1), "unifhid", "octree"),
        (Candidate(lambda *given: None, None), "unifhid", "octree"),
        (Candidate(lambda *given: None, None), "auto", "octree"),
    ],
)
def test_a_learned_coder_must_beat_rounding(monkeypatch, candidate, codec, used):
    monkeypatch.setitem(mover.LEARNED, Coder.LOSSY_UNIFHID, candidate)
    data = puncta.encode(ball(), geometry_quality=40, geometry_codec=codec, verify=True)
    assert puncta.info(data).geometry_codec == used


@pytest.mark.parametrize(
    ("bpp", "more"),
    [(0.4, {}), (2.5, {}), (1, {"geometry_quality": 40}), (0.8, {"fields": "x,y,z"})],
)
def test_a_rate_is_met_in_bits_for_each_point_of_the_source(bpp, more):
    cloud = bumpy()
    data = puncta.encode(cloud, bpp=bpp, **ROUNDED, **more)
    assert 0.97 * bpp <= 8 * len(data) / len(cloud) <= bpp


def test_a_rate_thins_a_surface_whose_exact_fields_would_not_fit():
    cloud = ball(24)
    data = puncta.encode(cloud, bpp=2, attribute_quality="exact", effort="fast")
    assert 1.7 < 8 * len(data) / len(cloud) <= 2


def test_exact_colour_does_not_make_a_low_geometry_quality_exact():
    positions = pebble(30).positions
    cloud = Cloud(positions, intensity=GRAIN.integers(0, 60, len(positions), "u1"))
    data = puncta.encode(cloud, geometry_quality=20)
    assert len(data) < len(puncta.encode(cloud, reorder=True))
    assert puncta.info(data).position_error > 0


def test_a_rate_that_nothing_meets_is_refused():
    with pytest.raises(puncta.SettingsError, match=r"0\.01 bpp cannot be met: the least is"):
        puncta.encode(ball(), bpp=0.01, **ROUNDED)


def test_the_commands_report_the_error_and_write_a_file_of_the_new_count(cli, folder):
    puncta.write("ball.ply", cloud := ball())
    out = cli("encode", "ball.ply", "--quality", 40, "--verify").out
    info = json.loads(cli("info", "ball.pnc", "--json").out)
    assert cli("decode", "ball.pnc", "-o", "again.ply").status == 0
    decoded = puncta.read("again.ply")
    assert (info["source_points"], info["points"]) == (len(cloud), len(decoded))
    assert f"RMS position error {distance(cloud, decoded):.3g} " in out
    assert f"{8 * info['bytes'] / len(cloud):.3f} bits per point" in out
    assert cli("verify", "ball.pnc", "--against", "ball.ply").status == 0
    cloud.records["x"] += 3
    puncta.write("other.ply", cloud)
    assert "the points lie" in cli("verify", "ball.pnc", "--against", "other.ply").err


def test_verifying_notices_a_label_that_no_near_point_has():
    cloud = Cloud(ball().positions, label=np.ones(len(ball()), "u1"))
    data = puncta.encode(cloud, geometry_quality=50, **ROUNDED)
    cloud.records["label"][:300] = 2
    with pytest.raises(puncta.StreamError, match="nearest original's"):
        puncta.verify(data, cloud)


def organised():
    head = b"FIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nWIDTH 120\nHEIGHT 90\nDATA binary\n"
    return Cloud.from_records(depth_view().records, Layout("pcd", head))


@pytest.mark.parametrize(("name", "lost"), [("a.ply", "'face' element"), ("a.pcd", "120 by 90")])
def test_faces_and_grids_go_only_when_that_is_allowed(cli, folder, mesh, name, lost):
    puncta.write(name, mesh if name == "a.ply" else organised())
    status, _, err = cli("encode", name, "--quality", 30)
    assert (status, lost in err, "--allow-loss" in err) == (1, True, True)
    assert cli("encode", name, "--quality", 30, "--allow-loss", "--verify").status == 0
    assert cli("decode", "a.pnc", "-o", f"b{name}").status == 0
    assert len(puncta.read(f"b{name}")) == puncta.info("a.pnc").points
    assert b"face" not in Path(f"b{name}").read_bytes()[:400]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--geometry-quality 50 --precision 1", "would both move"),
        ("--quality 50 --bpp 1", "not both"),
        ("--quality 50 --geometry-quality 40 --attribute-quality 40", "nothing left to set"),
        ("--quality -1", "quality must be a number from 0 to 100"),
        ("--bpp 1 --geometry-quality 40 --attribute-quality exact", "nothing to spend on"),
        ("--geometry-quality 50 --attribute-codec raht", "need a quality or a rate"),
        ("--geometry-codec mesh", "auto, octree, unifhid, scan"),
    ],
)
def test_contradictory_options_get_one_clear_line(cli, scan, options, message):
    status, _, err = cli("encode", scan, *options.split())
    assert (status, err.count("\n"), message in err) == (1, 1, True)


def test_a_damaged_payload_is_refused_or_decodes_to_something():
    positions = oriented(300).positions
    positions[0] = np.nan
    data = puncta.encode(Cloud(positions), geometry_quality=60, **ROUNDED)
    stream = open_stream(io.BytesIO(data))
    first, models, refused = stream.container.tile(0), Models.for_effort("fast"), 0
    (chunk,) = first.chunks
    with Workers(1) as workers:
        for place in range(60):
            for flip in (1, 0x80):
                payload = bytearray(chunk.payload)
                payload[place] ^= flip
                changed = Chunk(chunk.coder, chunk.fields, (), bytes(payload))
                try:
                    records = decode_tile([changed], stream.dtype, first.count, models, workers)
                    assert len(records) == first.count
                except puncta.StreamError:
                    refused += 1
    assert refused > 20


def test_a_survey_with_a_finer_step_in_z_has_its_error_in_real_units(folder):
    laspy = pytest.importorskip("laspy")
    survey = laspy.create(point_format=1)
    survey.header.scales = 0.01, 0.01, 0.001
    survey.x, survey.y, survey.z = (oriented().positions * 20 + 100).T
    survey.write("a.las")
    error = puncta.encode_file("a.las", quality=50, verify=True, **ROUNDED).info.position_error
    puncta.decode_file("a.pnc", "b.las")
    assert error == pytest.approx(distance(puncta.read("a.las"), puncta.read("b.las")), rel=1e-4)
    assert len(laspy.read("b.las").points) == puncta.info("a.pnc").points


def test_loose_points_are_halved_for_the_learned_coder_and_each_part_has_its_own(monkeypatch):
    learned, seen = stand_in(0.5, 1), []

    def encode(points, *rest):
        seen.append(points.positions.shape[1])
        return learned.encode(points, *rest) if len(seen) == 2 else None

    monkeypatch.setitem(mover.LEARNED, Coder.LOSSY_UNIFHID, learned._replace(encode=encode))
    monkeypatch.setattr(mover, "MOST_LOOSE_POINTS", 1500)
    puncta.encode(Cloud(oriented().positions), geometry_quality=40, verify=True)
    assert len(seen) == 4
    assert all(1000 <= count < 1500 for count in seen)  # with their margins


@given(st.lists(st.floats(allow_nan=False) | st.integers(-(2**33), 2**33).map(float), min_size=1))
def test_reals_come_back_in_any_form(values):
    cursor = Cursor.over(reals(values), "reals")
    assert (list(cursor.reals(len(values))), cursor.remaining) == (values, 0)
