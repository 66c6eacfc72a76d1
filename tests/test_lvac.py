"""LVAC, as users meet it."""

import io
import math
import sys
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from clouds import ball, depth_view, oriented
from test_usage_docs import examples

import puncta
from puncta import notices
from puncta.attributes.lvac.harmonics import basis_along
from puncta.bench.lvac_report import hull_of, mean_gain
from puncta.codec.decoder import open_stream
from puncta.codec.tile_decoder import decode_tile
from puncta.metrics import compare
from puncta.nn.models import Model, Models, shipped_models
from puncta.workers import Workers

COLOURS = "red", "green", "blue"
LVAC = "--attribute-codec", "lvac", "--attribute-quality", 60
WAYS = {
    "fast": {"effort": "fast"},
    "fitted": {"set": {"iterations": 10, "weights": "sent", "level": 27}},
    "voxels": {"effort": "fast", "set": {"level": 30}},
    "linear": {"set": {"network": "linear", "level": 30, "iterations": 10}},
    "pa": {"set": {"network": "pa", "level": 24, "weights": "sent", "iterations": 30}},
    "mlp64": {"set": {"network": "mlp64", "level": 27, "normalise": "off", "iterations": 60}},
    "mlp256": {"set": {"network": "mlp256", "level": 21, "weights": "shipped", "iterations": 30}},
    "hull": {"set": {"network": "paper", "iterations": 5}},
}


def shade(positions):
    rng = np.random.default_rng(0)
    waves = np.sin(positions @ rng.normal(0, 0.22, (3, 8)) + rng.uniform(0, 6, 8))
    return 128 + waves @ (9 + rng.normal(0, 3, (8, 3)))


def painted(positions):
    return puncta.Cloud(
        positions, **dict(zip(COLOURS, np.rint(shade(positions).T).astype("u1"), strict=True))
    )


def colours_of(cloud):
    return np.column_stack([cloud[name] for name in COLOURS]).astype(float)


def encoded(cloud, quality=60, **settings):
    return puncta.encode(cloud, attribute_codec="lvac", attribute_quality=quality, **settings)


BALL = painted(ball(20).positions)


@cache
def stream(way):
    return encoded(BALL, **WAYS[way])


@pytest.mark.parametrize("way", WAYS)
def test_a_query_at_the_coded_points_is_the_decoded_cloud(way):
    decoded = puncta.decode(stream(way))
    assert compare(BALL, decoded).rgb > 28
    shuffled = np.random.default_rng(1).permutation(decoded.records)
    with puncta.open(stream(way)) as opened:
        found = opened.field(puncta.Cloud.from_records(shuffled).positions)
        assert opened.info.attribute_codec == "lvac"
    assert found.records.tobytes() == shuffled.tobytes()


@pytest.mark.parametrize("way", ["fast", "voxels", "pa"])
def test_the_field_is_right_between_points_and_far_away(way):
    between = BALL.positions + np.random.default_rng(2).uniform(-0.5, 0.5, (len(BALL), 3))
    pole = BALL.positions[BALL["x"] == BALL["x"].max()]
    with puncta.open(stream(way)) as opened:
        assert np.abs(colours_of(opened.field(between)) - shade(between)).mean() < 6
        (far,) = colours_of(opened.field([[1e4, 20, 20]]))
        assert len(opened.field([[np.nan, np.inf, -1e300]])) == 1
        assert opened.field(np.zeros((0, 3))).fields == BALL.fields
    assert np.abs(far - shade(pole)).max(axis=1).min() < 15


def test_blending_leaves_no_seams_where_the_papers_networks_do():
    x, y = np.mgrid[:48, :48].reshape(2, -1)
    flat = np.column_stack([x, y, 0 * x]).astype("f4")
    cloud = puncta.Cloud(flat, intensity=shade(flat)[:, 0].astype("f4"))
    line = np.linspace([0, 1, 0], [47, 40, 0], 20_000)

    def largest_jump(**settings):
        with puncta.open(encoded(cloud, 30, **settings)) as opened:
            return np.abs(np.diff(opened.field(line)["intensity"])).max()

    assert largest_jump(effort="fast", set={"level": 24}) < 0.1
    assert largest_jump(**WAYS["pa"]) > 2


def curve(cloud, qualities, **settings):
    streams = [puncta.encode(cloud, attribute_quality=each, **settings) for each in qualities]
    sizes = [8 * puncta.info(data).attribute_bytes / len(cloud) for data in streams]
    return sorted(
        zip(sizes, (compare(cloud, puncta.decode(each)).rgb for each in streams), strict=True)
    )


def test_a_short_fit_beats_the_baseline_and_normalisation_helps_it():
    cloud, own = (
        painted(ball(40).positions),
        {"network": "pa", "level": 21, "weights": "shipped", "iterations": 100},
    )
    baseline = curve(cloud, range(10, 80, 10), attribute_codec="raht-rlgr", set={"space": "rgb"})
    fitted, plain = (
        mean_gain(
            baseline, curve(cloud, (40, 60), attribute_codec="lvac", set=own | {"normalise": each})
        )
        for each in ("on", "off")
    )
    ours = curve(cloud, (40, 60), attribute_codec="lvac", effort="fast", set={"space": "yuv"})
    assert fitted > max(2, plain)
    assert mean_gain(baseline, ours) > 2


def test_the_papers_schedule_learns_from_nothing():
    own = {"network": "pa", "level": 24, "schedule": "paper"}
    early, late = (
        compare(BALL, puncta.decode(encoded(BALL, 40, set=own | {"iterations": count}))).rgb
        for count in (2, 150)
    )
    assert late > early + 3


def test_tiles_answer_for_their_own_points(tile_records):
    tile_records(1500)
    data = encoded(
        puncta.Cloud.from_records(np.random.default_rng(3).permutation(BALL.records)), effort="fast"
    )
    decoded = puncta.decode(data)
    with puncta.open(data) as opened:
        assert opened.info.tiles > 2
        assert opened.field(decoded.positions).records.tobytes() == decoded.records.tobytes()
        assert len(opened.field([[np.nan, 0, 0], [1e6, 0, 0]])) == 2


@pytest.mark.parametrize("way", ["fast", "pa"])
@pytest.mark.parametrize(
    "cloud",
    [oriented(600), depth_view(30, 20), painted(np.zeros((1, 3))), painted(np.ones((5, 3)))],
)
def test_other_clouds_and_attributes(cloud, way):
    data = encoded(cloud, 80, verify=True, **WAYS[way])
    decoded = puncta.decode(data)
    with puncta.open(data) as opened:
        found = opened.field(decoded.positions)
    assert set(decoded.fields) - set(found.fields) <= {"time", "label"}
    for name in found.fields:
        assert found[name].tobytes() == decoded[name].tobytes()
    if "nx" in found:
        assert np.abs(found["nx"] - found["x"] / 3).mean() < 0.03


def test_harmonics_are_orthonormal():
    basis = np.array(basis_along(np.random.default_rng(4).normal(size=(100_000, 3))))
    assert np.allclose(4 * math.pi * basis @ basis.T / basis.shape[1], np.eye(16), atol=0.02)


def test_a_splats_colour_depends_on_the_view():
    positions = ball(6).positions
    rest = np.zeros((len(positions), 9), "f4")
    rest[:, 1], rest[:, 8] = 0.5, 0.25  # red along z, and blue against x
    fields = {f"f_dc_{n}": np.full(len(positions), n / 4, "f4") for n in range(3)}
    fields |= {f"f_rest_{n}": column for n, column in enumerate(rest.T)}
    with puncta.open(encoded(puncta.Cloud(positions, **fields), 90, effort="fast")) as opened:
        seen = opened.field(positions[:3], view=[[0, 0, 2], [0, 0, -1], [1, 0, 0]])
        with pytest.raises(puncta.SettingsError, match="one for each position"):
            opened.field(positions[:3], view=[1, 0])
    assert np.allclose(colours_of(seen), [[190, 145, 163], [65, 145, 163], [128, 145, 132]], atol=2)


def test_onto_colours_a_mesh_and_keeps_its_faces(cli, scan, mesh):
    puncta.write("full.ply", mesh)
    puncta.write("bare.ply", puncta.read("full.ply", fields="x,y,z"))
    assert cli("encode", scan, *LVAC, "--effort", "fast").status == 0
    assert cli("decode", "scan.pnc", "--onto", "bare.ply", "-o", "out.ply").status == 0
    out = puncta.read("out.ply")
    assert (out.tail, out.positions.tobytes()) == (mesh.tail, mesh.positions.tobytes())
    assert np.abs(colours_of(out) - colours_of(mesh)).mean() < 4
    assert cli("decode", "scan.pnc", "--onto", "bare.ply", "-o", "bare.ply", "--force").status == 1


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--set", "level=25"], "level must be one of"),
        (["--set", "network=big"], "network must be one of"),
        (["--set", "iterations=0"], "iterations must be from"),
        (["--set", "colour=red"], "lvac has no setting"),
        (["--set", "network=blend", "--set", "normalise=off"], "the paper's networks only"),
        (["--set", "network=pa", "--effort", "fast"], "fast effort fits nothing"),
    ],
)
def test_bad_settings_get_one_line_and_no_file(cli, scan, options, complaint):
    status, _, err = cli("encode", scan, *LVAC, *options)
    assert (status, err.count("\n"), list(Path().iterdir())) == (1, 1, [scan])
    assert complaint in err


def test_a_stream_of_another_codec_has_no_field(cli, scan):
    cli("encode", scan)
    status, _, err = cli("decode", "scan.pnc", "--onto", scan, "-o", "out.ply")
    assert (status, Path("out.ply").exists()) == (1, False)
    assert "--attribute-codec lvac" in err


def test_only_fitting_needs_torch(cli, scan, monkeypatch):
    fitted = stream("pa")
    for name in [name for name in sys.modules if name == "torch" or ".lvac.fit" in name]:
        monkeypatch.setitem(sys.modules, name, None)
    status, _, err = cli("encode", scan, *LVAC)
    assert (status, ".[train]" in err) == (1, True)
    assert cli("encode", scan, *LVAC, "--effort", "fast", "--verify").status == 0
    assert len(puncta.decode(fitted)) == len(BALL)


def test_a_fit_that_diverges_leaves_no_file(cli, scan, monkeypatch):
    monkeypatch.setattr("puncta.attributes.lvac.fit.descent.NETWORK_RATES", {"pa": 1e30})
    status, _, err = cli("encode", scan, *LVAC, "--set", "network=pa", "--set", "weights=sent")
    assert (status, "diverged" in err, list(Path().iterdir())) == (1, True, [scan])


def test_a_fit_shows_progress_and_if_interrupted_leaves_no_file(scan):
    seen = []

    def interrupt(*progress):
        seen.append(progress)
        if len(seen) == 3:
            raise KeyboardInterrupt

    with notices.watched(interrupt), pytest.raises(KeyboardInterrupt):
        puncta.encode_file(scan, attribute_codec="lvac", attribute_quality=50, **WAYS["pa"])
    assert seen == [("fitting pa at level 24", step, 30) for step in range(3)]
    assert list(Path().iterdir()) == [scan]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("way", ["fitted", "pa", "mlp64"])
def test_a_damaged_payload_is_refused_or_decodes_to_something(way):
    opened, rng = open_stream(io.BytesIO(stream(way))), np.random.default_rng(5)
    *first, chunk = opened.container.tile(0).chunks
    with Workers(1) as workers:
        for _ in range(60):
            data = bytearray(chunk.payload)
            data[rng.integers(min(len(data), rng.choice([30, 90, 10_000])))] = rng.choice(
                [0, 1, 127, 255]
            )
            chunks = [*first, replace(chunk, payload=bytes(data))]
            with suppress(puncta.StreamError):
                decode_tile(
                    chunks,
                    opened.dtype,
                    len(BALL),
                    Models.for_effort("default", lossy=True),
                    workers,
                )


def test_hull_and_gain():
    assert hull_of([[(1, 30), (3, 33)], [(2, 31), (2, 32), (4, 32.5)]]) == [
        (1, 30),
        (2, 32),
        (3, 33),
    ]
    assert mean_gain([(0.01, 20), (1, 30)], [(0.1, 26), (10, 40)]) == pytest.approx(2)


def test_bench_reruns_the_papers_experiments(cli, folder):
    puncta.write("ball.ply", painted(ball(8).positions))
    options = (
        "--qualities",
        "40,70",
        "--set",
        "iterations=1",
        "--tsv",
        "all.tsv",
        "--plot",
        "all.png",
    )
    status, out, _ = cli("bench", "ball.ply", "--lvac", "all", *options)
    assert status == 0
    assert "baselines: RGB PSNR over RAHT+RLGR RGB" in out
    assert "hull: its members" in out
    assert len(Path("all.tsv").read_text().splitlines()) == 1 + 2 * 3 + 38 * 2
    assert Path("all.png").read_bytes().startswith(b"\x89PNG")


def test_the_recipe_makes_every_shipped_net(cli, folder, corpus):
    Path("train/meshes").mkdir(parents=True)
    Path("train/meshes/one.glb.gz").symlink_to(min((corpus / "train/meshes").iterdir()))
    assert (
        cli("train", "train", "--recipe", "lvac", "-o", "out", "--clouds", 1, "--steps", 1).status
        == 0
    )
    made, shipped = Model.load(Path("out/lvac.safetensors")), shipped_models()["lvac"]
    shapes = [
        {name: [layer.shape for layer in net.layers] for name, net in model.nets.items()}
        for model in (made, shipped)
    ]
    assert shapes[0] == shapes[1]


def test_the_examples_in_the_docs(cli, scan):
    for line in examples("lvac.md", "sh").splitlines():
        assert cli(*line.split()[1:]).status == 0, line
    exec(examples("lvac.md", "python"), {})
