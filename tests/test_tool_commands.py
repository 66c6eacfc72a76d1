import json
import re
import shutil
import subprocess
from math import log10

import numpy as np
import pytest
import trimesh

import puncta
from puncta.bench.grid import save_for_rivals
from puncta.bench.results import read_tsv
from puncta.cli import run
from puncta.cloud import Cloud

LINE = np.array([[0, 0, 0], [10, 0, 0], [20, 0, 0]], "f4")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def boxes():
    trimesh.creation.box(bounds=[[0, 0, 0], [1, 1, 1]]).export("left.stl")
    trimesh.creation.box(bounds=[[6, 0, 0], [7, 1, 1]]).export("right.stl")
    return ["left.stl", "right.stl"]


def refusal(capsys, *arguments):
    capsys.readouterr()
    assert run(arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    return line


def test_voxelize_writes_one_cloud_or_one_each(boxes):
    assert run(["voxelize", *boxes, "-o", "both.ply", "--bits", "3"]) == 0
    assert run(["voxelize", *boxes, "-o", "frames", "--bits", "3"]) == 0
    left, right = (puncta.read(f"frames/{name}.ply").positions for name in ("left", "right"))
    assert left.tolist() == [list(corner) for corner in np.ndindex(2, 2, 2)]
    assert (right - left == [6, 0, 0]).all()
    assert puncta.read("both.ply").positions.tolist() == [*left.tolist(), *right.tolist()]


def test_voxelize_overwrites_only_when_forced(boxes, capsys):
    command = ["voxelize", "left.stl", "-o", "a.ply", "--bits"]
    assert run([*command, "1"]) == 0
    assert "already exists" in refusal(capsys, *command, "2")
    assert run([*command, "2", "--force"]) == 0
    assert len(puncta.read("a.ply")) == 4**3 - 2**3
    assert "would become" in refusal(capsys, "voxelize", "left.stl", "left.stl", "-o", "frames")
    assert "No such file" in refusal(capsys, "voxelize", "none.stl", "-o", "b.ply")


def test_compare_prints_json_with_null_for_no_error(capsys):
    puncta.write("a.ply", Cloud(LINE, reflectance=np.array([1, 2, 3], "u2")))
    puncta.write("b.pcd", Cloud(LINE + np.float32([3, 0, 0]), intensity=np.float32([1, 2, 3])))
    assert run(["compare", "a.ply", "b.pcd", "--peak", "30", "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["d1"] == pytest.approx(10 * log10(3 * 30**2 / 9))
    assert [scores[name] for name in ("d2", "y", "u", "v", "reflectance")] == [None] * 5
    assert scores["measured"] == ["peak", "d1", "d2", "hausdorff", "reflectance"]


def test_compare_says_when_only_positions_are_shared(capsys):
    puncta.write("a.ply", Cloud(LINE, reflectance=np.array([1, 2, 3], "u2")))
    puncta.write("b.ply", Cloud(LINE))
    assert run(["compare", "a.ply", "b.ply"]) == 0
    printed = capsys.readouterr()
    assert re.search(r"D1 .* exact", printed.out)
    assert "positions only" in printed.err


@pytest.mark.skipif(not shutil.which("pc_error"), reason="MPEG's pc_error is not installed")
def test_compare_agrees_with_pc_error(tmp_path, capsys):
    rng = np.random.default_rng(0)
    for name in ("a.ply", "b.ply"):
        cells = rng.choice(16**3, 900, replace=name == "b.ply")
        positions = np.column_stack(np.unravel_index(cells, (16, 16, 16))).astype("f4")
        fields = dict(
            zip(("red", "green", "blue"), rng.integers(0, 99, (3, 900), "u1"), strict=True)
        )
        if name == "a.ply":
            fields |= zip(("nx", "ny", "nz"), rng.random((3, 900), "f4"), strict=True)
        save_for_rivals(Cloud(positions, **fields), tmp_path / name)
    command = ["pc_error", "-a", "a.ply", "-b", "b.ply", "-n", "a.ply", "-r", "15", "--color=1"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    theirs = re.findall(r"(?:mseF,PSNR \(\w+\)|c\[\d\],PSNRF)\s*: (\S+)", log)
    assert run(["compare", "a.ply", "b.ply", "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    ours = [scores[name] for name in ("d1", "d2", "y", "u", "v")]
    assert ours == pytest.approx(list(map(float, theirs)), abs=0.001)


def test_bench_prints_tables_and_writes_tsv(tmp_path, capsys):
    for name in ("a.ply", "b.ply"):
        puncta.write(name, Cloud(LINE))
    command = ["bench", ".", "--codecs", "zstd,xz", "--quick", "--tsv", "out.tsv"]
    assert run(command) == 0
    results, printed = read_tsv(tmp_path / "out.tsv"), capsys.readouterr().out
    assert [result.codec for result in results] == ["xz", "zstd"] * 2
    assert re.search(rf"Mean of 2 files.*zstd 19 +{results[1].bytes} ", printed, re.DOTALL)
    assert "already exists" in refusal(capsys, *command)
    assert "needs --lossy" in refusal(capsys, "bench", ".", "--plot", "a.png")
    assert "no such folder" in refusal(capsys, "bench", "nowhere", "--codecs", "zstd")


def test_bench_prints_bd_rates_and_draws_curves(tmp_path, capsys):
    puncta.write("a.ply", Cloud(LINE))
    rows = ["file points case codec setting bytes attribute_bytes reflectance"]
    for codec, size in (("gpcc-raht", 100), ("gpcc-other", 80)):
        rows += [f"{tmp_path.name}/a.ply 3 lossy {codec} {n} 9 {size * n} {30 + n}" for n in (1, 2)]
    (tmp_path / "peers.tsv").write_text("\n".join(rows).replace(" ", "\t"))
    assert run(["bench", ".", "--lossy", "--peers", "peers.tsv", "--plot", "curves.svg"]) == 0
    assert re.search(r"a\.ply +-20\.0%", capsys.readouterr().out)
    assert "gpcc-other" in (tmp_path / "curves.svg").read_text()
