"""Cuts lines of text into cells, a block at a time. NumPy finds them, and Arrow holds them."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from puncta.errors import FormatError
from puncta.formats.source import blocks_of
from puncta.formats.text import offsets_for

LONGEST_ROW = 1 << 20
SPACES = " "
"""As a separator, this stands for any run of spaces and tabs."""
NUMBER = r"(?i)^[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
BLANKS = ("", "na", "n/a", "#n/a", "null", "none", "-")
SPREADSHEET_ERROR = re.compile(rb"#(N/A|[A-Z/0]{3,12}[!?])")
STAND_INS = {"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " "}


class Lines(NamedTuple):
    """Line i starts at the byte starts[i], and at the cell bounds[i]. Both have one entry more."""

    data: bytes
    starts: np.ndarray
    bounds: np.ndarray
    cells: pa.Array
    """As they are spelled, in no known encoding."""
    words: pa.Array
    """The cells without spaces and quotes around them."""

    def text(self, line: int) -> bytes:
        return self.data[self.starts[line] : self.starts[line + 1]]

    def words_of(self, line: int) -> list[bytes]:
        return self.words[self.bounds[line] : self.bounds[line + 1]].to_pylist()

    def tally(self, marked: np.ndarray) -> np.ndarray:
        """How many of each line's cells are marked."""
        return np.diff(np.append(0, np.cumsum(marked))[self.bounds])

    def have_open_quotes(self) -> np.ndarray:
        is_odd = pc.bit_wise_and(pc.count_substring(self.cells, '"'), 1).cast(pa.bool_())
        is_open = pc.and_(is_odd, pc.starts_with(self.cells, '"'))
        return self.tally(is_open.to_numpy(zero_copy_only=False)) > 0

    def are_remarks(self) -> np.ndarray:
        letters = np.frombuffer(self.data + b"\n", np.uint8)
        first, second = letters[self.starts[:-1]], letters[self.starts[:-1] + 1]
        is_remark = (first == ord("#")) | (first == ord("/")) & (second == ord("/"))
        if is_remark.any():
            errors = [error.start() for error in SPREADSHEET_ERROR.finditer(self.data)]
            is_remark &= ~np.isin(self.starts[:-1], errors)
        return is_remark


def whole_lines(file: IO[bytes]) -> Iterator[bytes]:
    """Blocks of lines that each end in LF. UTF-16 comes as UTF-8."""
    start, blocks = file.read(2), blocks_of(file)
    if start in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        encoding = "utf-16-le" if start == codecs.BOM_UTF16_LE else "utf-16-be"
        start, blocks = codecs.BOM_UTF8, map(str.encode, codecs.iterdecode(blocks, encoding))
    try:
        for block in chain(blocks, [b""]):
            data = start + block
            end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
            if len(start := data[end:]) > LONGEST_ROW:
                raise FormatError(f"a line may take at most {LONGEST_ROW >> 20} MB")
            if end:
                yield _with_line_feeds(data[:end])
    except UnicodeError:
        raise FormatError("it starts as UTF-16 text, but is not") from None
    if start.strip(b"\0\x1a"):
        yield _with_line_feeds(start.rstrip(b"\r\0\x1a") + b"\n")


def _with_line_feeds(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def split(data: bytes, separator: str) -> Lines:
    letters = np.frombuffer(data, np.uint8)
    is_end = letters == ord("\n")
    ends = np.flatnonzero(is_end)
    is_gap = letters <= ord(" ") if separator == SPACES else letters == ord(separator)
    if b'"' in data:
        is_odd = np.logical_xor.accumulate(letters == ord('"'))
        is_gap &= is_odd == np.append(False, is_odd[ends[:-1]]).repeat(np.diff(ends, prepend=-1))
    is_gap |= is_end
    if separator == SPACES:
        edges = np.flatnonzero(np.diff(is_gap, prepend=True))
        cell_starts, cell_ends = edges[::2], edges[1::2]
    else:
        cell_ends = np.flatnonzero(is_gap)
        cell_starts = np.append(0, cell_ends[:-1] + 1)
    buffers = [None, *map(pa.py_buffer, (offsets_for(cell_ends - cell_starts), letters[~is_gap]))]
    cells = words = pa.Array.from_buffers(pa.binary(), len(cell_ends), buffers)
    for letter, plain in STAND_INS.items():
        if letter.encode() in data:
            words = pc.replace_substring(words, letter.encode(), plain)
    if separator != SPACES or words is not cells or b'"' in data:
        words = pc.ascii_trim(words.view(pa.string()), ' \t"').view(pa.binary())
    bounds = np.append(0, np.searchsorted(cell_ends, ends, side="right"))
    return Lines(data, np.append(0, ends + 1), bounds, cells, words)


def are_numbers(words: pa.Array) -> np.ndarray:
    return pc.match_substring_regex(words, NUMBER).to_numpy(zero_copy_only=False)


def are_blank(words: pa.Array) -> np.ndarray:
    lower = pc.ascii_lower(words.view(pa.string()))
    return pc.is_in(lower, pa.array(BLANKS)).to_numpy(zero_copy_only=False)


def with_points(words: pa.Array, decimal: str) -> pa.Array:
    """Beside decimal commas, a point would group thousands, so it is made unreadable."""
    if decimal == ".":
        return words
    return pc.replace_substring(pc.replace_substring(words, ".", "'"), ",", ".")
