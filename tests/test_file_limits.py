"""Hostile files: each is refused quickly and in little memory, and none crashes a parser."""

import gzip
import io
import re
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from las_files import survey

pytest.importorskip("resource")

PLY = b"ply\nformat binary_little_endian 1.0\nelement vertex %d\n%send_header\n"
X = b"property float x\n"
REFUSE = """
import resource, sys, time
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
import pyarrow.compute, puncta.api
for name in sys.argv[1:]:
    start = time.process_time()
    try:
        puncta.read(name)
    except puncta.FormatError as error:
        print(time.process_time() - start, error)
"""


def las(compressed, *changes):
    file = io.BytesIO()
    survey(6, 10, wkt=None).write(file, do_compress=compressed)
    data = bytearray(file.getvalue() + bytes(17 << 20) * (changes[0][1] == 96))
    for code, place, value in changes:
        struct.pack_into(code, data, place, value)
    return data


def npy(shape):
    file = io.BytesIO()
    facts = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, facts)
    return file.getvalue()


def npz_bomb():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("points.npy", npy((6 << 20, 3)) + bytes(72 << 20))
    return file.getvalue()


def test_limits_are_refused_within_a_second_and_a_gigabyte(folder):
    first_layer = struct.unpack_from("<I", las(True, ("B", 4, 0)), 96)[0] + 8 + 30 + 4
    files = {
        "points.ply": (PLY % (10**17, X), "cut short"),
        "fields.ply": (PLY % (0, X * 20_000), "fields are over the limit"),
        "lines.ply": (PLY % (0, b"comment\n" * 500_000), "at most 32,768 lines"),
        "list.ply": (PLY % (1, b"property list int int v\n") + b"\x7f" * (1 << 20), "cut short"),
        "fields.pcd": (b"FIELDS" + b" a" * 10**6 + b"\nPOINTS 0\nDATA ascii\n", "over the limit"),
        "bomb.bin.gz": (gzip.compress(bytes(1 << 22)) * 1024, "over 256 times its size"),
        "bomb.npz": (npz_bomb(), "over 256 times its size"),
        "points.las": (las(False, ("<Q", 247, 10**17)), "cut short"),
        "points.laz": (las(True, ("<Q", 247, 10**17)), "do not hold"),
        "layer.laz": (las(True, ("<I", first_layer, 2**32 - 1)), "damaged"),
        "code.laz": (las(True, ("<I", first_layer + 36, 2**32 - 1)), "damaged"),
        "header.las": (las(False, ("<I", 96, 17 << 20)), "at most 16 MB"),
        "points.npy": (npy((10**17, 3)), "cut short"),
        "fields.npy": (npy((1, 10**9)), "over the limit"),
        "line.xyz": (b"1 " * (9 << 20), "a line may take at most"),
        "fields.csv": (b"1," * 20_000 + b"1\n", "over the limit"),
        "remarks.csv": (b"1,2,3\n" + b"#\n" * 10**6, "too many lines"),
    }
    for name, (data, _) in files.items():
        Path(name).write_bytes(data)
    done = subprocess.run([sys.executable, "-c", REFUSE, *files], capture_output=True, text=True)
    assert not done.stderr
    for line, (name, (_, cause)) in zip(done.stdout.splitlines(), files.items(), strict=True):
        seconds, message = line.split(" ", 1)
        assert message.startswith(f"{name}: ") and cause in message and float(seconds) < 1, line


def test_mutated_files_never_crash_a_parser():
    script = Path(__file__).with_name("fuzz_files.py")
    done = subprocess.run([sys.executable, script, "1000"], capture_output=True, text=True)
    assert not done.stderr
    assert (said := re.fullmatch(r"(\d+) of 1000 were read\n", done.stdout)), done.stdout
    assert int(said[1]) > 150
