"""Many files at once, on this machine or a cluster, and files through pipes."""

import gzip
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import clouds
import pytest
from test_sequences import names_in, wave

import puncta

FAST = "--effort", "fast"


@pytest.fixture
def site(folder):
    Path("site/deep").mkdir(parents=True)
    for number, name in enumerate(["a.ply", "b.pcd", "deep/a.ply"]):
        puncta.write(f"site/{name}", wave(number))
    Path("site/._a.ply").write_bytes(b"what macOS leaves")


def test_a_folder_s_tree_is_made_again_and_what_is_left_out_is_named(cli, site):
    Path("site/notes.txt").write_text("Flown in May.")
    status, _, err = cli("encode", "site", "-o", "packed", *FAST)
    assert (status, "not encoded: site/notes.txt" in err) == (0, True)
    assert (names_in("packed"), names_in("packed/deep")) == (["a.pnc", "b.pnc", "deep"], ["a.pnc"])
    status, out, _ = cli("verify", "packed")
    assert (status, out.count("intact")) == (0, 3)


def test_running_again_does_only_what_is_missing(cli, site):
    good = Path("site/b.pcd").read_bytes()
    Path("site/b.pcd").write_bytes(good[:-9])
    status, out, err = cli("encode", "site", "-o", "packed", *FAST)
    assert (status, out.count("->"), "site/b.pcd: cut short" in err) == (1, 2, True)
    Path("site/b.pcd").write_bytes(good)
    before = Path("packed/a.pnc").stat()
    status, out, _ = cli("encode", "site", "-o", "packed", *FAST, "--verify", "--threads", 1)
    assert (status, out.count("skipped"), out.count("->")) == (0, 2, 1)
    assert Path("packed/a.pnc").stat().st_mtime_ns == before.st_mtime_ns


@pytest.mark.parametrize("change", ["source", "settings", "damage"])
def test_any_other_stream_is_neither_skipped_nor_replaced(cli, site, change):
    assert cli("encode", "site/a.ply", "-o", "packed/", *FAST).status == 0
    data = Path("packed/a.pnc").read_bytes()
    if change == "source":
        puncta.write("site/a.ply", wave(7), force=True)
    elif change == "damage":
        Path("packed/a.pnc").write_bytes(data := data[:500] + bytes(9) + data[509:])
    again = "encode", "site/a.ply", "-o", "packed/", *FAST, *["--reorder"] * (change == "settings")
    status, _, err = cli(*again)
    assert (status, "already exists" in err, Path("packed/a.pnc").read_bytes()) == (1, True, data)
    assert cli(*again, "--force").status == 0
    assert "skipped" in cli(*again).out


def test_a_file_that_changes_while_it_is_read_is_not_kept(scan):
    def grow(done, total):
        with scan.open("ab") as file:
            file.write(b"more")

    with pytest.raises(puncta.FormatError, match="changed while"):
        puncta.encode_file(scan, progress=grow, effort="fast")
    assert names_in(".") == ["scan.ply"]


def test_a_cluster_gives_the_same_bytes_though_a_worker_dies(site, tile_records):
    distributed = pytest.importorskip("distributed")
    tile_records(5000)
    puncta.write("site/large.ply", clouds.ball(50))
    jobs = {"exact": {}, "rate": {"bpp": 4, "geometry_quality": "exact"}}

    def encode(folder, **where):
        for name, loss in jobs.items():
            results = puncta.encode_files(
                "site", f"{folder}/{name}", effort="fast", **loss, **where
            )
            assert [type(result) for result in results] == [puncta.Summary] * 4
        frames = ["site/a.ply", "site/deep/a.ply", "site/b.pcd"]
        puncta.encode_file(frames, f"{folder}/take.pnc", key_interval=2, effort="fast", **where)
        return {p.relative_to(folder): p.read_bytes() for p in Path(folder).rglob("*.pnc")}

    local = encode("local")
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster:
        killed = []

        def kill_a_busy_worker():
            while not (busy := [w for w in [*cluster.scheduler.workers.values()] if w.processing]):
                time.sleep(0.005)
            os.kill(busy[0].pid, signal.SIGKILL)
            killed.append(busy[0].address)

        threading.Thread(target=kill_a_busy_worker, daemon=True).start()
        assert encode("remote", scheduler=cluster.scheduler_address) == local
        assert killed and killed[0] not in cluster.scheduler.workers
        assert cluster.scheduler.n_tasks > 12


def piped(data, *arguments):
    command = [sys.executable, "-m", "puncta", *arguments]
    return subprocess.run(command, input=data, capture_output=True, check=False)


def test_a_file_passes_through_pipes(scan):
    packed = piped(gzip.compress(scan.read_bytes()), "encode", "-", *FAST)
    assert b"standard input" in packed.stderr and b"-> standard output" in packed.stderr
    assert piped(packed.stdout, "decode", "-").stdout == scan.read_bytes()
    assert piped(packed.stdout, "decode", "-", "--format", "pcd").stdout.startswith(b"# .PCD")
    failed = piped(packed.stdout[:-1], "decode", "-")
    assert (failed.returncode, failed.stdout) == (1, b"")
    assert failed.stderr.startswith(b"puncta: standard input: the stream is cut short")
    assert names_in(".") == ["scan.ply"]


@pytest.mark.parametrize("name", ["ply", "pcd", "las", "laz", "e57", "npy", "npz", "bin", "csv"])
def test_standard_input_tells_its_format_or_is_asked_for_it(cli, folder, monkeypatch, name):
    cloud = puncta.Cloud(wave(0, 5).positions, intensity=wave(0, 5)["x"])
    puncta.write(f"cloud.{name}", cloud)

    def encode(*options):
        with Path(f"cloud.{name}").open() as file:
            monkeypatch.setattr(sys, "stdin", file)
            return cli("encode", "-", "-o", "out.pnc", *options)

    if name in ("bin", "csv"):
        assert "--format" in encode().err
    assert encode(*["--format", name] * (name in ("bin", "csv"))).status == 0
    assert puncta.verify("out.pnc", f"cloud.{name}").points == 25
    assert puncta.decode_file("out.pnc").target.suffix == f".{name}"
