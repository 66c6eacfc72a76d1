import json
import os
import pty
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import puncta
from puncta.cli import demo_cloud
from puncta.cli.encode import order_hint

COMMAND = [sys.executable, "-c", "from puncta.cli import main; main()"]


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def modules_loaded_by(*arguments):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip() for line in log.splitlines()}


def test_there_and_back(cli, scan):
    original = scan.read_bytes()
    status, out, err = cli("encode", scan, "--verify", "--threads", 2, "--effort", "fast")
    bits = 8 * Path("scan.pnc").stat().st_size / 2500
    assert (status, err) == (0, "")
    assert re.fullmatch(
        rf"scan.ply \(37.68 kB\) -> scan.pnc \(.+B\): 2,500 points, {bits:.3f} bits per point, "
        r"[\d.]+ s\n",
        out,
    )
    assert "matches scan.ply" in cli("verify", "scan.pnc", "--against", scan).out
    scan.unlink()
    assert cli("verify", "scan.pnc") == (0, "scan.pnc: intact, 2,500 points\n", "")
    assert cli("decode", "scan.pnc").status == 0
    assert files().keys() == {scan, Path("scan.pnc")}
    assert scan.read_bytes() == original


def test_options_reach_the_codec(cli, scan, hill):
    cli("encode", scan, "--precision", "2,4,8", "--fields", "x,y,z,red", "--reorder")
    info = json.loads(cli("info", "scan.pnc", "--json").out)
    assert (info["precision"], info["reordered"]) == ([2, 4, 8], True)
    assert info["fields"] == {"x": "float32", "y": "float32", "z": "float32", "red": "uint8"}
    assert {"points", "frames", "order_bytes", "geometry_codec", "attribute_codec"} < info.keys()
    assert re.search(rf"total +{info['bytes']:,}", cli("info", "scan.pnc").out)
    cli("decode", "scan.pnc", "--fields", "z", "-o", "heights.pcd.gz")
    heights = puncta.read("heights.pcd.gz")
    assert heights.fields == ("z",)
    assert sorted(heights["z"]) == sorted(np.rint(hill["z"] / 8) * 8)


def test_a_format_that_cannot_hold_everything_needs_permission(cli, folder, mesh):
    puncta.write("mesh.pnc", mesh)
    status, _, err = cli("decode", "mesh.pnc", "-o", "mesh.pcd")
    assert status == 1
    assert re.fullmatch(r"puncta: mesh.pcd: .*face.*--allow-loss.*\n", err)
    assert cli("decode", "mesh.pnc", "-o", "mesh.pcd", "--allow-loss").status == 0
    assert np.array_equal(puncta.read("mesh.pcd").positions, mesh.positions)


def test_a_bad_file_does_not_stop_the_rest(cli, scan):
    shutil.copy(scan, "other.ply")
    Path("bad.ply").write_bytes(scan.read_bytes()[:-1])
    status, out, err = cli("encode", scan, "bad.ply", "other.ply", "-o", "packed")
    assert (status, out.count("\n"), err.count("\n")) == (1, 2, 1)
    assert err.startswith("puncta: bad.ply: ")
    assert sorted(path.name for path in Path("packed").iterdir()) == ["other.pnc", "scan.pnc"]
    assert cli("decode", "packed/scan.pnc", "-o", "unpacked/").status == 0
    assert Path("unpacked/scan.ply").read_bytes() == scan.read_bytes()


def test_force_replaces_the_output(cli, scan):
    Path("scan.pnc").write_bytes(b"old")
    assert cli("encode", scan, "--force").status == 0
    assert puncta.verify("scan.pnc", scan).points == 2500


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("encode missing.ply", "missing.ply: No such file"),
        ("encode /dev/null", "not a regular file"),
        ("encode short.ply", "short.ply: cut short"),
        ("encode tiny.ply", "tiny.ply: cut short"),
        ("encode junk.ply", "junk.ply: "),
        ("encode junk.ply.gz", "junk.ply.gz: "),
        ("encode scan.pnc", "scan.pnc: unknown format"),
        ("encode scan.ply", "scan.pnc: already exists"),
        ("encode scan.ply -o scan.ply --force", "would pass for ply"),
        ("encode scan.ply -o nowhere/new.pnc", "no folder"),
        ("encode scan.ply -o new.pnc --fields x,purple", "scan.ply: there is no field 'purple'"),
        ("encode scan.ply -o new.pnc --model junk.ply", "junk.ply: not a puncta model"),
        ("encode scan.ply tiny.ply --precision -1", "precision must be positive"),
        ("encode scan.ply tiny.ply -o new.pnc", "tiny.ply: cut short"),
        ("encode junk.ply junk.ply.gz", "would both become junk.pnc"),
        ("encode scan.ply --effort most", "effort must be"),
        ("encode scan.ply --threads many", "--threads"),
        ("encode scan.ply --frobnicate", "--frobnicate"),
        ("encode", "INPUT"),
        ("frobnicate", "frobnicate"),
        ("decode scan.pnc", "scan.ply: already exists"),
        ("decode scan.pnc -o new.doc", "new.doc: unknown format"),
        ("decode scan.pnc -o new.ply --fields purple", "scan.pnc: there is no field 'purple'"),
        ("decode scan.pnc -o new.ply --threads 0", "threads must be"),
        ("decode damaged.pnc", "damaged.pnc: the stream is damaged"),
        ("decode scan.ply", "scan.ply: not a puncta stream"),
        ("info cut.pnc", "cut.pnc: the stream is .*cut short"),
        ("verify damaged.pnc", "damaged.pnc: the stream is damaged"),
        ("verify scan.pnc --against tiny.ply", "tiny.ply: cut short|differs"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(cli, scan, line, message):
    content = scan.read_bytes()
    stream = bytearray(puncta.encode_file(scan, effort="fast").target.read_bytes())
    Path("cut.pnc").write_bytes(stream[:-20])
    stream[len(stream) // 2] ^= 1
    Path("damaged.pnc").write_bytes(stream)
    Path("short.ply").write_bytes(content[:-1])
    Path("tiny.ply").write_bytes(content.replace(b"vertex 2500", b"vertex 10")[:325])
    Path("junk.ply").write_text("not a cloud")
    Path("junk.ply.gz").write_text("not gzip")
    before = files()
    status, out, err = cli(*line.split())
    assert (status, out) == (1, "")
    assert re.fullmatch(rf"puncta: .*({message}).*\n", err)
    assert files() == before


def test_names_cannot_steer_the_terminal(cli, folder):
    name = "\x1b[2J[bold]\n\x9b"
    puncta.write("odd.pnc", puncta.Cloud([[1, 2, 3]], **{name: [4]}))
    for line in ("info odd.pnc", "info odd.pnc --json", "decode odd.pnc --fields w"):
        _, out, err = cli(*line.split())
        assert "[2J[bold]" in out + err
        assert not {"\x1b", "\x9b"} & set(out + err)


def test_the_summary_says_what_reordering_would_save(hill):
    info = replace(puncta.info(puncta.encode(hill)), bytes=10_000)
    assert order_hint(replace(info, order_bytes=2500)) == "; --reorder would save 2.50 kB (25%)"
    assert not order_hint(replace(info, order_bytes=500))
    assert not order_hint(replace(info, order_bytes=2500, organised=True))


def test_a_terminal_shows_progress(folder):
    puncta.write("[red]one.ply", puncta.Cloud(np.ones((1, 3), "f4")))
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "rb", buffering=0) as screen:
        command, shown = [*COMMAND, "encode", "[red]one.ply"], b""
        with subprocess.Popen(command, stderr=theirs, env={**os.environ, "TERM": "xterm"}) as child:
            os.close(theirs)
            with suppress(OSError):  # how Linux ends a terminal's output
                while text := screen.read(4096):
                    shown += text
    assert child.returncode == 0
    assert b"[red]one.ply" in shown


def test_light_work_loads_no_heavy_library(scan):
    assert "numpy" not in modules_loaded_by("--help")
    puncta.encode_file(scan)
    assert "numba" not in modules_loaded_by("info", "scan.pnc")
    puncta.write("one.ply", puncta.Cloud(np.ones((1, 3), "f4")))
    assert "numba" not in modules_loaded_by("encode", "one.ply", "--verify")


def test_the_demo_runs(cli, folder, monkeypatch):
    monkeypatch.setattr(demo_cloud, "GRID", 48)
    status, out, _ = cli("demo")
    assert status == 0
    assert re.search(r"zstd -19 .*\npuncta, fast .*\npuncta, default .*", out)
    assert not files()


def test_the_input_is_not_replaced_through_a_link(scan, cli):
    Path("link.pnc").symlink_to(scan)
    outcome = cli("encode", scan, "-o", "link.pnc", "--force")
    assert outcome.status == 1
    assert "would replace an input" in outcome.err


def test_a_model_that_would_go_unused_is_refused(scan, cli):
    outcome = cli(
        "encode", scan, "--model", Path(puncta.__file__).parent / "models/raht-fast.safetensors"
    )
    assert outcome.status == 1
    assert "none of the model's nets" in outcome.err


def test_positions_can_be_asked_for_in_lower_case(folder, hill, cli):
    records = hill.records.copy()
    records.dtype.names = "X", "Y", "Z", "red", "green", "blue"
    puncta.write("a.ply", puncta.Cloud.from_records(records))
    assert cli("encode", "a.ply", "--fields", "x,y,z").status == 0
    assert puncta.read("a.pnc").fields == ("X", "Y", "Z")
