"""Full disks, signals, hostile streams, and callers' threads and processes."""

import io
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import clouds
import numpy as np
import pytest
from test_sequences import names_in, same, wave

import puncta
from puncta.codec import names
from puncta.codec.decoder import open_stream
from puncta.codec.header import squeezed
from puncta.stream import container
from puncta.stream.container import TileWriter
from puncta.stream.parts import MARK
from puncta.stream.wire import blob, varint

resource = pytest.importorskip("resource")


@pytest.fixture
def full_disk():
    """Lets no file grow past a size, which fails a write as a full disk does."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size or before[0], before[1]))
    resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    "command",
    [
        "encode scan.ply",
        "encode scan.ply scan.ply -o new.pnc",
        "decode take.pnc",
        "decode take.pnc --frames 0 -o new.laz",
    ],
)
def test_a_full_disk_leaves_nothing(cli, scan, full_disk, command):
    puncta.write("take.pnc", [wave(0), wave(1)])
    original = scan.read_bytes()
    full_disk(900)
    status, _, err = cli(*command.split())
    full_disk(None)
    assert (status, err.count("\n"), "File too large" in err, ".part" in err) == (1, 1, True, False)
    assert (names_in("."), scan.read_bytes()) == (["scan.ply", "take.pnc"], original)


def test_a_recording_outlives_a_full_disk(folder, full_disk):
    with puncta.open("log.pnc", "w", effort="fast", key_interval=1) as log:
        log.append(wave(0))
        full_disk(Path("log.pnc").stat().st_size + 300)
        with pytest.raises(OSError, match=r"log\.pnc"):
            log.append(wave(1))
        full_disk(None)
        log.append(wave(2))
    assert puncta.verify("log.pnc", [wave(0), wave(2)]).frames == 2


INTERRUPTED = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
from puncta import cli
from puncta.stream.container import TileWriter
sys.argv, number = sys.argv[:-1], sys.argv[-1]
stop, unlink = lambda *_: os.kill(os.getpid(), int(number)), os.unlink
TileWriter.finish = stop
os.unlink = lambda path: (str(path).endswith(".part") and stop(), unlink(path))  # impatiently
cli.main()
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_nothing_that_looks_complete(scan, number):
    command = [sys.executable, "-c", INTERRUPTED, "encode", scan, "-o", "packed/", str(int(number))]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode in (130, -signal.SIGKILL) and "Traceback" not in done.stderr
    assert [name[-5:] for name in names_in("packed")] == [".part"] * (number == signal.SIGKILL)


@pytest.mark.parametrize(
    "name", ["../../out", "{}/out", "a\\..\\b", "..", "\x1b[2J\x07\n", "n" * 900]
)
def test_a_stored_name_stays_in_its_folder_and_off_the_terminal(cli, folder, monkeypatch, name):
    name = name.format(folder)
    with monkeypatch.context() as patch:
        patch.setattr(names.FrameNames, "claim", lambda self, name: name)
        with puncta.open("take.pnc", "w") as take:
            take.append(wave(0, 4), name)
            take.append(wave(1, 4), name)
    assert cli("decode", "take.pnc", "-o", "a/b/c").status == 0
    written = [path for path in Path().rglob("*.ply")]
    assert [path.parent for path in written] == [Path("a/b/c")] * 2
    assert all(path.name.isprintable() for path in written)
    assert cli("decode", "take.pnc", "-o", "a/b/c").err[:-1].isprintable()


def test_a_model_is_never_unpickled(cli, scan):
    class Harmful:
        def __reduce__(self):
            return Path("ran").touch, ()

    Path("model.safetensors").write_bytes(pickle.dumps(Harmful()))
    assert "not a puncta model" in cli("encode", scan, "--model", "model.safetensors").err
    assert not Path("ran").exists()


REFUSE = """
import resource, sys, time
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
import puncta.api
for name in sys.argv[1:]:
    start = time.process_time()
    try:
        puncta.decode_file(name, salvage="marks" in name)
    except puncta.StreamError as error:
        print(time.process_time() - start, error)
"""


def test_a_stream_past_a_limit_is_refused_within_a_second_and_a_gigabyte(folder):
    stream = open_stream(io.BytesIO(puncta.encode(puncta.Cloud(np.zeros((1 << 20, 3))))))
    header, tile = stream.header, stream.container.tile(0)

    def built(description, tiles=1):
        writer = TileWriter(file := io.BytesIO(), blob(squeezed(description)))
        for _ in range(tiles):
            writer.add_tile(tile, ())
        writer.finish()
        return file.getvalue()

    start = b"\x04.ply" + varint(1 << 20)
    files = {
        "bomb": (built(replace(header, count=999 << 20).describe(), 999), "65,536 times its size"),
        "points": (built(replace(header, count=1 << 50).describe()), "out of range"),
        "fields": (built(start + varint(1 << 15)), "out of range"),
        "header": (built(bytes(33 << 20)), "impossible size"),
        "marks": (built(header.describe(), 0) + (MARK + b"\0\xff\xff\x3f") * 300_000, "intact"),
    }
    for name, (data, _) in files.items():
        Path(f"{name}.pnc").write_bytes(data)
    command = [sys.executable, "-c", REFUSE, *(f"{name}.pnc" for name in files)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert not done.stderr
    for line, (name, (_, cause)) in zip(done.stdout.splitlines(), files.items(), strict=True):
        seconds, message = line.split(" ", 1)
        assert message.startswith(f"{name}.pnc: ") and cause in message and float(seconds) < 1, line


def test_the_encoder_stays_within_the_limit_of_expansion(monkeypatch, tile_records):
    monkeypatch.setattr(container, "ANY_EXPANSION_BYTES", 1000)
    monkeypatch.setattr(container, "MOST_EXPANSION", 100)
    tile_records(4000)
    data = puncta.encode(cloud := puncta.Cloud(np.zeros((10_000, 3))), effort="fast")
    assert same(puncta.decode(data), cloud) and 2400 <= len(data) < 2700


def test_threads_may_code_at_once_and_share_an_open_stream():
    jobs = [
        (cloud, {"effort": "fast", **loss})
        for cloud in (clouds.ball(14), clouds.oriented(1500), clouds.sweep(by_ring=True))
        for loss in ({}, {"quality": 60})
    ]

    def round_trip(job):
        return (data := puncta.encode(job[0], **job[1])), puncta.decode(data).records.tobytes()

    expected = [*map(round_trip, jobs)]
    frames = puncta.open(puncta.encode([*map(wave, range(6))], key_interval=3, effort="fast"))
    with ThreadPoolExecutor(6) as pool:
        assert [*pool.map(round_trip, jobs * 2)] == expected * 2
        assert all(map(same, pool.map(frames.read, [*range(6)] * 3), map(wave, [*range(6)] * 3)))


def test_a_stream_that_is_open_serves_a_data_loader_s_forked_workers(folder):
    data = pytest.importorskip("torch.utils.data")
    puncta.write("take.pnc", [*map(wave, range(8))], key_interval=4, effort="fast")
    with puncta.open("take.pnc") as frames:
        frames[1]
        options = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 60}
        loader = data.DataLoader(frames, batch_size=None, collate_fn=lambda c: c, **options)
        assert [*map(same, loader, map(wave, range(8)))] == [True] * 8
        assert same(frames[2], wave(2))
        assert same(pickle.loads(pickle.dumps(frames))[5], wave(5))


def test_no_writable_cache_folder_is_needed(tmp_path):
    # Root may write anywhere, so the folders are refused where Numba tries them.
    script = """
import numba.core.caching as caching, numpy
def refuse(self): raise PermissionError
caching._CacheLocator.ensure_cache_path = refuse
from puncta.values.morton import morton_codes
print(morton_codes(numpy.ones((3, 1)))[0])
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert (done.stdout, done.stderr) == ("7\n", "")


def test_frames_that_cannot_all_take_their_names_leave_none(folder, monkeypatch):
    puncta.write("take.pnc", [wave(0, 4)] * 3)
    rename = Path.replace

    def interrupted(draft, target):
        if target.name == "000001.ply":
            raise KeyboardInterrupt
        rename(draft, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        puncta.decode_file("take.pnc")
    assert names_in(".") == ["take.pnc"]


def test_no_thread_reads_a_file_that_replaced_the_open_one(folder):
    puncta.write("take.pnc", wave(0), effort="fast")
    with puncta.open("take.pnc") as frames, ThreadPoolExecutor(1) as pool:
        puncta.write("take.pnc", wave(1), effort="fast", force=True)
        assert same(frames[0], wave(0))
        with pytest.raises(puncta.StreamError, match="replaced"):
            pool.submit(frames.read).result()
