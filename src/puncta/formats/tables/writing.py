"""Prints records as a text table, in the dialect that its notes describe."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from puncta.errors import FormatError
from puncta.formats.content import Content
from puncta.formats.scans import SCAN, Sorted
from puncta.formats.source import BYTE_ORDER_MARK, scratch, whole_number
from puncta.formats.table import in_blocks
from puncta.formats.tables.cells import SPACES
from puncta.formats.tables.notes import Notes
from puncta.formats.text import lines_of, words_for


def write_under(file: BinaryIO, head: bytes, notes: Notes, content: Content) -> None:
    printer = _Printer(file, notes, content)
    if not notes.scans:
        file.write(printer.head(head, content.count))
        printer.rows(content.runs)
    else:
        with scratch() as spool:
            records = Sorted(content.runs, content.dtype, len(notes.scans), spool)
            file.write(printer.head(head, records.count(0)))
            for number, opening in enumerate(notes.scans):
                if number or notes.count_line < 0:
                    printer.lines(_opening(opening, records.count(number), notes.is_grid))
                printer.rows(records.runs(number))
    for _, text in notes.remarks[printer.remarks_done :]:
        printer.lines(text)
    file.writelines(content.tail)


def cell_for(name: str, separator: str) -> bytes:
    word = " ".join(name.replace('"', "'").split())
    return (f'"{word}"' if separator in word else word).encode(errors="replace")


def _opening(text: str, count: int, is_grid: bool) -> str:
    """With this count. A grid that no longer holds becomes one column of points."""
    if text.count("\n") < 2:
        return f"{count}\n"
    columns, rows, rest = text.split("\n", 2)
    across, down = (whole_number(size.strip().encode()) or 0 for size in (columns, rows))
    return text if is_grid and across * down == count else f"1\n{count}\n{rest}"


class _Printer:
    def __init__(self, file: BinaryIO, notes: Notes, content: Content) -> None:
        self._file, self._notes, self._format = file, notes, content.format
        self._newline = notes.ending.lstrip(notes.separator).encode("latin-1")
        added = [name for name in content.names if name not in notes.names]
        self._names = [name for name in notes.names if name in content.names]
        self._names += [name for name in added if name != SCAN or len(notes.scans) < 2]
        self._labels = {
            name: pa.array([cell.encode("latin-1") for cell in cells], pa.binary())
            for name, cells in notes.labels.items()
        }
        self._places = [row for row, _ in notes.remarks]
        self._rows_done = self.remarks_done = 0

    def head(self, head: bytes, count: int) -> bytes:
        notes, mark = self._notes, BYTE_ORDER_MARK * head.startswith(BYTE_ORDER_MARK)
        lines = head.removeprefix(mark).splitlines(keepends=True)
        if 0 <= notes.count_line < len(lines):
            lines[notes.count_line] = b"%d" % count + self._newline
        if 0 <= notes.names_line < len(lines) and self._names != notes.names:
            cells = (cell_for(name, notes.separator) for name in self._names)
            lines[notes.names_line] = notes.separator.encode().join(cells) + self._newline
        return mark + b"".join(lines)

    def lines(self, text: str) -> None:
        self._file.write(text.encode("latin-1").replace(b"\n", self._newline))

    def rows(self, runs: Iterable[np.ndarray]) -> None:
        for run in in_blocks(runs):
            rows, start = self._joined(run), 0
            last = bisect_right(self._places, self._rows_done + len(run) - 1)
            for row, text in self._notes.remarks[self.remarks_done : last]:
                end = max(row - self._rows_done, start)
                self._file.write(lines_of(rows[start:end], self._notes.ending.encode("latin-1")))
                self.lines(text)
                start = end
            self._file.write(lines_of(rows[start:], self._notes.ending.encode("latin-1")))
            self._rows_done, self.remarks_done = self._rows_done + len(run), last

    def _joined(self, run: np.ndarray) -> pa.Array:
        cells = [self._cells(name, run[name]).view(pa.binary()) for name in self._names]
        return pc.binary_join_element_wise(*cells, self._notes.separator.encode())

    def _cells(self, name: str, values: np.ndarray) -> pa.Array:
        notes = self._notes
        if name in self._labels:
            if values.dtype.kind != "u" or values.max() >= len(self._labels[name]):
                raise FormatError(f"the field {name!r} has numbers that stand for no word")
            return self._labels[name].take(np.ascontiguousarray(values))
        words = words_for(values, notes.styles.get(name))
        if values.dtype.kind != "f":
            return words
        if notes.decimal == ",":
            words = pc.replace_substring(words, ".", ",")
            if notes.separator == ",":
                words = pc.binary_join_element_wise('"', words, '"', "")
        if (blank := notes.blanks.get(name)) is not None:
            blank = blank or '""' * (notes.separator == SPACES)
            words = pc.if_else(pa.array(np.isnan(values)), blank, words)
        return words
