"""Rows of numbers as text. NumPy finds the words and Arrow converts them, a block at a time.

Import this only for a text file: Arrow is slow to load.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from puncta.errors import FormatError
from puncta.formats.columns import Column, Span, in_use, lengths_in
from puncta.formats.content import is_packed_colour, printable_colour
from puncta.formats.digits import LARGEST_EXACT_INTEGER, printed_values
from puncta.formats.long_digits import LONG_STYLES, in_style
from puncta.formats.source import BLOCK_BYTES, LONGEST_LINE, Source, quoted


@dataclass
class TextRows:
    source: Source
    raw: bytes
    words: pa.Array
    bounds: np.ndarray
    """Row i has the words from bounds[i] up to bounds[i + 1]."""
    line_numbers: np.ndarray
    spans: dict[str, Span] = field(default_factory=dict)

    def values(self, column: Column) -> np.ndarray:
        return self._numbers(self.spans[column.name].places(1))

    def words_of(self, column: Column) -> pa.Array:
        return self.words.take(self.spans[column.name].places(1))

    def replaced(self, changes: dict[Column, np.ndarray]) -> bytes:
        words, choice = self.words.cast(pa.string()), np.arange(len(self.words))
        for column, values in changes.items():
            choice[self.spans[column.name].places(1)] = len(words) + np.arange(len(values))
            words = pa.concat_arrays([words, words_for(values)])
        ending = b"\r\n" if self.raw.endswith(b"\r\n") else self.source.newline
        return _lines([_joined(words.take(choice), np.diff(self.bounds))], ending)

    def locate(self, columns: Sequence[Column]) -> None:
        """Fill `spans`, and check that each row has just the words that the header promises."""
        place, ends = self.bounds[:-1], self.bounds[1:]
        for column in columns:
            lengths = np.full(len(ends), column.repeat)
            if column.is_list:
                lengths = self._list_lengths(np.minimum(place, ends - 1), place < ends)
                place = place + 1
            self.spans[column.name] = Span(place, lengths)
            place = place + lengths
        for row in np.flatnonzero(place != ends)[:1]:
            found, wanted = ends[row] - self.bounds[row], place[row] - self.bounds[row]
            cause = f"expected {wanted} values separated by spaces, but found {found}"
            raise self._error(self.bounds[row], cause)

    def _list_lengths(self, places: np.ndarray, present: np.ndarray) -> np.ndarray:
        lengths = np.where(present, self._numbers(places), 0)
        valid = (lengths >= 0) & (lengths < 2**32) & (lengths == np.rint(lengths))
        for place in places[~valid][:1]:
            raise self._error(place, f"{self._quoted(place)} is not the length of a list")
        return lengths.astype(np.int64)

    def _numbers(self, places: np.ndarray) -> np.ndarray:
        words = self.words.take(places)
        try:
            return numbers_in(words)
        except pa.ArrowInvalid:
            place = places[first_unreadable(words)]
            raise self._error(place, f"{self._quoted(place)} is not a number") from None

    def _quoted(self, place: int) -> str:
        return quoted(self.words[place].as_py())

    def _error(self, place: int, cause: str) -> FormatError:
        row = np.searchsorted(self.bounds, place, side="right") - 1
        return self.source.error(f"line {self.line_numbers[row]}: {cause}")


def numbers_in(words: pa.Array) -> np.ndarray:
    """As float64, or as 64-bit integers where that would round them. Raises `ArrowInvalid`."""
    values = words.cast(pa.float64()).to_numpy()
    if (np.abs(values) >= LARGEST_EXACT_INTEGER).any():
        plain = pc.replace_substring_regex(words, r"^\+|\.0*$", "")
        for integer in (pa.int64(), pa.uint64()):
            with suppress(pa.ArrowInvalid):
                return plain.cast(integer).to_numpy()
    # "-nan" is printed back as "nan", so the two must read alike.
    return np.where(np.isnan(values), np.nan, values)


def read_rows(
    source: Source, columns: Sequence[Column], count: int, what: str
) -> Iterator[TextRows]:
    """Rows, one to a line. Blank lines do not count."""
    done = 0
    while done < count:
        data = _peek_lines(source)
        if not data:
            raise source.error(f"cut short after {done:,} of {count:,} {what}")
        rows = _split(source, data, count - done)
        rows.locate(columns)
        source.skip(len(rows.raw))
        source.lines_read += rows.raw.count(source.newline)
        done += len(rows.line_numbers)
        yield rows


def _peek_lines(source: Source) -> bytes:
    window = BLOCK_BYTES
    while len(data := source.peek(window)) == window:
        if end := data.rfind(source.newline) + 1:
            return bytes(data[:end])
        if (window := 2 * window) > LONGEST_LINE:
            raise source.error(f"a line may take at most {LONGEST_LINE >> 20} MB")
    return bytes(data)


def _split(source: Source, data: bytes, most_rows: int) -> TextRows:
    letters = np.frombuffer(data, np.uint8)
    in_word = letters > ord(" ")
    edges = np.flatnonzero(np.diff(in_word, prepend=False, append=False))
    word_starts, word_ends = edges[::2], edges[1::2]
    line_ends = np.append(np.flatnonzero(letters == ord(source.newline)) + 1, len(data))
    words_so_far = np.searchsorted(word_starts, line_ends)
    lines = np.flatnonzero(np.diff(words_so_far, prepend=0))[:most_rows]
    bounds = np.append(0, words_so_far[lines])
    buffers = [
        None,
        pa.py_buffer(offsets_for(word_ends - word_starts)),
        pa.py_buffer(letters[in_word]),
    ]
    words = pa.Array.from_buffers(pa.binary(), int(bounds[-1]), buffers)
    raw = data[: line_ends[lines[-1]]] if len(lines) == most_rows else data
    return TextRows(source, raw, words, bounds, source.lines_read + lines + 1)


def first_unreadable(words: pa.Array) -> int:
    """Arrow does not say which word it failed on, so bisect."""
    low, high = 0, len(words)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            words[low:middle].cast(pa.float64())
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low


def print_rows(
    run: np.ndarray, columns: Sequence[Column], styles: dict[str, str], ending: bytes
) -> bytes:
    cells = []
    for column in columns:
        values, lengths = run[column.name], lengths_in(run, column)
        if is_packed_colour(column) and values.dtype == np.float32:
            values = printable_colour(values)
        if column.is_list:
            cells.append(words_for(lengths))
        if values.ndim == 1:
            cells.append(words_for(values, styles.get(column.name)))
        else:
            words = words_for(values[in_use(lengths, values.shape[1])], styles.get(column.name))
            cells.append(_joined(words, lengths))
    return _lines(cells, ending)


def words_for(values: np.ndarray, style: str | None = None) -> pa.Array:
    if values.dtype.kind == "f" and style in LONG_STYLES:
        return in_style(values, style)
    if values.dtype == np.float32 and style:
        values = printed_values(values, style)
    elif values.dtype in (np.bool_, np.float16):
        values = values.astype(np.float32)
    return pa.array(np.ascontiguousarray(values)).cast(pa.string())


def _joined(words: pa.Array, lengths: np.ndarray) -> pa.Array:
    """Each row's words as one cell, which is null for an empty list."""
    lists = pa.ListArray.from_arrays(offsets_for(lengths), words, mask=pa.array(lengths == 0))
    return pc.binary_join(lists, " ")


def _lines(cells: list[pa.Array], ending: bytes) -> bytes:
    return lines_of(pc.binary_join_element_wise(*cells, " ", null_handling="skip"), ending)


def lines_of(rows: pa.Array, ending: bytes) -> bytes:
    if not len(rows):
        return b""
    block = pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows.view(pa.binary())), ending)
    return block[0].as_buffer().to_pybytes() + ending


def offsets_for(lengths: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(lengths)).astype(np.int32)
