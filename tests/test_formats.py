"""Files are built here by hand, with struct and f-strings, so that the readers meet real bytes."""

import gzip
import io
import re
import struct
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import lzf
import numpy as np
import pytest

from puncta import formats
from puncta.cloud import Cloud
from puncta.errors import FormatError, SettingsError

CORPUS = Path(__file__).parents[2] / "shared" / "corpus"
XYZ = "property float x\nproperty float y\nproperty float z\n"
FACES = "element face {}\nproperty list uchar int vertex_indices\n"
ENCODINGS = {"<": "binary_little_endian", ">": "binary_big_endian", "text": "ascii"}


class Pipe:
    """A stream that cannot seek and gives short reads, like a decompressor."""

    def __init__(self, data):
        self.file = io.BytesIO(data)

    def read(self, size):
        return self.file.read(min(size, 4099))


def load(data, name):
    reader = formats.reader_for(Pipe(data), name)
    records = np.concatenate([np.empty(0, reader.dtype), *reader.runs(1000)])
    assert len(records) == reader.count
    return Cloud.from_records(records, reader.layout, b"".join(reader.tail()))


def save(cloud, format=None, fields=None, allow_loss=False):
    records = cloud.records[list(fields or cloud.fields)]
    file, runs = io.BytesIO(), np.array_split(records, 3)
    format = format or cloud.layout.format
    formats.write(
        file, format, cloud.layout, records.dtype, len(records), runs, [cloud.tail], allow_loss
    )
    return file.getvalue()


def assert_same(first, second):
    assert first.records.dtype == second.records.dtype
    assert first.records.tobytes() == second.records.tobytes()


def ply(encoding, elements, body=b""):
    return f"ply\nformat {ENCODINGS[encoding]} 1.0\n{elements}end_header\n".encode() + body


def row(encoding, codes, *values):
    if encoding == "text":
        return " ".join(map(str, values)).encode() + b"\n"
    return struct.pack(encoding + codes, *values)


def pcd(fields, count, encoding, body, width=None, height=1, viewpoint="0 0 0 1 0 0 0"):
    """`fields` is like "x:F4 pad:U1:3"."""
    parts = [(*field.split(":"), "1")[:3] for field in fields.split()]
    lines = [
        "# .PCD v0.7 - Point Cloud Data file format",
        "VERSION 0.7",
        "FIELDS " + " ".join(name for name, _, _ in parts),
        "SIZE " + " ".join(code[1] for _, code, _ in parts),
        "TYPE " + " ".join(code[0] for _, code, _ in parts),
        "COUNT " + " ".join(repeat for _, _, repeat in parts),
        f"WIDTH {count if width is None else width}\nHEIGHT {height}",
        f"VIEWPOINT {viewpoint}\nPOINTS {count}\nDATA {encoding}\n",
    ]
    return "\n".join(lines).encode() + body


def compressed(planes):
    data = lzf.compress(planes, len(planes) + 64)
    return struct.pack("<II", len(data), len(planes)) + data


def mesh(encoding, faces, points=5):
    body = b"".join(row(encoding, "3f", index, 0, 1) for index in range(points))
    body += b"".join(row(encoding, f"B{len(face)}i", len(face), *face) for face in faces)
    return ply(encoding, f"element vertex {points}\n{XYZ}{FACES.format(len(faces))}", body)


def column(kind, words):
    header = f"element vertex {len(words)}\nproperty {kind} v\n"
    return ply("text", header, "\n".join(words).encode())


def printed(data):
    return [Decimal(word.decode()) for word in data.split(b"end_header")[1].split()]


def scan(count, columns):
    turn = np.linspace(0.1, 6, count)
    values = [20 * np.cos(turn), 20 * np.sin(turn), np.cos(turn) - 2.1, turn * 40 // 1]
    return np.stack([*values, np.arange(count) % 32, turn][:columns], axis=1).astype("<f4")


# Names and streams


@pytest.mark.parametrize(
    ("name", "format"), [("a.ply", "ply"), ("b/A.PCD.GZ", "pcd"), ("a.pcd.bin", "kitti")]
)
def test_the_suffix_names_the_format(name, format):
    assert formats.format_of(name) == format
    assert name.lower().removesuffix(".gz").endswith(formats.suffix_of(format))


@pytest.mark.parametrize("name", ["a.obj", "a.gz", "ply"])
def test_an_unknown_suffix_is_refused(name):
    with pytest.raises(FormatError, match="unknown format"):
        formats.format_of(name)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_gzipped_file_is_read_in_runs(tmp_path, encoding):
    path, data = tmp_path / "a.PLY.gz", mesh(encoding, [(0, 1, 2)])
    path.write_bytes(gzip.compress(data))
    with formats.open_reader(path) as reader:
        assert reader.byte_exact == (encoding != "text")
        assert [run["x"].tolist() for run in reader.runs(2)] == [[0, 1], [2, 3], [4]]
    with formats.open_reader(path) as reader:
        assert b"".join(reader.tail()) == row(encoding, "B3i", 3, 0, 1, 2)
    with formats.open_source(path) as file:
        assert file.read() == data


@pytest.mark.parametrize(
    "spoil", [lambda d: d[:-9], lambda d: d[4:], lambda d: d[:-8] + bytes(8), lambda d: d[:10] + d]
)
def test_a_bad_gzip_is_named(tmp_path, spoil):
    path = tmp_path / "a.ply.gz"
    path.write_bytes(spoil(gzip.compress(mesh("<", []))))
    with pytest.raises(FormatError, match=r"a\.ply\.gz: bad gzip"):
        formats.read(path)


def test_binary_files_need_neither_numba_nor_arrow(tmp_path):
    (tmp_path / "a.ply").write_bytes(mesh("<", [(0, 1, 2)]))
    script = "import sys, puncta.formats as f; f.read('a.ply'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).split()
    assert not {b"numba", b"pyarrow"} & set(modules)


# PLY


@pytest.mark.parametrize("order", "<>")
def test_an_odd_binary_ply_comes_back_byte_for_byte(order):
    elements = (
        f"comment end_header\n{FACES.format(2)}ELEMENT Vertex 2\nproperty float x\n"
        "comment between\nproperty uint8 _\nproperty  short _ \nproperty list ushort double w\n"
        "property int64 __2\nelement empty 3\nelement camera 1\nproperty float f\n"
    )
    head = ply(order, elements).replace(b"\n", b"\r\n").replace(b"between", b"caf\xe9")
    head += row(order, "B3i", 3, 0, 1, 0) + row(order, "B", 0)
    body = row(order, "fBhH2dq", 1.5, 10, -3, 2, 0.25, 0.5, 7) + row(order, "fBhHq", 2, 1, 2, 0, 8)
    tail = row(order, "f", 35) + b"left over"
    cloud = load(head + body + tail, "a.ply")
    assert cloud.fields == ("x", "_", "__3", "w_count", "w", "__2")
    assert cloud["__3"].tolist() == [-3, 2]
    assert cloud["w"].tolist() == [[0.25, 0.5], [0, 0]]
    assert (cloud.layout.head, cloud.tail) == (head, tail)
    assert save(cloud) == head + body + tail


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("lengths", [(3,), (0,), (0, 1, 2, 9)])
def test_lists_among_the_points_come_back(encoding, lengths):
    random = np.random.default_rng(1)
    lists = [random.integers(0, 999, n).tolist() for n in random.choice(lengths, 20_000)]
    body = b"".join(row(encoding, f"B{len(v)}Hb", len(v), *v, -1) for v in lists)
    header = f"element vertex {len(lists)}\nproperty list uchar ushort v\nproperty char k\n"
    cloud = load(ply(encoding, header, body), "a.ply")
    width = max(*lengths, 1)
    assert cloud["v"].tolist() == [values + [0] * (width - len(values)) for values in lists]
    assert ("v_count" in cloud) == (lengths != (3,))
    assert save(cloud) == ply(encoding, header, body)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_dropping_a_field_changes_nothing_else(encoding):
    def file(extra, codes, *values):
        header = f"comment a\nelement vertex 1\n{XYZ}{extra}{FACES.format(1)}"
        return ply(encoding, header, row(encoding, codes, *values) + row(encoding, "Bi", 1, 0))

    cloud = load(file("property uchar red\n", "3fB", 1, 2, 3, 4), "a.ply")
    assert save(cloud, fields="zxy") == file("", "3f", 1, 2, 3)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_layout_takes_new_fields_and_another_count(encoding):
    layout = load(mesh(encoding, []), "a.ply").layout
    records = Cloud(np.float32([[1, 2, 3]]), uv=np.int16([[4, 5]])).records
    assert_same(
        load(save(Cloud.from_records(records, layout)), "a.ply"), Cloud.from_records(records)
    )


def test_faces_do_not_survive_another_count():
    cloud = load(mesh("<", [(0, 1, 4)]), "a.ply")
    fewer = Cloud.from_records(cloud.records[:2], cloud.layout, cloud.tail)
    with pytest.raises(FormatError, match=r"'face'.*--allow-loss"):
        save(fewer)
    assert b"face" not in save(fewer, allow_loss=True)


# Renumbering


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("sizes", [(3,), (0, 3, 4, 7)])
def test_faces_are_renumbered(encoding, sizes):
    random = np.random.default_rng(2)
    faces = [random.integers(0, 500, n) for n in random.choice(sizes, 12_000)]
    new_index = random.permutation(500)
    cloud = load(mesh(encoding, faces, 500), "a.ply")
    assert formats.refers_to_points(cloud.layout)
    assert not formats.order_is_fixed(cloud.layout)
    blocks = [cloud.tail[:1001], b"", cloud.tail[1001:]]
    tail = b"".join(formats.renumber(cloud.layout, blocks, new_index))
    assert tail == load(mesh(encoding, [new_index[face] for face in faces], 500), "a.ply").tail


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_edges_strips_and_range_grids_are_renumbered(encoding):
    header = (
        "element vertex 3\nproperty uchar x\n"
        "element edge 1\nproperty int vertex1\nproperty int vertex2\nproperty uchar red\n"
        "element tristrips 1\nproperty list int int vertex_indices\n"
        "element range_grid 2\nproperty list uchar int vertex_indices\n"
    )

    def tail(a, b, c):
        strip = [a, b, c, -1] * 10_000
        rows = [("2iB", a, c, 1), (f"i{len(strip)}i", len(strip), *strip), ("B", 0), ("Bi", 1, b)]
        return b"".join(row(encoding, *values) for values in rows) + b"rest"

    cloud = load(ply(encoding, header, row(encoding, "B", 0) * 3 + tail(0, 1, 2)), "a.ply")
    renumbered = formats.renumber(cloud.layout, [cloud.tail], np.array([2, 0, 1]))
    assert b"".join(renumbered) == tail(2, 0, 1)


@pytest.mark.parametrize(
    ("before", "after", "fixed", "refers"),
    [
        ("", "", False, False),
        ("", FACES.format(0), False, False),
        ("", "element camera 1\nproperty int viewportx\n", False, False),
        (FACES.format(1), "", True, True),
        ("", "element face 1\nproperty list uchar uchar vertex_indices\n", True, True),
        ("", "element group 1\nproperty list uchar int members\n", True, True),
        ("", "element normal 300\nproperty float nx\n", True, True),
        ("obj_info num_cols 30\nobj_info num_rows 10\n", "", True, False),
    ],
)
def test_what_ties_down_the_order(before, after, fixed, refers):
    data = ply("<", f"{before}element vertex 300\n{XYZ}{after}", bytes(9000))
    layout = load(data, "a.ply").layout
    assert (formats.order_is_fixed(layout), formats.refers_to_points(layout)) == (fixed, refers)


# Text


@pytest.mark.parametrize(
    ("kind", "words", "dtype"),
    [
        ("float", "0.001 -12.345 1e-20 +7", "f4"),
        ("float", "0.040748999 0.11349 6.1232343e-17 -0", "f4"),
        ("float", "20.123455 0.000001 300.100006", "f4"),
        ("float", "0.5 4320978.61", "f8"),
        ("float", "1.23456789012", "f8"),
        ("float", "1e60", "f8"),
        ("float", "16777217", "f8"),
        ("double", "1 2", "f8"),
        ("double", "1700000000123456789 5", "i8"),
        ("uchar", "0 255 7.0", "u1"),
        ("uchar", "300 2", "u2"),
        ("uchar", "-1 255", "i2"),
        ("uchar", "0.5 255", "f8"),
        ("int", "4294967295", "u4"),
        ("uint", "-1 4294967295", "i8"),
        ("uint64", "18446744073709551615 +1", "u8"),
    ],
)
def test_text_keeps_every_printed_digit(kind, words, dtype):
    data = column(kind, words.split())
    cloud = load(data, "a.ply")
    assert cloud["v"].dtype == dtype
    assert printed(save(cloud)) == printed(data)
    assert save(cloud).startswith(data[: data.index(b"end_header")])
    assert_same(load(save(cloud), "a.ply"), cloud)


@pytest.mark.parametrize("style", ["", ".6g", ".7g", ".8g", ".9g", ".3f", ".6f", ".8f", ".18e"])
def test_printed_float32_stays_float32(style):
    random = np.random.default_rng(3)
    values = np.float32(random.normal(size=3000) * 10.0 ** random.integers(-20, 6, 3000))
    words = [format(float(value), style) if style else str(value) for value in values]
    cloud = load(column("float", words), "a.ply")
    assert cloud["v"].dtype == np.float32
    assert list(map(float, printed(save(cloud)))) == list(map(float, words))


def test_a_changed_value_gets_the_digits_that_it_needs():
    cloud = load(column("float", ["300.100006", "0.000012", "1"]), "a.ply")
    cloud["v"][2] = 1e-9
    assert printed(save(cloud)) == list(map(Decimal, ["300.100006", "0.000012", "1e-9"]))


def test_a_late_value_widens_the_whole_column():
    cloud = load(column("float", ["0.1"] * 300_000 + ["0.123456789012"]), "a.ply")
    assert cloud["v"][[0, -1]].tolist() == [0.1, 0.123456789012]


def test_nan_and_infinity_come_back():
    cloud = load(column("float", ["NaN", "-nan", "-inf", "0.040748999"]), "a.ply")
    assert cloud["v"].dtype == np.float32
    assert save(cloud).endswith(b"nan\nnan\n-inf\n0.040748999\n")
    assert_same(load(save(cloud), "a.ply"), cloud)


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: data.replace(b"\n", b" \n\n  "),
        lambda data: data.replace(b" ", b"\t"),
        lambda data: b"\xef\xbb\xbf" + data,
        bytes.rstrip,
        bytes.upper,
        bytes.lower,
    ],
)
@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.ply", mesh("text", [(0, 1, 2), (1, 2, 3, 4)])),
        ("a.pcd", pcd("x:F4 y:F4 z:F4", 2, "ascii", b"1e-3 2 3\n4 5 nan\n")),
    ],
    ids=["ply", "pcd"],
)
def test_text_as_people_save_it_reads_the_same(name, data, resave):
    cloud = load(resave(data), name)
    assert cloud.positions.tobytes() == load(data, name).positions.tobytes()
    again = load(save(cloud), name)
    assert_same(again, cloud)
    assert (again.layout, again.tail.split()) == (cloud.layout, cloud.tail.split())


# PCD

PADDED = "x:F4 _:U1:3 h:I2:2 _:U1"
PADDED_BODIES = {
    "ascii": b"1.5 1 2 3 -4 5 6\n2.5 7 8 9 10 11 12\n",
    "binary": struct.pack("<" + "f3B2hB" * 2, 1.5, 1, 2, 3, -4, 5, 6, 2.5, 7, 8, 9, 10, 11, 12),
    "binary_compressed": compressed(
        struct.pack("<2f6B4h2B", 1.5, 2.5, 1, 2, 3, 7, 8, 9, -4, 5, 10, 11, 6, 12)
    ),
}


@pytest.mark.parametrize("encoding", PADDED_BODIES)
def test_pcd_with_padding_and_counts(encoding):
    data = pcd(PADDED, 2, encoding, PADDED_BODIES[encoding] + b"\n\n")
    cloud = load(data, "a.pcd")
    assert cloud.fields == ("x", "_", "h", "__2")
    assert cloud["x"].tolist() == [1.5, 2.5]
    assert cloud["h"].tolist() == [[-4, 5], [10, 11]]
    assert cloud["__2"].tolist() == [6, 12]
    assert_same(load(save(cloud), "a.pcd"), cloud)
    assert encoding == "binary_compressed" or save(cloud) == data
    fewer = load(save(cloud, fields=["x", "h"]), "a.pcd")
    assert (fewer.layout.head, fewer.tail) == (pcd("x:F4 h:I2:2", 2, encoding, b""), b"\n\n")
    assert fewer["h"].tolist() == [[-4, 5], [10, 11]]
    assert load(save(cloud, "ply"), "a.ply").fields == ("x", "h")


@pytest.mark.parametrize("encoding", PADDED_BODIES)
def test_an_empty_pcd(encoding):
    cloud = load(pcd(PADDED, 0, encoding, b"", height=0), "a.pcd")
    assert len(cloud) == 0
    assert_same(load(save(cloud), "a.pcd"), cloud)


@pytest.mark.parametrize(
    "header",
    [
        b"COLUMNS x y z\nPOINTS 1\nDATA binary\n",
        b"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 1\nDATA binary\n",
        pcd("x:F4 y:F4 z:F4", 1, "binary", b"", width=0, height=0),
    ],
)
def test_old_and_careless_pcd_headers(header):
    data = header + struct.pack("<3f", 1, 2, 3)
    cloud = load(data, "a.pcd")
    assert cloud.positions.tolist() == [[1, 2, 3]]
    assert save(cloud) == data
    other = Cloud.from_records(Cloud(np.ones((2, 3)), label=[1, 2]).records, cloud.layout)
    assert_same(load(save(other), "a.pcd"), other)


@pytest.mark.parametrize(("width", "height", "fixed"), [(2, 2, True), (4, 1, False), (1, 4, False)])
def test_only_a_grid_fixes_the_order(width, height, fixed):
    cloud = load(pcd("x:U1", 4, "binary", bytes(4), width, height), "a.pcd")
    assert formats.order_is_fixed(cloud.layout) == fixed


# KITTI


@pytest.mark.parametrize("count", [1, 4, 5, 20, 1000, 1001])
@pytest.mark.parametrize("columns", [4, 5])
def test_kitti_and_nuscenes_are_told_apart(columns, count):
    values = scan(count, columns)
    cloud = load(values.tobytes(), "a.bin")
    assert cloud.fields == ("x", "y", "z", "intensity", "ring")[:columns]
    assert np.array_equal(cloud["intensity"], values[:, 3])
    assert save(cloud) == values.tobytes()


@pytest.mark.parametrize("count", [0, 5, 1000])
def test_voxels_are_not_taken_for_rings(count):
    voxels = np.random.default_rng(4).integers(0, 64, (count, 3), np.uint8)
    cloud = load(save(Cloud(voxels), "kitti"), "a.bin")
    assert np.array_equal(cloud.positions, voxels)
    assert not cloud["intensity"].any()


# Conversion


@pytest.mark.parametrize("format", ["ply", "pcd"])
@pytest.mark.parametrize("seed", range(20))
def test_any_bits_survive_a_fresh_file(format, seed):
    random = np.random.default_rng(seed)
    codes = ["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"] + ["i8", "u8"] * (format == "pcd")
    shapes = [(), (), (2,), (300,)]
    dtype = np.dtype(
        [
            (f"größe{index}", random.choice(codes), shapes[random.integers(4)])
            for index in range(random.integers(1, 6))
        ]
    )
    records = np.frombuffer(random.bytes(dtype.itemsize * random.integers(1, 200)), dtype)
    cloud = Cloud.from_records(records)
    assert_same(load(save(cloud, format), f"a.{format}"), cloud)


@pytest.mark.parametrize("format", ["ply", "pcd"])
def test_bool_and_float16_are_widened(format):
    cloud = load(save(Cloud(np.float16([[1, 2, 0.5]]), seen=[True]), format), f"a.{format}")
    assert cloud.records.tolist() == [(1, 2, 0.5, 1)]


@pytest.mark.parametrize(("name", "bits"), [("rgb", 0x010203), ("rgba", 0xFF010203)])
def test_colour_is_packed_for_pcd(name, bits):
    channels = {"red": 1, "green": 2, "blue": 3} | ({"alpha": 255} if name == "rgba" else {})
    cloud = Cloud(np.ones((1, 3)), **{key: np.uint8([value]) for key, value in channels.items()})
    as_pcd = load(save(cloud, "pcd"), "a.pcd")
    assert as_pcd[name].view("<u4").tolist() == [bits]
    assert_same(load(save(as_pcd, "ply"), "a.ply"), cloud)


@pytest.mark.parametrize(
    ("code", "word"),
    [("U4", 0xFF404070), ("F4", 0xFF404070), ("F4", "4.2108e+06"), ("F4", "5.9005876e-39")],
)
def test_printed_colour_is_unpacked(code, word):
    cloud = load(pcd(f"rgb:{code}", 1, "ascii", str(word).encode()), "a.pcd")
    assert load(save(cloud, "ply"), "a.ply").records.tolist() == [(0x40, 0x40, 0x70)]


def test_comments_cross_between_formats():
    cloud = load(ply("<", f"comment offset 1 2\nelement vertex 0\n{XYZ}"), "a.ply")
    as_pcd = load(save(cloud, "pcd"), "a.pcd")
    assert b"\n# offset 1 2\n" in as_pcd.layout.head
    assert save(as_pcd, "ply") == save(cloud)


POINT = np.float32([[1, 2, 3]])
PCD_XYZ = "x:F4 y:F4 z:F4"


@pytest.mark.parametrize(
    ("make", "format", "what"),
    [
        (lambda: load(mesh("<", [(0, 1, 2)]), "a.ply"), "pcd", "'face' element"),
        (lambda: load(mesh("<", []) + b"notes", "a.ply"), "kitti", "bytes after"),
        (lambda: load(pcd(PCD_XYZ, 4, "binary", bytes(48), 2, 2), "a.pcd"), "ply", "2 by 2"),
        (
            lambda: load(pcd(PCD_XYZ, 0, "ascii", b"", viewpoint="1 0 0 1 0 0 0"), "a.pcd"),
            "ply",
            "viewpoint",
        ),
        (lambda: Cloud(POINT, label=[1]), "ply", "int64"),
        (lambda: Cloud(POINT, ring=np.uint8([1])), "kitti", "'ring'"),
        (lambda: Cloud(POINT, intensity=[0.1]), "kitti", "precision"),
        (lambda: Cloud(POINT, **{"a\nend_header": [0.5]}), "ply", "field name"),
        (lambda: Cloud(POINT, **{"a b\rDATA ascii": [0.5]}), "pcd", "field name"),
    ],
)
def test_loss_must_be_allowed(make, format, what):
    cloud = make()
    with pytest.raises(FormatError, match=f"^[^\n]*{what}.*--allow-loss"):
        save(cloud, format)
    written = load(save(cloud, format, allow_loss=True), "a" + formats.suffix_of(format))
    assert np.array_equal(written.positions, cloud.positions)
    assert written.tail == b""


@pytest.mark.parametrize("count", [0, 2])
def test_the_runs_must_add_up_to_the_count(count):
    records = Cloud(POINT).records
    with pytest.raises(SettingsError, match="announced"):
        formats.write(io.BytesIO(), "ply", None, records.dtype, count, [records], [])


# Bad input

HUGE = 10**15
BAD_FILES = [
    ("ply", b"", "not a PLY file"),
    ("ply", b"\x89PNG\r\n", "not a PLY file"),
    ("ply", b"ply\nformat ascii 1.0\n", "no end_header"),
    ("ply", b"ply\nelement vertex 0\nend_header\n", "no format line"),
    ("ply", ply("<", FACES.format(0)), "no vertex element"),
    ("ply", ply("<", "element vertex 1\n"), "no properties"),
    ("ply", ply("<", f"element vertex -1\n{XYZ}"), "line 3"),
    ("ply", ply("<", "element vertex 1\nproperty real x\n"), "line 4.*no known type"),
    ("ply", ply("<", "element vertex 1\nproperty list float int x\n"), "no known type"),
    ("ply", ply("<", f"element vertex {HUGE}\n{XYZ}", bytes(99)), "cut short"),
    ("ply", ply("text", f"element vertex {HUGE}\n{XYZ}", b"1 2 3\n"), "cut short after 1 of"),
    ("ply", ply("<", f"{FACES.format(HUGE)}element vertex 0\n{XYZ}", bytes(9)), "after 9 of"),
    ("ply", ply("<", "element vertex 1\nproperty list int int v\n", b"\xff" * 8), "damaged"),
    ("ply", mesh("<", [])[:-1], "cut short after 4 of 5 points"),
    ("ply", mesh(">", [(0, 1, 2), (1, 2)])[:-1], "after 1 of 2 'face' rows"),
    ("ply", mesh("text", [(0, 1, 2)])[:-2], "line 15: expected 4 values.*found 3"),
    ("ply", column("float", ["1", "", "2,5"]), "line 8: '2,5' is not a number"),
    ("ply", column("float", ["1", "é"]), "line 7: 'é' is not a number"),
    ("ply", column("float", ["1 2", "3"]), "line 6: expected 1 values"),
    ("ply", column("list uchar int", ["-1"]), "not the length of a list"),
    ("ply", column("list int int", ["0"] * 9999 + ["2000" + " 1" * 2000]), "too uneven"),
    ("pcd", b"", "no DATA line"),
    ("pcd", b"ply\n", "not a PCD header line"),
    ("pcd", b"POINTS 0\nDATA ascii\n", "no FIELDS"),
    ("pcd", b"FIELDS x\nDATA ascii\n", "neither POINTS nor WIDTH"),
    ("pcd", b"FIELDS x y\nSIZE 4\nDATA ascii\n", "SIZE has 1 entries for 2"),
    ("pcd", pcd("x:F3", 0, "binary", b""), "unknown TYPE"),
    ("pcd", pcd(f"x:F4:{HUGE}", 1, "binary", b""), "bytes for each point"),
    ("pcd", pcd("x:F4", 1, "zip", b""), "not ascii, binary"),
    ("pcd", pcd("x:F4", 5, "binary", bytes(20), 2, 2), "is not POINTS"),
    ("pcd", pcd("x:F4", HUGE, "binary", bytes(20)), "cut short"),
    ("pcd", pcd("x:U1", 9, "binary_compressed", compressed(bytes(9))[:-1]), "cut short"),
    ("pcd", pcd("x:U1", 8, "binary_compressed", compressed(bytes(9))), "header needs 8"),
    ("pcd", pcd("x:U1", 9, "binary_compressed", struct.pack("<IIH", 2, 9, 9)), "damaged"),
    ("pcd", pcd("x:U1", 10**9, "binary_compressed", struct.pack("<IIH", 2, 10**9, 0)), "damaged"),
    ("bin", scan(1000, 4).tobytes()[:-4], "16-byte points"),
    ("bin", scan(1001, 4).tobytes()[:-16] + bytes(20), "16-byte points"),
    ("bin", scan(1000, 5).tobytes()[:-16], "20-byte points"),
    ("bin", (scan(1000, 5) + 0.5).tobytes(), "rows of 5"),
    ("bin", scan(1000, 6).tobytes(), "rows of 6"),
]


@pytest.mark.parametrize(("suffix", "data", "cause"), BAD_FILES, ids=[bad[2] for bad in BAD_FILES])
def test_a_bad_file_gets_one_line(tmp_path, suffix, data, cause):
    path = tmp_path / f"bad.{suffix}"
    path.write_bytes(data)
    for attempt in (lambda: formats.read(path), lambda: load(data, path.name)):
        with pytest.raises(FormatError) as caught:
            attempt()
        assert re.fullmatch(rf".*bad\.{suffix}: .*{cause}.*", str(caught.value))


@pytest.mark.parametrize(
    ("name", "data"),
    [("a.ply", mesh(encoding, [(0, 1, 2), (1, 2, 3, 4)])) for encoding in ENCODINGS]
    + [("a.pcd", pcd(PADDED, 2, encoding, body)) for encoding, body in PADDED_BODIES.items()],
    ids=[*ENCODINGS.values(), *PADDED_BODIES],
)
def test_a_changed_file_is_refused_or_comes_back(name, data):
    random = np.random.default_rng(5)
    for _ in range(300):
        changed = bytearray(data)
        place = random.integers(len(data))
        changed[place : place + random.integers(3)] = bytes(
            random.choice(list(b"019 \n\r-.e\xff\0"), random.integers(3)).tolist()
        )
        try:
            cloud = load(bytes(changed), name)
        except FormatError:
            continue
        assert_same(load(save(cloud), name), cloud)
        assert not formats.reader_for(Pipe(changed), name).byte_exact or save(cloud) == changed


@pytest.mark.skipif(not CORPUS.is_dir(), reason="the corpus is absent")
@pytest.mark.parametrize("folder", ["formats", "test", "train"])
def test_real_files_come_back(folder):
    for path in sorted((CORPUS / folder).rglob("*")):
        if not re.search(r"\.(ply|pcd|bin)(\.gz)?$", path.name):
            continue
        with formats.open_source(path) as file:
            data = file.read()
        reader = formats.reader_for(io.BytesIO(data), path.name)
        cloud = load(data, path.name)
        if reader.byte_exact:
            assert save(cloud) == data, path
        else:
            again = load(save(cloud), path.name)
            assert_same(again, cloud)
            assert (again.layout, again.tail) == (cloud.layout, cloud.tail), path
