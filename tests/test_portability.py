"""Streams do not depend on the processor, and damaged payloads do not escape their arrays."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SAME_BYTES = """
import hashlib, sys
import clouds, puncta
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
for codec in "raht", "raht-rlgr":
    data = puncta.encode(clouds.oriented(3000), attribute_quality=80, attribute_codec=codec)
    print(hashlib.sha256(data).hexdigest())
"""

DAMAGE = """
import dataclasses, warnings
import clouds, numpy as np
from puncta.attributes.options import Options
from puncta.stream.chunk import Coder
from puncta.codec.tile import TileSettings, decode_tile, encode_tile
from puncta.codec.moving import Aim
from puncta.errors import StreamError
from puncta.geometry.spacing import Spacing
from puncta.nn.models import Models
from puncta.workers import Workers
warnings.simplefilter("error", RuntimeWarning)
rng, models, refused = np.random.default_rng(0), Models.for_effort("fast", lossy=True), 0
ball = clouds.ball(8)
doubled = clouds.Cloud.from_records(np.repeat(ball.records, 2))
exact = ball, clouds.shuffled(doubled), clouds.depth_view(30, 20), clouds.oriented(500)
cases = [(cloud, TileSettings()) for cloud in exact]
for coder in Coder.RAHT, Coder.RAHT_RLGR:
    cases.append((exact[3], TileSettings(True, None, Options(coder), 70)))
aim = Aim(0.02, Spacing(0.02, False), codec="scan")
for settings in TileSettings(), TileSettings(aim=aim):
    cases.append((clouds.sweep(by_ring=settings.aim is None), settings))
with Workers(1) as workers:
    for cloud, settings in cases:
        chunks = encode_tile(cloud.records, settings, models, workers).chunks
        for _ in range(250):
            at = rng.integers(len(chunks))
            data = bytearray(chunks[at].payload)
            reach = len(data) if rng.random() < 0.5 else min(len(data), rng.choice([40, 400]))
            data[rng.integers(reach)] = rng.choice([0, 1, 127, 255, rng.integers(256)])
            changed = [*chunks]
            changed[at] = dataclasses.replace(chunks[at], payload=bytes(data))
            try:
                decode_tile(changed, cloud.records.dtype, len(cloud), models, workers)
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


@pytest.fixture(scope="module")
def native():
    hashes = run(SAME_BYTES)
    assert len(set(hashes)) == 16
    return hashes


def test_a_processor_with_no_vector_extensions_writes_the_same_bytes(native):
    assert run(SAME_BYTES, NUMBA_CPU_NAME="generic") == native


def test_a_process_that_flushes_denormals_writes_the_same_bytes(native):
    pytest.importorskip("torch")
    assert run(SAME_BYTES, "flush") == native


def test_damaged_payloads_stay_in_bounds(tmp_path):
    (refused,) = run(DAMAGE, NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=str(tmp_path))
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
