"""Binary rows. Those with lists differ in size, so they are found before they are read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from puncta.formats.columns import Column, Span, in_use, lengths_in
from puncta.formats.source import Source

WINDOW_BYTES = 1 << 17
ENDLESS = 1 << 40
"""Stands for a list length that is negative or cannot be read: no file is that long."""


def record_type(columns: Sequence[Column]) -> np.dtype:
    """The type of rows without lists, in the file's byte order."""
    return np.dtype([(column.name, column.dtype, column.shape) for column in columns])


@dataclass
class BinaryRows:
    raw: bytes
    spans: dict[str, Span]

    def values(self, column: Column) -> np.ndarray:
        return _at_every_byte(self.raw, column.dtype)[self._places(column)]

    def replaced(self, changes: dict[Column, np.ndarray]) -> bytes:
        data = bytearray(self.raw)
        for column, values in changes.items():
            _at_every_byte(data, column.dtype)[self._places(column)] = values
        return bytes(data)

    def _places(self, column: Column) -> np.ndarray:
        return self.spans[column.name].places(column.dtype.itemsize)


def read_rows(
    source: Source, columns: Sequence[Column], count: int, what: str
) -> Iterator[BinaryRows]:
    done, window = 0, WINDOW_BYTES
    while done < count:
        data = bytes(source.peek(window))
        starts = _row_starts(data, columns)[: count - done]
        if len(starts):
            spans, ends = _locate(data, columns, starts)
            source.skip(int(ends[-1]))
            done, window = done + len(starts), WINDOW_BYTES
            yield BinaryRows(data[: ends[-1]], spans)
        elif len(data) == window and _may_end(source, data, columns):
            window *= 2
        else:
            raise source.error(f"cut short or damaged after {done:,} of {count:,} {what}")


def _may_end(source: Source, data: bytes, columns: Sequence[Column]) -> bool:
    """Whether the file could hold the first list of a row that is longer than `data`."""
    spans, _ = _locate(data, columns, np.zeros(1, np.int64))
    known = [span for span in spans.values() if span.first[0] <= len(data)]
    return all(span.lengths[0] < (source.most_bytes or ENDLESS) for span in known)


def _row_starts(data: bytes, columns: Sequence[Column]) -> np.ndarray:
    """Where whole rows start, from the first on."""
    starts = np.zeros(1, np.int64)
    size = int(_locate(data, columns, starts)[1][0])
    if size > len(data):
        return starts[:0]
    alike = np.arange(len(data) // size) * size
    if np.array_equal(_locate(data, columns, alike)[1], alike + size):
        return alike
    if len(data) > WINDOW_BYTES:
        return starts
    # Rows differ. Work out where a row would end from every byte, then follow that chain from the
    # first, doubling the length of the jumps each time.
    beyond = len(data) + 1
    ends = np.minimum(_locate(data, columns, np.arange(beyond + 1))[1], beyond)
    jumps = ends
    while starts[-1] < beyond:
        starts, jumps = np.concatenate([starts, jumps[starts]]), jumps[jumps]
    return starts[ends[starts] < beyond]


def _locate(
    data: bytes, columns: Sequence[Column], starts: np.ndarray
) -> tuple[dict[str, Span], np.ndarray]:
    """Each column's span in the rows that begin at `starts`, and where those rows end."""
    spans, place = {}, starts
    for column in columns:
        if column.length_dtype is None:
            lengths = np.broadcast_to(column.repeat, len(starts))
        else:
            stored = _at_every_byte(data, column.length_dtype)
            readable = place < len(stored)
            lengths = np.full(len(starts), ENDLESS)
            lengths[readable] = stored[place[readable]]
            lengths[(lengths < 0) | (lengths > ENDLESS)] = ENDLESS
            place = place + column.length_dtype.itemsize
        spans[column.name] = Span(place, lengths)
        place = place + lengths * column.dtype.itemsize
    return spans, place


def _at_every_byte(data: bytes | bytearray, dtype: np.dtype) -> np.ndarray:
    """A view whose item i is the value that starts at byte i."""
    return np.ndarray(max(len(data) - dtype.itemsize + 1, 0), dtype, data, strides=(1,))


def row_bytes(run: np.ndarray, columns: Sequence[Column]) -> memoryview:
    """The records as the file stores them."""
    if any(column.is_list for column in columns):
        return _ragged_bytes(run, columns)
    stored = record_type(columns)
    if run.dtype != stored:
        run = run[list(stored.names or ())].astype(stored)
    return np.ascontiguousarray(run).view(np.uint8).data


def _ragged_bytes(run: np.ndarray, columns: Sequence[Column]) -> memoryview:
    def cells(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
        return np.ascontiguousarray(values, dtype).reshape(len(run), -1).view(np.uint8)

    parts, used = [], []
    for column in columns:
        lengths = lengths_in(run, column)
        if column.length_dtype is not None:
            parts.append(cells(lengths, column.length_dtype))
            used.append(np.ones_like(parts[-1], bool))
        parts.append(cells(run[column.name], column.dtype))
        used.append(in_use(lengths * column.dtype.itemsize, parts[-1].shape[1]))
    return np.hstack(parts)[np.hstack(used)].data
