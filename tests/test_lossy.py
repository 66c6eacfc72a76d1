"""Lossy attributes, as users meet them."""

import io
import json
import math
import re
import shlex
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

import puncta
from puncta.codec.decoder import open_stream
from puncta.codec.tile_decoder import decode_tile
from puncta.metrics import bd_rate
from puncta.nn.models import Models
from puncta.workers import Workers

SIDE = 80
COLOURS = "red", "green", "blue"
LEARNED = [{"effort": effort} for effort in ("fast", "default", "best")]
BASELINE = {"attribute_codec": "raht-rlgr"}
BASELINE_IN_RGB = BASELINE | {"set": {"space": "rgb"}}
RATE = {"geometry_quality": "exact"}


def surface():
    x, y = np.mgrid[:SIDE, :SIDE].reshape(2, -1)
    return np.column_stack([x, y, np.rint(20 + 8 * np.sin(x / 9) * np.cos(y / 7))]).astype("f4")


def pattern(channels, seed=0):
    """Alike channels from 0 to 1, with waves, edges and grain."""
    rng = np.random.default_rng(seed)
    waves = np.sin(surface() @ rng.normal(0, 0.15, (3, 6)) + rng.uniform(0, 6, 6))
    waves[:, :2] = np.tanh(6 * waves[:, :2])
    values = waves @ (1 + rng.normal(0, 0.5, (6, channels))) + rng.normal(0, 0.05, (SIDE**2, 1))
    return (values - values.min()) / np.ptp(values)


def numbered(positions=None, **fields):
    """A cloud whose `number` field lets decoded points be matched with the original's."""
    positions = surface() if positions is None else positions
    return puncta.Cloud(positions, number=np.arange(len(positions), dtype="u2"), **fields)


def named(names, values):
    return dict(zip(names, values.T, strict=True))


def painted(positions=None):
    colours = (255 * pattern(3)).astype("u1")[: None if positions is None else len(positions)]
    return numbered(positions, **named(COLOURS, colours))


def bare():
    """Only positions and colour."""
    return puncta.Cloud(surface(), **named(COLOURS, (255 * pattern(3)).astype("u1")))


def through(cloud, quality=70, **settings):
    """The size of the lossy fields, and the decoded records in the cloud's order."""
    data = puncta.encode(cloud, attribute_quality=quality, verify=True, **settings)
    records, found = puncta.decode(data).records, puncta.info(data)
    return found.attribute_bytes - found.field_bytes["number"], np.sort(records, order="number")


def psnr(cloud, records, names, peak):
    errors = [cloud[name].astype(float) - records[name] for name in names]
    return 10 * math.log10(peak**2 / np.mean(np.square(errors)))


def curve(settings):
    cloud = painted()
    coded = [through(cloud, quality, **settings) for quality in (10, 35.5, 60, 75, 90, 100)]
    return [(size, psnr(cloud, records, COLOURS, 255)) for size, records in coded]


@pytest.mark.parametrize("settings", [*LEARNED, BASELINE, BASELINE_IN_RGB], ids=str)
def test_size_and_fidelity_rise_with_quality(settings):
    points = curve(settings)
    assert all(a[0] < b[0] and a[1] < b[1] for a, b in pairwise(points))
    assert points[0][1] > 17
    assert 44 < points[-1][1] < 65


def test_learning_beats_the_baseline_and_yuv_beats_rgb():
    in_yuv = curve(BASELINE)
    assert bd_rate(curve(BASELINE_IN_RGB), in_yuv) < 0
    assert bd_rate(in_yuv, curve({"effort": "fast"})) < -35
    assert bd_rate(in_yuv, curve({"effort": "default"})) < -40


@pytest.mark.parametrize(
    ("dtype", "white"),
    [("u2", 65535), ("u2", 255), ("u2", 4095), ("f4", 1), ("f8", 255), ("f2", 1)],
)
def test_a_quality_means_the_same_for_every_type_of_colour(dtype, white):
    cloud = numbered(**named("rgb", (white * pattern(3)).astype(dtype)))
    size, records = through(cloud)
    usual_size, usual = through(painted())
    assert records.dtype == cloud.records.dtype
    assert size == pytest.approx(usual_size, rel=0.15)
    expected = psnr(painted(), usual, COLOURS, 255)
    assert psnr(cloud, records, "rgb", white) == pytest.approx(expected, abs=1)


@pytest.mark.parametrize("form", ["f4", "u4", "row"])
def test_alpha_in_the_field_of_a_colour_stays_exact(form):
    channels = (255 * pattern(4)).astype("u1")
    channels[:, 3] |= 0x7F  # as floats, many of these are NaN
    cloud = numbered(rgba=channels if form == "row" else channels.view(form)[:, 0])
    decoded = np.ascontiguousarray(through(cloud)[1]["rgba"]).view("u1").reshape(-1, 4)
    assert np.array_equal(decoded[:, 3], channels[:, 3])
    assert 0.5 < np.std(decoded[:, :3].astype(float) - channels[:, :3]) < 6


@pytest.mark.parametrize(
    ("dtype", "low", "span"), [("u2", 30000, 900), ("f4", -20, 0.5), ("i1", -99, 200)]
)
def test_reflectance_is_scaled_by_its_own_range(dtype, low, span):
    cloud = numbered(Intensity=(low + span * pattern(1)[:, 0]).astype(dtype))
    decoded = through(cloud)[1]
    assert 36 < psnr(cloud, decoded, ["Intensity"], span) < 50
    assert cloud["Intensity"].min() <= decoded["Intensity"].min()
    assert cloud["Intensity"].max() >= decoded["Intensity"].max()


def test_normals_come_back_with_unit_length_unless_they_had_none():
    normals = (pattern(3) - [0.5, 0.4, 0]).astype("f4")
    normals[::50] = 0
    decoded = through(numbered(normal=normals))[1]["normal"]
    lengths = np.linalg.norm(normals, axis=1)
    assert np.linalg.norm(decoded, axis=1) == pytest.approx(np.sign(lengths), abs=1e-6)
    assert np.mean((decoded * normals).sum(1)[lengths > 0] / lengths[lengths > 0]) > 0.998


@pytest.mark.parametrize("settings", [{}, BASELINE], ids=str)
def test_each_group_of_a_splat_keeps_its_own_precision(settings):
    counts = {"f_dc": 3, "f_rest": 9, "scale": 3, "rot": 4}
    groups = [[f"{stem}_{index}" for index in range(count)] for stem, count in counts.items()]
    fields = {name: np.zeros(SIDE**2, "f4") for name in ("nx", "ny", "nz")}
    for seed, names in enumerate([*groups, ["opacity"]]):
        fields |= named(names, (pattern(len(names), seed) * 10.0**-seed - 1).astype("f4"))
    cloud = numbered(**fields)
    decoded = through(cloud, 85, **settings)[1]
    for seed, names in enumerate([*groups, ["opacity"]]):
        assert 40 < psnr(cloud, decoded, names, 10.0**-seed) < 55
    assert not decoded["nx"].any()


def test_fields_that_are_not_known_to_be_continuous_stay_exact():
    names = "label", "gps_time", "alpha", "opacity", "scale_0", "red", "green"
    values = named(names, pattern(len(names)).astype("f4"))
    cloud = numbered(intensity=np.arange(SIDE**2) + 2**60, **values)
    assert through(cloud, 0)[1].tobytes() == cloud.records.tobytes()


@pytest.mark.parametrize("settings", [{}, BASELINE], ids=str)
def test_values_that_no_scale_suits_survive_and_do_not_spread(settings):
    clean = pattern(4).astype("f4")
    odd, names = clean.copy(), (*COLOURS, "intensity")
    odd[[0, 70, 900, 901, 3000, 4000], [0, 1, 2, 3, 3, 0]] = (
        np.nan, np.inf, -np.inf, np.nan, 1e9, -3e38
    )  # fmt: skip
    decoded = through(numbered(**named(names, odd)), **settings)[1]
    decoded = np.column_stack([decoded[name] for name in names])
    assert decoded[odd != clean].tobytes() == odd[odd != clean].tobytes()
    assert np.abs(decoded - clean)[odd == clean].max() < 0.15


@pytest.mark.parametrize("value", [0, -2.5, np.nan])
def test_a_constant_field_stays_constant(value):
    cloud = numbered(reflectance=np.full(SIDE**2, value))
    size, decoded = through(cloud, 0)
    assert size < 100
    assert decoded.tobytes() == cloud.records.tobytes()


def odd_positions():
    rng, broken = np.random.default_rng(1), surface()
    broken[::7, 0], broken[5, 1], broken[6, 2] = np.nan, np.inf, 1e38
    return {
        "floats": (surface() + rng.normal(0, 0.3, (SIDE**2, 3))) * 1e-3 + 4e5,
        "duplicates": surface() // 4,
        "one place": np.zeros((300, 3), "i2"),
        "one point": np.ones((1, 3)),
        "not finite": broken,
    }


@pytest.mark.parametrize("positions", odd_positions().values(), ids=odd_positions())
@pytest.mark.parametrize("settings", [{}, BASELINE], ids=str)
def test_any_positions_stay_exact_and_keep_their_colours(positions, settings):
    cloud = painted(positions)
    decoded = through(cloud, 90, **settings)[1]
    assert puncta.Cloud.from_records(decoded).positions.tobytes() == positions.tobytes()
    assert np.mean([np.abs(cloud[name].astype(float) - decoded[name]) for name in COLOURS]) < 5


def test_an_empty_cloud_and_one_with_no_positions():
    assert not len(puncta.decode(puncta.encode(painted(np.zeros((0, 3))), attribute_quality=50)))
    cloud = puncta.Cloud.from_records(painted().records[["number", *COLOURS]])
    assert psnr(cloud, through(cloud, 90)[1], COLOURS, 255) > 34


def test_tiles_and_halves_do_not_depend_on_threads(tile_records, monkeypatch):
    tile_records(2500)
    monkeypatch.setattr("puncta.attributes.lossy.HALVED_FROM", 1000)
    cloud = painted()
    one, three = (puncta.encode(cloud, attribute_quality=70, threads=count) for count in (1, 3))
    assert one == three
    assert puncta.info(one).tiles == 3
    assert psnr(cloud, through(cloud)[1], COLOURS, 255) > 33
    assert cloud.records.tobytes() == painted().records.tobytes()


def test_verifying_still_notices_another_cloud():
    data, other = puncta.encode(painted(), attribute_quality=50), painted()
    other["z"][9] += 1
    with pytest.raises(puncta.StreamError, match="differs"):
        puncta.verify(data, other)


@pytest.mark.parametrize("bpp", [1.2, 2, 5])
@pytest.mark.parametrize(("tile", "settings"), [(SIDE**2, {}), (SIDE**2, BASELINE), (1300, {})])
def test_a_rate_is_met_from_just_under(bpp, tile, settings, tile_records):
    tile_records(tile)
    bpp += 1.5 * (tile < SIDE**2)
    data = puncta.encode(bare(), bpp=bpp, verify=True, **RATE, **settings)
    assert 0.97 * bpp <= 8 * len(data) / SIDE**2 <= bpp


def test_a_rate_too_low_is_refused_naming_one_that_is_not():
    with pytest.raises(puncta.SettingsError, match="cannot be met") as refusal:
        puncta.encode(bare(), bpp=0.01, **RATE)
    least = float(re.findall(r"[\d.]+", str(refusal.value))[-1])
    assert 8 * len(puncta.encode(bare(), bpp=least, **RATE)) / SIDE**2 <= least
    with pytest.raises(puncta.SettingsError, match="cannot be met"):
        puncta.encode(bare(), bpp=least - 0.002, **RATE)


def test_a_rate_higher_than_any_need_gives_the_colours_back():
    decoded = puncta.decode(puncta.encode(bare(), bpp=200, **RATE)).records
    assert np.array_equal(np.sort(decoded), np.sort(bare().records))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--attribute-quality 100.5", "from 0 to 100"),
        ("--attribute-quality nan", "from 0 to 100"),
        ("--attribute-quality high", "from 0 to 100"),
        ("--bpp 0 --geometry-quality exact", "bpp must be"),
        ("--bpp 2 --precision 1", "add --geometry-quality exact"),
        ("--bpp 2 --geometry-quality exact --attribute-quality 50", "not both"),
        ("--bpp 2 --geometry-quality exact --attribute-quality exact", "nothing to spend on"),
        ("--geometry-quality 101", "from 0 to 100"),
        ("--attribute-codec raht", "need a quality or a rate"),
        ("--set space=rgb", "need a quality or a rate"),
        ("--attribute-quality 50 --attribute-codec jpeg", "raht-rlgr"),
        ("--attribute-quality 50 --set space=lab", "yuv or rgb"),
        ("--attribute-quality 50 --set chroma", "chroma must be a number"),
        ("--attribute-quality 50 --attribute-codec raht-rlgr --set price=0", "no setting 'price'"),
    ],
)
def test_bad_options_get_one_clear_line(cli, scan, options, message):
    status, _, err = cli("encode", scan, *options.split())
    assert (status, err.count("\n")) == (1, 1)
    assert message in err
    assert not Path("scan.pnc").exists()


def test_the_commands_code_and_describe_a_lossy_stream(cli, scan):
    options = "--attribute-quality 60 --attribute-codec raht-rlgr --set space=rgb --effort best"
    assert cli("encode", scan, *options.split()).status == 0
    found = json.loads(cli("info", "scan.pnc", "--json").out)
    assert (found["attribute_codec"], found["effort"]) == ("raht-rlgr", "best")
    assert found["reordered"]
    assert found["lossy_attributes"]
    assert cli("verify", "scan.pnc", "--against", scan).status == 0


def test_the_examples_in_the_docs_run(cli, scan):
    page = (Path(__file__).parents[1] / "docs" / "lossy.md").read_text()
    commands = re.findall(r"^puncta (encode .*)", page, re.MULTILINE)
    assert [cli(*shlex.split(command)).status for command in commands] == [0, 0, 0]


@pytest.mark.parametrize("settings", [{}, BASELINE], ids=str)
def test_a_damaged_payload_decodes_to_something_or_is_refused(settings):
    values = pattern(3)[:400].astype("f4")
    values[3, 1] = np.nan
    cloud = puncta.Cloud(surface()[:400] / 4, **named(COLOURS, values))
    stream = open_stream(io.BytesIO(puncta.encode(cloud, attribute_quality=80, **settings)))
    *others, chunk = stream.container.tile(0).chunks
    rng, models = np.random.default_rng(2), Models.for_effort("default", lossy=True)
    changed = [replace(chunk, fields=chunk.fields[:count]) for count in range(3)]
    for place in range(0, min(len(chunk.payload), 130), 2):
        start, end = chunk.payload[:place], chunk.payload[place + 1 :]
        for payload in start + rng.bytes(1) + end, start + b"\xff" * (place % 3 * 200):
            changed.append(replace(chunk, payload=payload))
    with Workers(1) as workers:
        for each in changed:
            with suppress(puncta.StreamError):
                assert len(decode_tile([*others, each], stream.dtype, 400, models, workers)) == 400
