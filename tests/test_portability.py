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
for codec in "raht", "raht-rlgr":
    data = puncta.encode(clouds.oriented(3000), attribute_quality=80, attribute_codec=codec)
    print(hashlib.sha256(data).hexdigest())
"""

DAMAGE = """
import dataclasses, warnings
import clouds, numpy as np
from puncta.attributes.options import Options
from puncta.stream.chunk import Coder
from puncta.codec.tile import TileSettings, encode_tile
from puncta.codec.tile_decoder import decode_tile
from puncta.codec.mover import Aim, Mover
from puncta.errors import StreamError
from puncta.geometry.spacing import Spacing
from puncta.nn.models import Models
from puncta.workers import Workers
Mover.beats_rounding = lambda *_: True
warnings.simplefilter("error", RuntimeWarning)
rng, refused = np.random.default_rng(0), 0
models = Models.for_effort("fast", lossy=True, deep=True)
ball = clouds.ball(8)
doubled = clouds.Cloud.from_records(np.repeat(ball.records, 2))
exact = ball, clouds.shuffled(doubled), clouds.depth_view(30, 20), clouds.oriented(500)
cases = [(cloud, TileSettings()) for cloud in exact]
for coder in Coder.RAHT, Coder.RAHT_RLGR:
    cases.append((exact[3], TileSettings(True, None, Options(coder), 70)))
aim = Aim(0.02, Spacing(0.02, False), codec="scan")
for settings in TileSettings(), TileSettings(aim=aim):
    cases.append((clouds.sweep(by_ring=settings.aim is None), settings))
cases.append((clouds.Cloud.from_records(clouds.flight(2500)), TileSettings(geometry_codec="scan")))
bare = clouds.Cloud(ball.positions)
cases.append((bare, TileSettings(True, geometry_codec="unifhid")))
for error, is_solid in (0.4, True), (0.8, True), (0.8, False):
    cases.append((bare, TileSettings(aim=Aim(error, Spacing(1.0, is_solid), codec="unifhid"))))
with Workers(1) as workers:
    for cloud, settings in cases:
        chunks, records, *_ = vars(encode_tile(cloud.records, settings, models, workers)).values()
        for _ in range(60 if cloud is bare else 200):
            at = rng.integers(len(chunks))
            data = bytearray(chunks[at].payload)
            reach = len(data) if rng.random() < 0.5 else min(len(data), rng.choice([40, 400]))
            data[rng.integers(reach)] = rng.choice([0, 1, 127, 255, rng.integers(256)])
            changed = [*chunks]
            changed[at] = dataclasses.replace(chunks[at], payload=bytes(data))
            try:
                decode_tile(changed, cloud.records.dtype, len(records), models, workers)
            except StreamError:
                refused += 1
print(refused)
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
    hashes = run(SAME_BYTES)
    assert len(set(hashes)) == 21
    return hashes


def test_a_process_that_flushes_denormals_writes_the_same_bytes(native):
    pytest.importorskip("torch")
    assert run(SAME_BYTES, "flush") == native


def test_a_processor_with_no_vector_extensions_writes_the_same_bytes(native):
    assert start_early()[0].result() == native


def test_damaged_payloads_stay_in_bounds():
    (refused,) = start_early()[1].result()
    assert int(refused) > 100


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
