import gzip
import inspect
import math
from dataclasses import replace

import numpy as np
import pytest

import puncta
from puncta.bench import libraries
from puncta.bench.curves import bd_rates, curves_of
from puncta.bench.grid import on_grid, save_for_rivals
from puncta.bench.plan import Plan, is_installed
from puncta.bench.report import tables
from puncta.bench.results import Case, Result, read_tsv, to_tsv
from puncta.bench.run import Failure, measure
from puncta.bench.takes import measure_take
from puncta.bench.timing import Step, Stopwatch
from puncta.cloud import Cloud
from puncta.codec.settings import Settings
from puncta.errors import FormatError, PunctaError, SettingsError

PEERS_HEAD = "file\tpoints\tcodec\tsetting\tbytes\tattribute_bytes\ty\tu\tv\n"


def needs(codec):
    return pytest.param(codec, marks=pytest.mark.skipif(not is_installed(codec), reason="absent"))


def hill(side=40):
    rng = np.random.default_rng(0)
    x, y = np.indices((side, side)).reshape(2, -1)
    positions = np.column_stack([x, y, np.rint(9 + 8 * np.sin(x / 7) * np.cos(y / 9))])
    shade = 120 + 70 * np.sin(x / 3 + y / 5) + rng.normal(0, 8, (3, len(x)))
    red, green, blue = shade.clip(0, 255).astype("u1")
    return Cloud(positions.astype("f4"), red=red, green=green, blue=blue)


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "clouds"
    folder.mkdir()
    save_for_rivals(hill(), folder / "hill.ply")
    (folder / "notes.md").write_text("not a cloud")
    return folder


def results_of(folder, **plan):
    results = list(measure(folder, Plan(**{"quick": True} | plan)))
    assert not [result for result in results if isinstance(result, Failure)]
    return results


def test_puncta_sizes_are_those_of_real_streams(folder, tmp_path):
    exact, grid = results_of(folder, codecs=("puncta",), efforts=("fast",))
    puncta.encode_file(folder / "hill.ply", tmp_path / "a.pnc", effort="fast")
    assert (exact.file, exact.points, exact.case) == ("clouds/hill.ply", 1600, Case.EXACT)
    assert exact.bytes == (tmp_path / "a.pnc").stat().st_size
    assert (grid.case, grid.order_bytes) == (Case.GRID, 0)
    assert 0 < grid.geometry_bytes + grid.attribute_bytes < grid.bytes


@pytest.mark.parametrize("codec", [*map(needs, ["gpcc", "draco", "laz", "xz", "zstd"])])
def test_each_rival_round_trips_colour_and_reflectance(folder, codec):
    sweep = np.random.default_rng(0).uniform([-9, -9, -1, 0], [9, 9, 1, 1], (500, 4)).round(2)
    with_duplicate = sweep[[0, *range(500)]].astype("<f4")
    (folder / "sweep.bin.gz").write_bytes(gzip.compress(with_duplicate.tobytes()))
    on_hill, on_sweep = results_of(folder, codecs=(codec,))
    assert (on_hill.points, on_sweep.points) == (1600, 501)
    assert 0 < on_hill.bytes < (folder / "hill.ply").stat().st_size


@pytest.mark.parametrize("codec", [needs("laz")])
def test_a_survey_is_timed_as_las(folder, tmp_path, codec):
    libraries.grid_to_laz(folder / "hill.ply", tmp_path / "hill.laz")
    (result,) = results_of(tmp_path / "hill.laz", codecs=(codec,), cases=("exact",))
    assert (result.points, result.bytes) == (1600, (tmp_path / "hill.laz").stat().st_size)


@pytest.mark.parametrize("codec", [needs("gpcc")])
def test_gpcc_trades_bytes_for_psnr(folder, codec):
    results = results_of(folder, codecs=(codec,), cases=("lossy",))
    assert [result.setting for result in results] == [f"qp {qp}" for qp in (22, 28, 34, 40, 46)]
    assert (np.diff([(each.attribute_bytes, each.psnr) for each in results], axis=0) < 0).all()
    assert all(result.d1 == math.inf for result in results)


@pytest.mark.skipif(
    "attribute_quality" not in inspect.signature(Settings.parse).parameters,
    reason="the encoder has no lossy mode",
)
def test_the_lossy_sweep_rises_in_bytes_and_psnr(folder):
    plan = {"cases": ("lossy",), "codecs": ("puncta",), "efforts": ("fast",), "qualities": (20, 80)}
    results = results_of(folder, **plan)
    assert [each.codec for each in results] == ["puncta-raht-fast"] * 2 + ["puncta-raht-rlgr"] * 2
    for low, high in (results[:2], results[2:]):
        assert low.attribute_bytes < high.attribute_bytes
        assert low.psnr < high.psnr


def test_a_wrong_round_trip_and_a_bad_file_are_reported_and_the_rest_go_on(folder, monkeypatch):
    def from_xz(source, target):
        cloud = hill()
        cloud.records["red"][7] += 1
        save_for_rivals(cloud, target)

    monkeypatch.setattr(libraries, "from_xz", from_xz)
    (folder / "bad.ply").write_text("ply\n")
    bad, wrong, right = measure(folder, Plan(("exact",), ("xz", "zstd"), quick=True))
    assert bad.message.startswith("clouds/bad.ply: ")
    assert wrong == Failure("clouds/hill.ply: xz 6: the round trip changed the file")
    assert right.codec == "zstd"


def test_a_fresh_process_gives_whole_time_and_memory(folder):
    (result,) = results_of(folder, codecs=("zstd",), quick=False)
    assert result.encode_s < result.encode_process_s
    assert 5 < result.decode_peak_mb < 500


def test_peak_memory_is_the_childs_alone(tmp_path):
    ballast = np.ones(20_000_000)
    cost = Stopwatch().measure(Step(["touch", tmp_path / "out"]), tmp_path / "out")
    assert cost.peak_mb < ballast.nbytes / 1e6 / 3


def test_a_failing_program_is_quoted(tmp_path):
    with pytest.raises(PunctaError, match="status 3: no luck"):
        Stopwatch().measure(Step(["sh", "-c", "echo no luck; exit 3"]), tmp_path / "out")


def test_grids_follow_the_kind_of_cloud():
    colour = {name: np.array([0, 0.2, 1]) for name in ("red", "green", "blue")}
    decimal = on_grid(Cloud([[1.001, 0, 0], [1.004, 0.002, 0], [np.nan, 0, 0]], **colour))
    assert decimal.cloud.records.tolist() == [(0, 0, 0, 0, 0, 0), (3, 2, 0, 51, 51, 51)]
    free = on_grid(Cloud([[0, 0, 0], [np.pi, np.pi / 5, 0]], label=[1, 2]))
    assert free.cloud.records.tolist() == [(0, 0, 0), (4095, 819, 0)]
    sweep = on_grid(Cloud([[-1.5004, 2, 0.25]], intensity=[0.37]))
    assert (sweep.cloud.records.tolist(), sweep.peak) == ([(-1500, 2000, 250, 37)], 30_000)


def test_results_survive_tsv(tmp_path):
    results = [Result("a/b.ply", 8, Case.LOSSY, "puncta-fast", "", 99, order_bytes=0, d1=math.inf)]
    (tmp_path / "a.tsv").write_text(to_tsv(results))
    assert read_tsv(tmp_path / "a.tsv") == results


def test_a_table_of_something_else_is_refused(tmp_path):
    (tmp_path / "a.tsv").write_text(PEERS_HEAD + "a\tmany\txz\t6\t9\n")
    with pytest.raises(FormatError, match="line 2"):
        read_tsv(tmp_path / "a.tsv")


def test_peers_stand_in_for_rivals_and_anchor_bd_rates(folder, tmp_path):
    (tmp_path / "peers.tsv").write_text(
        PEERS_HEAD
        + "clouds/hill.ply\t1600\tgpcc-raht\tqp 22\t900\t800\t40\t48\t48\n"
        + "clouds/hill.ply\t1600\tgpcc-raht\tqp 46\t300\t200\t30\t38\t38\n"
        + "clouds/hill.ply\t1600\tgpcc-trisoup\tnode 4\t200\t100\t30\t38\t38\n"
        + "other/hill.ply\t1600\tgpcc-raht\tqp 46\t300\t200\t30\t38\t38\n"
    )
    peers = tuple(read_tsv(tmp_path / "peers.tsv"))
    given = results_of(folder, cases=("lossy",), codecs=("gpcc",), peers=peers)
    ours = [replace(row, codec="ours", attribute_bytes=row.attribute_bytes // 2) for row in given]
    curves = curves_of(given + ours)
    assert curves["clouds/hill.ply"]["gpcc-raht"] == [(1, 32), (4, 42)]
    assert bd_rates(curves, "gpcc-raht") == {"ours": {"clouds/hill.ply": pytest.approx(-50)}}


@pytest.mark.parametrize(
    "plan", [{"codecs": ("rar",)}, {"efforts": ("huge",)}, {"repeats": 0}, {"qualities": (101,)}]
)
def test_a_bad_plan_is_refused(plan):
    with pytest.raises(SettingsError):
        Plan(**plan)


@pytest.mark.skipif(not is_installed("gpcc"), reason="absent")
def test_the_hybrid_case_is_held_against_both_of_gpccs_lossy_coders(folder):
    plan = {"codecs": ("gpcc", "puncta"), "efforts": ("fast",), "qualities": (10, 40, 60)}
    results = results_of(folder, cases=("hybrid",), **plan)
    assert {each.codec for each in results} == {"gpcc-octree", "gpcc-trisoup", "puncta-fast"}
    assert all(each.points == 1600 and each.d1 < each.d2 and each.y for each in results)
    titles = [title for title, _ in tables(results)]
    assert "BD-rate of geometry bytes against gpcc-trisoup, in D2" in titles
    assert "BD-rate of whole file bytes against gpcc-octree, in Y or reflectance" in titles


def test_a_sequence_is_measured_with_and_without_prediction(folder):
    for name in "again", "once more":
        save_for_rivals(hill(), folder / f"{name}.ply")
    plan = Plan(("exact", "hybrid"), ("puncta", "xz"), ("fast",), qualities=(50,), quick=True)
    results = list(measure_take(folder, plan))
    assert [result.codec for result in results] == ["puncta-fast-alone", "puncta-fast"] * 2
    for alone, predicted in results[:2], results[2:]:
        assert (alone.points, alone.y) == (3 * 1600, predicted.y)
        assert predicted.bytes < alone.bytes * 0.7
