"""Opens a text table. A column's type depends on all its words, so rows go to scratch space."""

import io
import pickle
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from puncta.cloud import AXES
from puncta.errors import FormatError
from puncta.formats.reader import Reader
from puncta.formats.scans import SCAN, scan_field
from puncta.formats.source import BYTE_ORDER_MARK, LONGEST_HEADER, Source, quoted, whole_number
from puncta.formats.tables import cells
from puncta.formats.tables.cells import Lines, whole_lines
from puncta.formats.tables.dialect import examine
from puncta.formats.tables.notes import PTX_LINES, Notes, layout_of
from puncta.formats.tables.values import NotNumbers, Values

SAMPLE_BYTES = 1 << 16
THOUSANDS = re.compile(rb"[-+]?\d{1,3}[.,' ]\d{3}")
MOST_RESTARTS = 16
MOST_REMARKS = 1 << 16


def open_reader(source: Source) -> Reader:
    file = source.seekable()
    ending = re.search(rb"\r\0?\n|\r|\n", file.read(SAMPLE_BYTES))
    sample = b""
    for block in _blocks(file):
        sample += block
        if len(sample) > SAMPLE_BYTES:
            sample = sample[: sample.index(b"\n", SAMPLE_BYTES) + 1]
            break
    labelled: set[int] = set()
    for _ in range(MOST_RESTARTS):
        notes, above, key = examine(sample, source.format, source.columns)
        notes.decimal = notes.decimal or _later_decimal(file)
        table = _Table(source, notes, key, labelled)
        head = b"".join(sample.splitlines(keepends=True)[:above])
        try:
            table.read(_blocks(file), head)
            break
        except NotNumbers as found:
            labelled |= found.places
    else:
        raise FormatError("words keep turning up in columns of numbers")
    newline = ending[0].replace(b"\0", b"") if ending else b"\n"
    notes.ending = notes.ending.replace("\n", newline.decode())
    file.seek(0)
    mark = BYTE_ORDER_MARK * next(whole_lines(file), b"").startswith(BYTE_ORDER_MARK)
    dtype, footer = table.finish()
    if notes.count_line >= 0 and not notes.scans:
        is_count = whole_number(head.split(b"\n")[notes.count_line].strip()) == table.count
        notes.count_line = notes.count_line if is_count else -1
    layout = layout_of(source.format, mark + head.replace(b"\n", newline), notes.pack())
    records, tail = Source(table.records(dtype), source.name), footer.replace(b"\n", newline)
    reader = Reader(layout, dtype, table.count, records, iter([tail]), byte_exact=False)
    reader.is_text, reader.too_precise = True, table.too_precise()
    reader.words_in = partial(_words_in, notes.separator, notes.decimal)
    return reader


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    if file.seekable():
        file.seek(0)
    blocks = whole_lines(file)
    return filter(None, chain([next(blocks, b"").removeprefix(BYTE_ORDER_MARK)], blocks))


def _later_decimal(file: IO[bytes]) -> str:
    """For a table that starts with whole numbers only."""
    found = Source(_blocks(file), "")
    found.read(SAMPLE_BYTES // 2)
    marks = (re.search(rb"\d([.,])\d", block) for block in found.rest())
    return next((mark[1].decode() for mark in marks if mark), ".")


def _words_in(separator: str, decimal: str, file: IO[bytes]) -> Iterator[pa.Array]:
    for block in _blocks(file):
        words = cells.split(block, separator).words
        is_nan = pc.match_substring_regex(words, "(?i)^[-+]?nan$").to_numpy(zero_copy_only=False)
        if len(words := words.filter(pa.array(~(is_nan | cells.are_blank(words))))):
            yield cells.with_points(words, decimal)


class _Table:
    def __init__(self, source: Source, notes: Notes, key: int, labelled: set[int]) -> None:
        """`key` is a column that has a number in nearly every row."""
        self._format, self._notes, self._key, self._spool = (
            source.format,
            notes,
            key,
            source.spool(),
        )
        self._columns = [
            Values(name, place in labelled, notes.decimal) for place, name in enumerate(notes.names)
        ]
        self._lines_read = self._opening_left = self._aside_bytes = self.count = 0
        self._scan_starts: list[int] = []

    def read(self, blocks: Iterator[bytes], head: bytes) -> None:
        skipped, self._lines_read = len(head), head.count(b"\n")
        if self._format == "pts" and self._notes.count_line >= 0:
            self._open_scan(0, head.split(b"\n")[self._notes.count_line] + b"\n")
        for block in blocks:
            data, skipped = block[skipped:], max(skipped - len(block), 0)
            if data:
                lines = cells.split(data, self._notes.separator)
                self._add(lines, self._rows_among(lines))
                self._lines_read += len(lines.starts) - 1

    def _rows_among(self, lines: Lines) -> np.ndarray:
        """The lines that hold points. Others are noted, unless they are empty."""
        width, widths = len(self._columns), np.diff(lines.bounds)
        is_filled = pc.binary_length(lines.words).to_numpy() > 0
        filled = np.flatnonzero(lines.tally(is_filled))
        keys = np.minimum(lines.bounds[filled] + self._key, lines.bounds[filled + 1] - 1)
        is_remark = lines.are_remarks()[filled]
        is_row = (widths[filled] >= width) & ~is_remark
        if not (is_row & cells.are_numbers(lines.words.take(keys))).all():
            numbers = lines.tally(cells.are_numbers(lines.words))[filled]
            is_remark |= numbers == 0
            is_row &= ~is_remark
        if (widths > width).any():
            place = np.arange(len(is_filled)) - lines.bounds[:-1].repeat(widths)
            is_row &= lines.tally(is_filled & (place >= width))[filled] == 0
        if b'"' in lines.data:
            for line in filled[lines.have_open_quotes()[filled] & ~is_remark]:
                raise self._error(line, "a quote stays open: a cell cannot hold a line break")
        if self._format == "ptx":
            self._mark_openings(is_row, widths[filled] == 1)
        before = self.count + np.cumsum(is_row)
        for index in np.flatnonzero(~is_row).tolist():
            self._set_aside(lines, int(filled[index]), int(before[index]), is_remark[index])
        return filled[is_row]

    def _mark_openings(self, is_row: np.ndarray, is_single: np.ndarray) -> None:
        """A matrix's lines may be as wide as a row."""
        end = self._opening_left
        is_row[:end] = False
        for start in np.flatnonzero(is_single).tolist():
            if start >= end:
                is_row[start : (end := start + PTX_LINES)] = False

    def _set_aside(self, lines: Lines, line: int, rows_before: int, is_remark: bool) -> None:
        text, notes = lines.text(line), self._notes
        self._aside_bytes += len(text)
        if self._aside_bytes > LONGEST_HEADER or len(notes.remarks) > MOST_REMARKS:
            raise self._error(line, "too many lines are not rows of numbers")
        if self._opening_left:
            notes.scans[-1] += text.decode("latin-1")
            self._opening_left -= 1
        elif (notes.scans or self._format == "ptx") and text.strip().isdigit():
            self._open_scan(rows_before, text)
            self._opening_left = (PTX_LINES - 1) * (self._format == "ptx")
        elif is_remark:
            notes.remarks.append((rows_before, text.decode("latin-1")))
        else:
            found = len(lines.words_of(line))
            raise self._error(line, f"expected {len(self._columns)} values, but found {found}")

    def _open_scan(self, row: int, text: bytes) -> None:
        self._scan_starts.append(row)
        self._notes.scans.append(text.decode("latin-1"))

    def _add(self, lines: Lines, rows: np.ndarray) -> None:
        block, unreadable = [], set()
        for place, column in enumerate(self._columns if len(rows) else ()):
            places = lines.bounds[rows] + place
            found = column.take(lines.cells, lines.words, places)
            if not isinstance(found, int):
                block.append(found)
            elif column.needs_numbers:
                word = lines.words[places[found]].as_py()
                cause = f"{quoted(word)} in column {column.name!r} is not a number"
                hint = ": save it without grouped thousands" * bool(THOUSANDS.match(word))
                raise self._error(rows[found], cause + hint)
            else:
                unreadable.add(place)
        if unreadable:
            raise NotNumbers(unreadable)
        if block:
            pickle.dump(block, self._spool)
        self.count += len(rows)

    def _error(self, line: int, cause: str) -> FormatError:
        return FormatError(f"line {self._lines_read + line + 1:,}: {cause}")

    def finish(self) -> tuple[np.dtype, bytes]:
        """Complete the notes, and give the record type and the lines after the last row."""
        notes, footer = self._notes, []
        self._check_scans()
        while notes.remarks and notes.remarks[-1][0] == self.count:
            footer.append(notes.remarks.pop()[1].encode("latin-1"))
        types = {column.name: column.dtype for column in self._columns}
        positions = [column for column in self._columns if column.name in AXES]
        if not all(column.is_single for column in positions):
            types |= {column.name: column.widest for column in positions}
        else:
            types |= {column.name: np.dtype("<f4") for column in positions}
        for column in self._columns:
            column.note(notes, types[column.name])
        if len(notes.scans) > 1 and SCAN in types:
            raise FormatError(f"a file of several scans cannot have a column named {SCAN!r}")
        notes.is_grid = self._format == "ptx" and bool(notes.scans)
        return np.dtype([*types.items(), *scan_field(len(notes.scans))]), b"".join(footer[::-1])

    def _check_scans(self) -> None:
        if self._format == "ptx" and self.count and self._scan_starts[:1] != [0]:
            raise FormatError("a PTX file must start with the number of its columns")
        counts = np.diff([*self._scan_starts, self.count]).tolist()
        for text, count in zip(self._notes.scans, counts, strict=True):
            sizes = [whole_number(word) for word in text.encode("latin-1").split()[:2]]
            stated = (sizes[0] or 0) * (1 if len(sizes) == 1 else sizes[1] or 0)
            if count > stated and self._format == "pts" and len(counts) == 1:
                self._notes.scans = []  # nothing is missing, and the wrong count is kept as a title
            elif count != stated:
                cause = "cut short: " * (count < stated)
                raise FormatError(f"{cause}a scan has {count:,} rows, but announces {stated:,}")

    def too_precise(self) -> tuple[str, ...]:
        return tuple(column.name for column in self._columns if not column.keeps_digits)

    def records(self, dtype: np.dtype) -> Iterator[bytes]:
        done = self._spool.seek(0, io.SEEK_SET)
        while done < self.count:
            block = pickle.load(self._spool)
            records = np.empty(len(block[0]), dtype)
            for column, values in zip(self._columns, block, strict=True):
                records[column.name] = values
            if len(self._scan_starts) > 1:
                rows = done + np.arange(len(records))
                records[SCAN] = np.searchsorted(self._scan_starts, rows, side="right") - 1
            done += len(records)
            yield records.tobytes()
