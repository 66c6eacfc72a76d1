"""PCD, the Point Cloud Library's format: ascii, binary and binary_compressed."""

import struct
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import lzf
import numpy as np

from puncta.cloud import Layout
from puncta.errors import FormatError
from puncta.formats.binary import record_type
from puncta.formats.columns import Column, Lose, columns_for, spelling_for, stored_type
from puncta.formats.content import PACKED_COLOURS, Content, is_printed_integer
from puncta.formats.pcd_header import header_of, parse_header
from puncta.formats.reader import Reader
from puncta.formats.source import BLOCK_BYTES, BYTE_ORDER_MARK, Source
from puncta.formats.systems import layout_of
from puncta.formats.table import open_table, print_table, styles_of, write_table

BLANK_HEADER = b"""# .PCD v0.7 - Point Cloud Data file format
%sVERSION 0.7
FIELDS
WIDTH 0
HEIGHT 1
VIEWPOINT 0 0 0 1 0 0 0
POINTS 0
DATA binary
"""
DEFAULT_VIEWPOINT = [0, 0, 0, 1, 0, 0, 0]
LZF_SIZES = struct.Struct("<II")
LZF_EXPANSION = 88
LZF_MOST_BYTES = 2_000_000_000


def open_reader(source: Source) -> Reader:
    header = parse_header(source)
    if not header.columns:
        raise source.error("the PCD header has no fields")
    layout, tail = layout_of("pcd", b"".join(header.lines)), source.rest()
    if header.encoding != b"binary_compressed":
        return open_table(source, layout, header.columns, header.count, tail, header.is_text)
    dtype = record_type(header.columns)
    planes = _decompress(source, header.count * dtype.itemsize)
    records = Source(_interleave(planes, dtype, header.count), source.name)
    return Reader(layout, dtype, header.count, records, tail, byte_exact=False)


def _decompress(source: Source, size: int) -> bytes:
    sizes = source.read(LZF_SIZES.size)
    if not sizes and not size:
        return b""
    if len(sizes) < LZF_SIZES.size:
        raise source.error("cut short before the compressed points")
    compressed_size, stated_size = LZF_SIZES.unpack(sizes)
    if stated_size != size:
        raise source.error(f"the points take {stated_size:,} bytes, but the header needs {size:,}")
    compressed = bytes(source.read(compressed_size))
    if len(compressed) < compressed_size:
        raise source.error(f"cut short after {len(compressed):,} of {compressed_size:,} LZF bytes")
    if not size:
        return b""
    damaged = source.error("the LZF-compressed points are damaged")
    if size > compressed_size * LZF_EXPANSION:
        raise damaged
    _check_lzf_size(size, source.name)
    try:
        planes = lzf.decompress(compressed, size)
    except ValueError:
        raise damaged from None
    if planes is None or len(planes) != size:
        raise damaged
    return planes


def _check_lzf_size(size: int, name: str) -> None:
    if size > LZF_MOST_BYTES:
        raise FormatError(f"{name}: {size:,} bytes of points are too many for binary_compressed")


def _planes_of(data: bytes | bytearray, dtype: np.dtype, count: int) -> dict[str, np.ndarray]:
    """Views of compressed data's layout: all the values of one field, then those of the next."""
    return {
        name: np.frombuffer(data, field[0], count, field[1] * count)
        for name, field in (dtype.fields or {}).items()
    }


def _interleave(data: bytes, dtype: np.dtype, count: int) -> Iterator[bytes]:
    planes, step = _planes_of(data, dtype, count), BLOCK_BYTES // dtype.itemsize + 1
    for start in range(0, count, step):
        block = np.empty(min(step, count - start), dtype)
        for name, plane in planes.items():
            block[name] = plane[start : start + step]
        yield block.tobytes()


def order_is_fixed(head: bytes) -> bool:
    return header_of(head).grid is not None


def suits(layout: Layout, count: int) -> bool:
    """Whether the layout's header still makes sense with `count` points."""
    header = header_of(layout.head)
    return header.grid is None or count == header.count


def export(layout: Layout, content: Content, lose: Lose) -> Content:
    """What of the content can leave this layout."""
    header = header_of(layout.head)
    if header.grid:
        lose(f"the organised shape, {header.grid[0]} by {header.grid[1]}")
    if not _is_default_viewpoint(header.entries.get("VIEWPOINT", [])):
        lose("the viewpoint")
    padding = [
        column.name
        for column in header.columns
        if column.spelling == b"_" and column.dtype.itemsize == 1
    ]
    if padding and set(content.names) - set(padding):
        content = content.converted(padding, lambda run: {})
    if header.is_text:
        for name in PACKED_COLOURS.keys() & set(content.names):
            if content.dtype[name].kind == "f":
                content = _with_printed_colour_as_bits(content, name)
    lines = (line.removeprefix(BYTE_ORDER_MARK).strip() for line in header.lines)
    comments = [line[1:] for line in lines if line[:1] == b"#" and b".PCD v" not in line]
    return content.with_colour_unpacked().detached(comments, lose)


def _is_default_viewpoint(words: list[bytes]) -> bool:
    try:
        return [float(word) for word in words] in ([], DEFAULT_VIEWPOINT)
    except ValueError:
        return False


def _with_printed_colour_as_bits(content: Content, name: str) -> Content:
    """Text gives a packed colour either as an integer or as the float with the same bits."""

    def as_bits(run: np.ndarray) -> dict[str, np.ndarray]:
        values = run[name]
        is_integer = is_printed_integer(values)
        bits = values.astype("<f4").view("<u4")
        bits[is_integer] = values[is_integer]
        return {name: bits}

    return content.converted([name], as_bits)


def write(file: BinaryIO, layout: Layout | None, content: Content, lose: Lose) -> None:
    if layout is None:
        content = content.with_colour_packed()
        layout = Layout("pcd", BLANK_HEADER % b"".join(b"# %s\n" % c for c in content.comments))
    header, dtype = header_of(layout.head), content.dtype
    columns = columns_for(
        dtype, header.columns, lambda name: _declare(name, dtype[name], lose), header.is_text
    )
    file.write(header.rewritten(columns, content.count))
    if header.is_text:
        print_table(file, content.runs, columns, styles_of(layout, header.columns), header.ending)
    elif header.encoding == b"binary":
        write_table(file, content.runs, columns)
    else:
        _write_compressed(file, content, columns)
    for block in content.tail:
        file.write(block)


def _declare(name: str, field: np.dtype, lose: Lose) -> Column:
    return Column(name, spelling_for(name, lose), stored_type(field), *field.shape)


def _write_compressed(file: BinaryIO, content: Content, columns: Sequence[Column]) -> None:
    dtype = record_type(columns)
    size = content.count * dtype.itemsize
    _check_lzf_size(size, "PCD")
    data, done = bytearray(size), 0
    planes = _planes_of(data, dtype, content.count)
    for run in content.runs:
        for name, plane in planes.items():
            plane[done : done + len(run)] = run[name].reshape(len(run), *plane.shape[1:])
        done += len(run)
    # LZF adds a byte to every 32 that it cannot shrink.
    compressed = lzf.compress(bytes(data), size + size // 16 + 64) if size else b""
    file.write(LZF_SIZES.pack(len(compressed), size))
    file.write(compressed)
