"""Streams do not depend on the processor, and damaged payloads do not escape their arrays."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import pytest

SAME_BYTES = """
import hashlib, sys
import clouds, puncta
from puncta.codec.mover import Mover
Mover.beats_rounding = lambda *_: True
if "flush" in sys.argv:
    import torch
    assert torch.set_flush_denormal(True)
ball = clouds.ball(16)
for cloud in ball, clouds.shuffled(ball), clouds.depth_view(60, 40), clouds.oriented(1500):
    for effort in "fast", "default":
        data = puncta.encode(cloud, effort=effort)
        assert puncta.decode(data).records.tobytes() == cloud.records.tobytes()
        print(hashlib.sha256(data).hexdigest())
for sweep in clouds.sweep(by_ring=True), clouds.sweep(by_ring=False):
    for options in {}, {"precision": 0.001}, {"geometry_quality": 60, "geometry_codec": "scan"}:
        data = puncta.encode(sweep, effort="fast", **options)
        print(hashlib.sha256(data + puncta.decode(data).records.tobytes()).hexdigest())
deep = {"geometry_codec": "unifhid", "fields": "x,y,z"}
for cloud, options in [
    (clouds.ball(7), deep),
    (clouds.ball(12), {**deep, "geometry_quality": 35}),
    (clouds.ball(7), {**deep, "geometry_quality": 90}),
    (clouds.oriented(150), {**deep, "geometry_quality": 50}),
    (clouds.Cloud.from_records(clouds.flight(2500)), {"geometry_codec": "scan", "effort": "fast"}),
]:
    data = puncta.encode(cloud, **options)
    print(hashlib.sha256(data + puncta.decode(data).records.tobytes()).hexdigest())
from fuzz_streams import moving
for cloud, options in [
    (clouds.ball(12), {}),
    (clouds.ball(12), {"quality": 60, "geometry_codec": "unifhid"}),
    (clouds.sweep(by_ring=True), {}),
]:
    data = puncta.encode(moving(cloud), effort="fast", **options)
    assert puncta.info(data).key_frames == 1
    print(hashlib.sha256(data + puncta.open(data)[2].records.tobytes()).hexdigest())
for codec in "raht", "raht-rlgr":
    data = puncta.encode(clouds.oriented(3000), attribute_quality=80, attribute_codec=codec)
    print(hashlib.sha256(data).hexdigest())
"""

DAMAGE = "import fuzz_streams; fuzz_streams.main(2500)"
OVERRUN = """
import numpy as np
from puncta.jit import OPTIONS, njit
from puncta.nn.memory import get, put
copy = njit(**OPTIONS)(lambda rows, row: put(rows, 0, get(rows, row)))
for row in 1, 2, -1:
    try:
        copy(np.zeros((2, 32), np.float32), row)
    except IndexError:
        print(row)
"""


def run(script, *arguments, **environment):
    result = subprocess.run(
        [sys.executable, "-c", script, *arguments],
        cwd=Path(__file__).parent,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


@cache
def start_early():
    """These compile every kernel afresh, so they run beside the other tests."""
    pool, folder = ThreadPoolExecutor(1), tempfile.TemporaryDirectory()
    generic = pool.submit(run, SAME_BYTES, NUMBA_CPU_NAME="generic")
    damaged = pool.submit(run, DAMAGE, NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=folder.name)
    damaged.add_done_callback(lambda _: folder.cleanup())
    return generic, damaged


@pytest.fixture(scope="module")
def native():
    hashes = run(SAME_BYTES, OPENBLAS_NUM_THREADS="2")
    assert len(set(hashes)) == 24
    return hashes


def test_a_process_that_flushes_denormals_and_has_one_blas_thread_writes_the_same_bytes(native):
    pytest.importorskip("torch")
    assert run(SAME_BYTES, "flush", OPENBLAS_NUM_THREADS="1") == native


def test_a_processor_with_no_vector_extensions_writes_the_same_bytes(native):
    assert start_early()[0].result() == native


def test_damaged_payloads_stay_in_bounds():
    decoded, *rest = start_early()[1].result()
    assert rest == ["of", "2500", "were", "decoded"] and 500 < int(decoded) < 2000


def test_the_bounds_checks_cover_vectors():
    assert run(OVERRUN, NUMBA_BOUNDSCHECK="1") == ["2", "-1"]


def test_a_spoilt_kernel_cache_is_renewed(tmp_path):
    script = (
        "import numpy, puncta.notices, puncta.values.morton as m;"
        "puncta.notices.on_compile(lambda: print('compiling'));"
        "print(m.morton_codes(numpy.ones((3, 1)))[0])"
    )
    assert run(script, NUMBA_CACHE_DIR=str(tmp_path)) == ["compiling", "7"]
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(index.read_bytes().replace(b"numba.core", b"numba.gone"))
    assert run(script, NUMBA_CACHE_DIR=str(tmp_path)) == ["compiling", "7"]
    assert run(script, NUMBA_CACHE_DIR=str(tmp_path)) == ["7"]
