"""A PCD header, parsed with its lines kept, so that only what must change is written anew."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from puncta.formats.columns import MOST_RECORD_BYTES, Column, check_field_count, with_unique_names
from puncta.formats.source import Source, ending_of, quoted, whole_number, words_of

FIELD_KEYWORDS = ("FIELDS", "SIZE", "TYPE", "COUNT")
KEYWORDS = ("VERSION", *FIELD_KEYWORDS, "WIDTH", "HEIGHT", "VIEWPOINT", "POINTS", "DATA")
ENCODINGS = (b"ascii", b"binary", b"binary_compressed")
TYPE_CODES = {b"F2", b"F4", b"F8", b"I1", b"I2", b"I4", b"I8", b"U1", b"U2", b"U4", b"U8"}

Entries = dict[str, list[bytes]]


@dataclass
class Header:
    lines: list[bytes]
    entries: Entries
    columns: list[Column]
    count: int
    grid: tuple[int, int] | None
    """The width and height of an organised cloud."""

    @property
    def encoding(self) -> bytes:
        return self.entries["DATA"][0].lower()

    @property
    def is_text(self) -> bool:
        return self.encoding == b"ascii"

    @property
    def ending(self) -> bytes:
        return ending_of(self.lines[0])

    def rewritten(self, columns: Sequence[Column], count: int) -> bytes:
        """The header for these fields and this many points. Other lines stay as they are."""
        changes: Entries = {}
        if columns != self.columns:
            changes["FIELDS"] = [column.spelling for column in columns]
            changes["SIZE"] = [b"%d" % column.dtype.itemsize for column in columns]
            changes["TYPE"] = [column.dtype.kind.upper().encode() for column in columns]
            changes["COUNT"] = [b"%d" % column.repeat for column in columns]
        if count != self.count:
            changes |= {"WIDTH": [b"%d" % count], "HEIGHT": [b"1"], "POINTS": [b"%d" % count]}
        lines = []
        for line in self.lines:
            keyword = _keyword_of(line)
            if keyword in KEYWORDS:
                # An old header may lack lines that the changes need: they go in the usual order.
                due = [name for name in KEYWORDS[: KEYWORDS.index(keyword) + 1] if name in changes]
                lines += [
                    b" ".join([name.encode(), *changes.pop(name)]) + self.ending
                    for name in due
                    if name == keyword or name not in self.entries
                ]
                if keyword in due:
                    continue
            lines.append(line)
        return b"".join(lines)


def _keyword_of(line: bytes) -> str:
    keyword = b"".join(words_of(line)[:1]).upper().decode(errors="replace")
    return "FIELDS" if keyword == "COLUMNS" else keyword


def parse_header(source: Source) -> Header:
    lines: list[bytes] = []
    entries: Entries = {}
    for line in source.header_lines():
        lines.append(line)
        keyword = _keyword_of(line)
        if not keyword or keyword.startswith("#"):
            continue
        if keyword not in KEYWORDS:
            raise source.error(f"line {len(lines)}: {quoted(line)} is not a PCD header line")
        if keyword in entries:
            raise source.error(f"line {len(lines)}: the PCD header has {keyword} twice")
        entries[keyword] = words_of(line)[1:]
        if keyword == "DATA":
            if b" ".join(entries["DATA"]).lower() not in ENCODINGS:
                raise source.error(f"{quoted(line)} is not ascii, binary or binary_compressed")
            return Header(lines, entries, _columns(source, entries), *_extent(source, entries))
    raise source.error("cut short: the PCD header has no DATA line")


def _columns(source: Source, entries: Entries) -> list[Column]:
    if "FIELDS" not in entries:
        raise source.error("the PCD header has no FIELDS line")
    check_field_count(len(names := entries["FIELDS"]))
    # The oldest headers name their columns and no more: each is one float32.
    defaults = {"TYPE": b"F", "SIZE": b"4", "COUNT": b"1"}
    lists = {key: entries.get(key, [default] * len(names)) for key, default in defaults.items()}
    for keyword, words in lists.items():
        if len(words) != len(names):
            raise source.error(f"{keyword} has {len(words)} entries for {len(names)} FIELDS")
    columns = []
    for name, kind, size, count in zip(names, *lists.values(), strict=True):
        if kind.upper() + size not in TYPE_CODES:
            cause = f"TYPE {quoted(kind)} with SIZE {quoted(size)}"
            raise source.error(f"field {quoted(name)} has the unknown {cause}")
        if not (repeat := whole_number(count)):
            raise source.error(f"field {quoted(name)} has the COUNT {quoted(count)}")
        dtype = np.dtype("<" + (kind.lower() + size).decode())
        columns.append(Column(name.decode(errors="replace"), name, dtype, repeat))
    record_size = sum(column.dtype.itemsize * column.repeat for column in columns)
    if record_size > MOST_RECORD_BYTES:
        raise source.error(f"the header claims {record_size:,} bytes for each point")
    return with_unique_names(columns)


def _extent(source: Source, entries: Entries) -> tuple[int, tuple[int, int] | None]:
    """The number of points, and the grid that they fill if they are organised."""
    numbers = {}
    for keyword in ("WIDTH", "HEIGHT", "POINTS"):
        if keyword in entries:
            text = b" ".join(entries[keyword])
            if (number := whole_number(text)) is None:
                raise source.error(f"{keyword} is {quoted(text)}, which is not a count")
            numbers[keyword] = number
    if numbers.keys().isdisjoint({"WIDTH", "POINTS"}):
        raise source.error("the PCD header has neither POINTS nor WIDTH")
    width, height = numbers.get("WIDTH", 0), numbers.get("HEIGHT", 1)
    count = numbers.get("POINTS", width * height)
    # Some drivers leave WIDTH and HEIGHT at 0.
    if width * height not in (0, count):
        raise source.error(f"WIDTH {width} times HEIGHT {height} is not POINTS {count}")
    return count, (width, height) if min(width, height) > 1 else None


def header_of(head: bytes) -> Header:
    return parse_header(Source([head], "the stored PCD header"))
