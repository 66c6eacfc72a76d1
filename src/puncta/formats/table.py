"""The point records of a PLY or PCD file, binary or text, as the header's columns describe them.

Plain binary rows are read where they lie. The record type of text, or of rows with lists, depends
on all the values, so those are parsed once into scratch space and handed out from there.
"""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from puncta.cloud import Layout
from puncta.formats import binary
from puncta.formats.columns import Column, Rows, in_use
from puncta.formats.content import is_packed_colour
from puncta.formats.digits import SHORTEST, TypeSurvey, integer_type
from puncta.formats.reader import Reader
from puncta.formats.source import BLOCK_BYTES, Source

# Lists are padded to the longest. Past both of these limits that is too wasteful to go on with.
MOST_PADDING_RATIO = 64
MOST_PADDING_VALUES = 1 << 24


def read_rows(
    source: Source, columns: Sequence[Column], count: int, what: str, is_text: bool
) -> Iterator[Rows]:
    """Blocks of `count` rows in all. `what` names the rows in errors."""
    if not columns:
        return iter(())
    if is_text:
        from puncta.formats import text

        return text.read_rows(source, columns, count, what)
    return binary.read_rows(source, columns, count, what)


def open_table(
    source: Source,
    layout: Layout,
    columns: Sequence[Column],
    count: int,
    tail: Iterator[bytes],
    is_text: bool,
) -> Reader:
    if not is_text and not any(column.is_list for column in columns):
        return Reader(layout, binary.record_type(columns), count, source, tail, byte_exact=True)
    table = _SpooledTable(source, columns, is_text)
    for rows in read_rows(source, columns, count, "points", is_text):
        table.add(rows)
    dtype = table.record_type()
    records = Source(table.records(dtype), source.name)
    layout = replace(layout, notes=table.digits())
    reader = Reader(layout, dtype, count, records, tail, byte_exact=not is_text)
    reader.is_text, reader.too_precise = is_text, table.too_precise()
    return reader


def write_table(file: BinaryIO, runs: Iterable[np.ndarray], columns: Sequence[Column]) -> None:
    for run in in_blocks(runs):
        file.write(binary.row_bytes(run, columns))


def print_table(
    file: BinaryIO,
    runs: Iterable[np.ndarray],
    columns: Sequence[Column],
    styles: dict[str, str],
    ending: bytes,
) -> None:
    from puncta.formats import text

    for run in in_blocks(runs):
        file.write(text.print_rows(run, columns, styles, ending))


def styles_of(layout: Layout, declared: Sequence[Column]) -> dict[str, str]:
    return dict(zip((column.name for column in declared), layout.notes.split(), strict=False))


def in_blocks(runs: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    for run in runs:
        size = BLOCK_BYTES // run.itemsize + 1
        for start in range(0, len(run), size):
            yield run[start : start + size]


class _SpooledTable:
    def __init__(self, source: Source, columns: Sequence[Column], is_text: bool) -> None:
        self._source = source
        self._columns = columns
        self._spool = source.spool()
        self._block_sizes: list[int] = []
        self._surveys = {
            column: TypeSurvey(column.dtype, is_packed_colour(column))
            for column in columns
            if is_text
        }
        self._longest = dict.fromkeys(columns, 1)
        self._total = dict.fromkeys(columns, 0)

    def add(self, rows: Rows) -> None:
        for column in self._columns:
            values, lengths = rows.values(column), rows.spans[column.name].lengths
            if column in self._surveys:
                self._surveys[column].see(values, rows.words_of(column))  # type: ignore[attr-defined]
            self._longest[column] = max(self._longest[column], int(lengths.max(initial=0)))
            self._total[column] += len(values)
            pickle.dump((values, lengths if column.is_list else None), self._spool)
        self._block_sizes.append(len(lengths))

    def digits(self) -> str:
        styles = [survey.style for survey in self._surveys.values()]
        return " ".join(styles) if set(styles) - {SHORTEST} else ""

    def too_precise(self) -> tuple[str, ...]:
        return tuple(c.name for c, survey in self._surveys.items() if not survey.keeps_digits)

    def record_type(self) -> np.dtype:
        fields: list[tuple[str, np.dtype | None, tuple[int, ...]]] = []
        for column in self._columns:
            dtype = self._surveys[column].dtype if column in self._surveys else column.dtype
            if column.length_dtype is None:
                fields.append((column.name, dtype, column.shape))
                continue
            longest, total = self._longest[column], self._total[column]
            padding = longest * sum(self._block_sizes) - total
            if padding > max(MOST_PADDING_VALUES, MOST_PADDING_RATIO * total):
                raise self._source.error(
                    f"the lists of {column.name!r} are too uneven to pad to {longest:,} values"
                )
            if padding:
                length_dtype = integer_type(column.length_dtype, 0, longest)
                fields.append((column.length_name, length_dtype, ()))
            fields.append((column.name, dtype, (longest,)))
        return np.dtype(fields)

    def records(self, dtype: np.dtype) -> Iterator[bytes]:
        self._spool.seek(0)
        for size in self._block_sizes:
            block = np.zeros(size, dtype)
            for column in self._columns:
                values, lengths = pickle.load(self._spool)
                field = block[column.name]
                if lengths is None:
                    field[...] = values.reshape(field.shape)
                    continue
                field[in_use(lengths, field.shape[1])] = values
                if column.length_name in (dtype.names or ()):
                    block[column.length_name] = lengths
            yield block.tobytes()
