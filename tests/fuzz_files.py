"""Mutates small files of every format, and reads and writes what comes of them.

`python tests/fuzz_files.py COUNT [SEED]` runs under a memory cap of 1 GB. It prints nothing but
a last line unless an input crashes, hangs, warns or runs out of memory.
"""

import io
import random
import re
import resource
import sys
import time
import traceback
import warnings
from contextlib import suppress

import numpy as np

from puncta import formats
from puncta.cloud import Cloud
from puncta.errors import PunctaError
from puncta.formats.e57.pages import checksums
from puncta.formats.words import same_words

MEMORY = 1 << 30
SECONDS = 1
NUMBERS = (0, 1, 2, 127, 128, 255, 65535, 2**31 - 1, 2**31, 2**32 - 1, 2**63 - 1, 2**64 - 1)
WORDS = (b"nan", b"-1", b"1e999", b'"', b"\n", b"\r", b",", b";", b"#", b"\xff", b" ", b"", b"x")
TARGETS = ("ply", "pcd", "las", "laz", "e57", "csv", "pts", "npy", "npz")
POSE = "0 0 0\n1 0 0\n0 1 0\n0 0 1\n0 1 0 0\n-1 0 0 0\n0 0 1 0\n1 2 3 1\n"
PLY = (
    "ply\nformat ascii 1.0\nelement vertex 2\n"
    "property float x\nproperty float y\nproperty float z\n"
    "property list uchar int v\nelement face 1\nproperty list uchar int vertex_indices\n"
    "end_header\n1 2 3 1 7\n4 5 6.5 2 8 9\n3 0 1 0\n"
)


def as_bytes(cloud, format):
    file, records = io.BytesIO(), cloud.records
    formats.write(
        file, format, cloud.layout, records.dtype, len(cloud), [records], [cloud.tail], True
    )
    return file.getvalue()


def as_cloud(data, suffix):
    reader = formats.reader_for(io.BytesIO(data), f"input{suffix}")
    records = np.concatenate([np.empty(0, reader.dtype), *reader.runs(1 << 16)])
    return Cloud.from_records(records, reader.layout, b"".join(reader.tail()))


def seeds():
    from las_files import copc

    rng = np.random.default_rng(0)
    xyz, byte = rng.integers(0, 999, (40, 3)) / 8, rng.integers(0, 256, 40, "u1")
    colour = dict.fromkeys(["red", "green", "blue"], byte)
    old = Cloud(xyz, **colour, gps_time=xyz[:, 0], tree=byte, x_t=xyz[:, 1])
    new = Cloud(xyz, **colour, nir=byte, x_t=xyz[:, 1], normal=xyz)
    names = (*TARGETS, "kitti", "xyz")
    found = [(formats.suffix_of(name), as_bytes(old, name)) for name in names]
    lzf = as_cloud(as_bytes(old, "pcd"), ".pcd")
    lzf.layout = formats.layout_of(
        "pcd", lzf.layout.head.replace(b"binary", b"binary_compressed"), ""
    )
    lists = as_cloud(PLY.encode(), ".ply")
    return [
        *found,
        (".laz", as_bytes(new, "laz")),
        (".laz", copc(5)),
        (".pcd", as_bytes(lzf, "pcd")),
        (".ply", PLY.encode()),
        (".ply", as_bytes(Cloud.from_records(lists.records), "ply")),
        (".ptx", f"2\n1\n{POSE}1 2 3 0.5\n4 5 6 1\n1\n1\n{POSE}7 8 9 0\n".encode()),
        (".csv", b'title\nx;y;z;what;n\n1,5;2;3;"oak";\n# note\n4;5;6,25;elm;7\nend\n'),
    ]


def mutated(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 5])):
        place = chance.randrange(chance.choice([len(data), min(len(data), 400)]) + 1)
        digits = list(re.finditer(rb"\d+", data))
        match chance.randrange(7):
            case 0 | 1:
                data[place : place + 1] = chance.randbytes(1)
            case 2:
                width = chance.choice([1, 2, 4, 8])
                data[place : place + width] = chance.choice(NUMBERS).to_bytes(8, "little")[:width]
            case 3 if digits:
                word = chance.choice([b"%d" % chance.choice(NUMBERS), *WORDS[:3]])
                data[slice(*chance.choice(digits).span())] = word
            case 4:
                data[place : place + chance.randrange(3)] = chance.choice(WORDS)
            case 5:
                start = chance.randrange(len(data) + 1)
                data[place : place + 16] = data[start : start + 16]
            case _:
                del data[place : chance.choice([place + 4, len(data)])]
    return bytes(data)


def mutated_e57(data, chance):
    """With sizes and checksums made right, so that the change gets past them."""
    content = np.frombuffer(data, "u1").reshape(-1, 1024)[:, :1020].tobytes()
    start = content.index(b"<?xml")
    sections, xml = bytearray(content[:start]), content[start:].rstrip(b"\0")
    if chance.random() < 0.6:
        xml = mutated(xml[::-1], chance)[::-1] if chance.random() < 0.2 else mutated(xml, chance)
    else:
        sections = bytearray(mutated(sections, chance)[:start].ljust(start))
    pages = -(-(start + len(xml)) // 1020)
    sections[16:24], sections[32:40] = (n.to_bytes(8, "little") for n in (pages * 1024, len(xml)))
    words = np.frombuffer((sections + xml).ljust(pages * 1020, b"\0"), "<u4").reshape(pages, -1)
    return np.column_stack([words, checksums(words)]).tobytes()


def attempt(data, suffix, target):
    """Whether the file was read. What is read must be written again with the same values."""
    try:
        cloud = as_cloud(data, suffix)
    except PunctaError as error:
        assert str(error).startswith(f"input{suffix}: "), error
        return False
    written = as_bytes(cloud, cloud.layout.format)
    reader = formats.reader_for(io.BytesIO(data), f"input{suffix}")
    if reader.words_in:
        files = io.BytesIO(written), io.BytesIO(data)
        assert reader.too_precise or same_words(*files, reader.words_in)
    elif reader.is_text:
        assert len(as_cloud(written, suffix)) == len(cloud)
    else:
        assert as_cloud(written, suffix).records.tobytes() == cloud.records.tobytes()
    with suppress(PunctaError):
        as_bytes(cloud, target)
    return True


def attempt_layout(data, suffix, chance):
    """A stream's header is as little to be trusted as a file."""
    cloud = as_cloud(data, suffix)
    parts = [cloud.layout.head, cloud.layout.notes.encode(), cloud.tail]
    place = chance.randrange(3)
    parts[place] = mutated(parts[place], chance)
    with suppress(PunctaError):
        format, notes = cloud.layout.format, parts[1].decode(errors="replace")
        cloud.layout, cloud.tail = formats.layout_of(format, parts[0], notes), parts[2]
        formats.order_is_fixed(cloud.layout)
        as_bytes(cloud, chance.choice([format, format, "ply"]))


def main(count, seed=0):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    files, read = seeds(), 0
    warnings.simplefilter("error", RuntimeWarning)
    for number in range(seed, seed + count):
        chance = random.Random(number)
        suffix, data = files[number % len(files)]
        start = time.process_time()
        try:
            if chance.random() < 0.25:
                attempt_layout(data, suffix, chance)
            else:
                data = (mutated_e57 if suffix == ".e57" else mutated)(data, chance)
                read += attempt(data, suffix, chance.choice(TARGETS))
            assert time.process_time() - start < SECONDS, "too slow"
        except BaseException:
            print(f"input {number} ({suffix}):", traceback.format_exc(-2))
    print(f"{read} of {count} were read")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
