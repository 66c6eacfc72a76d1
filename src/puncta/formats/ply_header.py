"""A PLY header, parsed with its lines kept, so that only what must change is written anew."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from puncta.formats.columns import Column, check_field_count, with_unique_names
from puncta.formats.source import Source, ending_of, quoted, whole_number, words_of

TYPE_NAMES = {
    "i1": b"char",
    "u1": b"uchar",
    "i2": b"short",
    "u2": b"ushort",
    "i4": b"int",
    "u4": b"uint",
    "f4": b"float",
    "f8": b"double",
}
# Sized names are common. The 64-bit integers, float16 and bool are not standard, but are written.
TYPE_CODES = {
    **{name: code for code, name in TYPE_NAMES.items()},
    **{np.dtype(code).name.encode(): code for code in (*TYPE_NAMES, "i8", "u8", "f2")},
    b"half": "f2",
    b"bool": "u1",
}
ByteOrder = Literal["<", ">"]
BYTE_ORDERS: dict[bytes, ByteOrder] = {
    b"ascii": "<",
    b"binary_little_endian": "<",
    b"binary_big_endian": ">",
}
REMARKS = (b"comment", b"obj_info", b"#")


@dataclass(eq=False)
class Element:
    name: str
    """In lower case."""
    count: int
    line: int
    columns: list[Column] = field(default_factory=list)
    column_lines: list[int] = field(default_factory=list)


@dataclass
class Header:
    lines: list[bytes]
    encoding: bytes
    before: list[Element]
    points: Element
    after: list[Element]

    @property
    def is_text(self) -> bool:
        return self.encoding == b"ascii"

    @property
    def byte_order(self) -> ByteOrder:
        return BYTE_ORDERS[self.encoding]

    @property
    def ending(self) -> bytes:
        return ending_of(self.lines[0])

    @property
    def others(self) -> list[Element]:
        """The elements, besides the points, that hold anything."""
        return [other for other in self.before + self.after if other.count and other.columns]

    def rewritten(self, columns: Sequence[Column], count: int) -> bytes:
        """The header with these properties for its points. Other lines stay as they are."""
        points, lines = self.points, list(self.lines)
        if count != points.count:
            name = words_of(lines[points.line])[1]
            lines[points.line] = b"element %s %d" % (name, count) + self.ending
        added = {column.name: column for column in columns}
        for old, line in zip(points.columns, points.column_lines, strict=True):
            new = added.pop(old.name, None)
            if new is not old:
                lines[line] = self._property_line(new) if new else b""
        last = max(points.column_lines, default=points.line)
        lines[last] += b"".join(map(self._property_line, added.values()))
        return b"".join(lines)

    def _property_line(self, column: Column) -> bytes:
        words = [TYPE_NAMES[column.dtype.str[1:]], column.spelling]
        if column.length_dtype is not None:
            words = [b"list", TYPE_NAMES[column.length_dtype.str[1:]], *words]
        return b" ".join([b"property", *words]) + self.ending


def parse_header(source: Source) -> Header:
    lines: list[bytes] = []
    elements: list[Element] = []
    encoding = None
    has_started = False
    for line in source.header_lines():
        lines.append(line)
        match words_of(line.lower()):
            case []:
                pass
            case [b"ply"] if not has_started:
                has_started = True
            case _ if not has_started:
                break
            case [b"end_header"] if encoding:
                return _with_points_chosen(source, lines, encoding, elements)
            case [b"format", name, *_] if name in BYTE_ORDERS and not encoding:
                encoding = name
            case [b"element", name, number] if (count := whole_number(number)) is not None:
                elements.append(Element(name.decode(errors="replace"), count, len(lines) - 1))
            case [b"property", *types, _] if encoding and elements:
                elements[-1].columns.append(_column(source, line, types, BYTE_ORDERS[encoding]))
                elements[-1].column_lines.append(len(lines) - 1)
            case [keyword, *_] if keyword.startswith(REMARKS):
                pass
            case [b"property" | b"end_header", *_] if not encoding:
                raise source.error("the PLY header has no format line")
            case _:
                raise source.error(f"line {len(lines)}: {quoted(line)} is not a PLY header line")
    if not has_started:
        raise source.error("not a PLY file: it does not start with 'ply'")
    raise source.error("cut short: the PLY header has no end_header")


def _column(source: Source, line: bytes, types: list[bytes], byte_order: str) -> Column:
    spelling = line.split()[-1]
    name = spelling.decode(errors="replace")
    match [
        np.dtype(byte_order + TYPE_CODES[word]) if word in TYPE_CODES else word for word in types
    ]:
        case [np.dtype() as dtype]:
            return Column(name, spelling, dtype)
        case [bytes(b"list"), np.dtype(kind="i" | "u") as length_dtype, np.dtype() as dtype]:
            return Column(name, spelling, dtype, length_dtype=length_dtype)
    raise source.error(f"line {source.lines_read}: {quoted(line)} has no known type and name")


def _with_points_chosen(
    source: Source, lines: list[bytes], encoding: bytes, elements: list[Element]
) -> Header:
    check_field_count(sum(len(element.columns) for element in elements))
    for element in elements:
        element.columns = with_unique_names(element.columns)
    candidates = [element for element in elements if element.name == "vertex"] or [
        element
        for element in elements
        if {column.name.lower() for column in element.columns} >= {"x", "y", "z"}
    ]
    if not candidates:
        raise source.error("the PLY header has no vertex element")
    index = elements.index(candidates[0])
    return Header(lines, encoding, elements[:index], elements[index], elements[index + 1 :])


def split_head(head: bytes) -> tuple[Header, bytes]:
    """A layout's header, and the rows of the elements that come before the points."""
    source = Source([head], "the stored PLY header")
    return parse_header(source), b"".join(source.rest())
