"""PLY: ASCII and both byte orders. The vertex element is the records; the rest is kept as it is."""

from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

import numpy as np

from puncta.cloud import Layout
from puncta.formats.columns import Column, Lose, columns_for, spelling_for, stored_type
from puncta.formats.content import Content
from puncta.formats.ply_header import TYPE_NAMES, Element, Header, parse_header, split_head
from puncta.formats.ply_references import grid_of, order_is_fixed, refers_to_points
from puncta.formats.reader import Reader
from puncta.formats.source import Source
from puncta.formats.systems import layout_of
from puncta.formats.table import open_table, print_table, read_rows, styles_of, write_table


def open_reader(source: Source) -> Reader:
    header = parse_header(source)
    points = header.points
    if not points.columns:
        raise source.error("the vertex element has no properties")
    head = b"".join(chain(header.lines, _checked_bytes(source, header, header.before)))
    tail = chain(_checked_bytes(source, header, header.after), source.rest())
    layout = layout_of("ply", head)
    return open_table(source, layout, points.columns, points.count, tail, header.is_text)


def _checked_bytes(source: Source, header: Header, elements: list[Element]) -> Iterator[bytes]:
    """The elements' bytes, walked row by row so that a file cut short among them is noticed."""
    for element in elements:
        what = f"{element.name!r} rows"
        for rows in read_rows(source, element.columns, element.count, what, header.is_text):
            yield rows.raw


def suits(layout: Layout, count: int) -> bool:
    """Whether the layout's header and other elements still make sense with `count` points."""
    is_tied = order_is_fixed(layout.head) or refers_to_points(layout.head)
    return not is_tied or count == split_head(layout.head)[0].points.count


def export(layout: Layout, content: Content, lose: Lose) -> Content:
    """What of the content can leave this layout."""
    header, _ = split_head(layout.head)
    for element in header.others:
        lose(f"the {element.name!r} element")
    if grid := grid_of(header):
        lose(f"the organised shape, {grid[0]} by {grid[1]}")
    remarks = (line.split(maxsplit=1) for line in header.lines)
    comments = [words[1] for words in remarks if len(words) == 2 and words[0] == b"comment"]
    return content.detached(comments, lose)


def write(file: BinaryIO, layout: Layout | None, content: Content, lose: Lose) -> None:
    if layout is None:
        layout = Layout("ply", _blank_header(content.comments))
    header, earlier_rows = split_head(layout.head)
    dtype, declared = content.dtype, header.points.columns
    columns = columns_for(
        dtype, declared, lambda name: _declare(name, dtype[name], header, lose), header.is_text
    )
    file.write(header.rewritten(columns, content.count) + earlier_rows)
    if header.is_text:
        print_table(file, content.runs, columns, styles_of(layout, declared), header.ending)
    else:
        write_table(file, content.runs, columns)
    for block in content.tail:
        file.write(block)


def _blank_header(comments: tuple[bytes, ...]) -> bytes:
    remarks = b"".join(b"comment %s\n" % comment for comment in comments)
    return b"ply\nformat binary_little_endian 1.0\n%selement vertex 0\nend_header\n" % remarks


def _declare(name: str, field: np.dtype, header: Header, lose: Lose) -> Column:
    dtype = stored_type(field)
    if dtype.str[1:] not in TYPE_NAMES:
        lose(f"the type {dtype} of the field {name!r}")
        dtype = np.dtype(np.float64)
    order = header.byte_order
    length_dtype = np.min_scalar_type(field.shape[0]).newbyteorder(order) if field.shape else None
    spelling = spelling_for(name, lose)
    return Column(name, spelling, dtype.newbyteorder(order), length_dtype=length_dtype)
