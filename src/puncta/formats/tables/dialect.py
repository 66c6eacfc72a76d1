"""Works out from a table's first lines how it is written, and where its rows start."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from puncta.cloud import AXES
from puncta.errors import FormatError
from puncta.formats.columns import check_field_count, unique_names
from puncta.formats.source import quoted
from puncta.formats.tables.cells import SPACES, Lines, are_blank, are_numbers, split
from puncta.formats.tables.names import names_in, usual_names
from puncta.formats.tables.notes import PTX_LINES, SEPARATORS, Notes

LINES_SEEN = 200
REMARK = re.compile(rb"^\s*(#+|//|%)\s*")
UNITS = re.compile(rb"\s+(?=[\[(])")
GROUPED = re.compile(rb"[-+]?[1-9]\d{0,2},\d{3}")


class Shape(NamedTuple):
    """What most lines look like under one separator."""

    separator: str
    lines: Lines
    rows: list[int]
    numbers: np.ndarray
    """Which of their cells mostly hold numbers."""

    @classmethod
    def under(cls, separator: str, data: bytes) -> "Shape":
        lines = split(data, separator)
        is_number, widths = are_numbers(lines.words), np.diff(lines.bounds)
        rows = np.flatnonzero((lines.tally(is_number) > 1) & ~lines.are_remarks())[:LINES_SEEN]
        if not len(rows):
            return cls(separator, lines, [], np.zeros(0, bool))
        width = Counter(widths[rows].tolist()).most_common(1)[0][0]
        rows = rows[widths[rows] == width]
        numbers = is_number[lines.bounds[rows, None] + np.arange(width)].mean(axis=0) >= 0.5
        return cls(separator, lines, rows.tolist(), numbers)

    def column(self, place: int) -> list[bytes]:
        return self.lines.words.take(self.lines.bounds[self.rows] + place).to_pylist()

    def starts_rows(self, line: int) -> bool:
        words = self.lines.words[self.lines.bounds[line] : self.lines.bounds[line + 1]]
        places = np.flatnonzero(self.numbers)[:3]
        if len(words) != len(self.numbers):
            return False
        is_number = are_numbers(words)[places]
        return bool(is_number.any() and (is_number | are_blank(words)[places]).all())


def examine(data: bytes, format: str, columns: tuple[str, ...] | None) -> tuple[Notes, int, int]:
    """The notes so far, how many lines come before the rows, and a column that has numbers."""
    if b"\0" in data:
        raise FormatError("not a text file, or UTF-16 without its byte order mark")
    opening = data.split(b"\n", PTX_LINES)[:PTX_LINES] if format == "ptx" else []
    shape = _shape_of(data[sum(len(line) + 1 for line in opening) :] or b"\n")
    if not shape.rows:
        return _without_rows(data, format, columns), data.count(b"\n"), 0
    lines, remarks = shape.lines, shape.lines.are_remarks()
    first = next((n for n in shape.rows if shape.starts_rows(n)), shape.rows[0])
    while first and shape.starts_rows(first - 1) and not remarks[first - 1]:
        first -= 1
    notes = Notes([], shape.separator, _decimal_in(shape))
    above = [lines.text(line) for line in range(max(first - LINES_SEEN, 0), first)]
    for line, text in enumerate(above, first - len(above)):
        found = are_numbers(lines.words[lines.bounds[line] : lines.bounds[line + 1]])
        if text.strip().isdigit() and not opening:
            notes.count_line = line
        is_like_row = found.sum() > max(len(found) / 2, 1) and not (remarks[line] or opening)
        if is_like_row and not _has_axes(header_words(text, shape.separator)):
            first, above = line, above[: line - first]  # the parser will name its fault
            break
    width = len(shape.numbers)
    has_room = shape.separator != SPACES and not any(shape.column(width - 1))
    place, words = _header(above, notes, width, has_room)
    if has_room and not any(words[width - 1 :]):
        width, notes.ending = width - 1, shape.separator + "\n"
    check_field_count(width)
    if words:
        notes.names_line = place + first - len(above)
        names, notes.in_degrees = names_in([*words, b""][:width])
    else:
        names = usual_names(format, shape.numbers[:width].tolist())
    if columns and len(columns) != width:
        raise FormatError(f"--columns names {len(columns)} columns, but the rows have {width}")
    notes.names = unique_names(list(columns or names))
    return notes, 0 if opening else first, int(shape.numbers.argmax())


def header_words(text: bytes, separator: str) -> list[bytes]:
    text = REMARK.sub(b"", text.rstrip(b"\r\n"))
    text = UNITS.sub(b"", text) if separator == SPACES else text
    return split(text + b"\n", separator).words_of(0)


def _shape_of(data: bytes) -> Shape:
    shapes = [Shape.under(s, data) for s in SEPARATORS if s == SPACES or s.encode() in data]
    for shape in shapes:
        # Tabs may just be some of the spaces between numbers.
        is_spacing = shape.separator == "\t" and shapes[-1].numbers.sum() == len(shapes[-1].numbers)
        if shape.numbers.sum() >= 3 and not (is_spacing and _differ(shape, shapes[-1])):
            return shape
    return max(shapes, key=lambda shape: shape.numbers.sum())


def _differ(tabs: Shape, spaces: Shape) -> bool:
    return bool(spaces.numbers.sum() > tabs.numbers.sum())


def _decimal_in(shape: Shape) -> str:
    """Empty where these rows do not tell."""
    words = [word for place in np.flatnonzero(shape.numbers) for word in shape.column(int(place))]
    commas = [word for word in words if b"," in word]
    if (points := sum(b"." in word for word in words)) >= len(commas):
        return "." if points or shape.separator == "," else ""
    if shape.separator == "," and all(map(GROUPED.fullmatch, commas)):
        raise FormatError(
            f"the comma in {quoted(commas[0])} may group thousands or start decimals: "
            "save the table with decimal points and no grouping"
        )
    return ","


def _header(
    above: list[bytes], notes: Notes, width: int, has_room: bool
) -> tuple[int, list[bytes]]:
    """The last line that names the positions, or else the last that has a word for each column."""
    best: tuple[int, int, list[bytes]] = (0, -1, [])
    for place, text in enumerate(above):
        # A header is sometimes written with other separators than the rows.
        for separator in dict.fromkeys((notes.separator, ",", SPACES)):
            words = header_words(text, separator)
            while len(words) > width and not words[-1]:
                words.pop()
            if len(words) in (width, width - has_room):
                is_whole = separator == notes.separator and not REMARK.match(text)
                rank = 2 if _has_axes(words) else is_whole and all(words[1 : width - has_room])
                if rank and (rank == 2 or separator != SPACES or place == len(above) - 1):
                    best = max(best, (int(rank), place, words))
    _, place, words = best
    # Three words above three columns may be a title, and the columns are then the positions.
    return (place, words) if _has_axes(words) or notes.separator != SPACES else (-1, [])


def _has_axes(words: list[bytes]) -> bool:
    return set(AXES) <= set(names_in(words)[0])


def _without_rows(data: bytes, format: str, columns: tuple[str, ...] | None) -> Notes:
    notes, lines = Notes(list(AXES)), data.split(b"\n")[:-1]
    filled = [line for line, text in enumerate(lines) if text.strip()]
    for line in filled[-1:]:
        for separator in SEPARATORS:
            if _has_axes(words := header_words(lines[line], separator)):
                names = unique_names(names_in(words)[0])
                check_field_count(len(names))
                notes = Notes(names, separator, names_line=line)
    for line in filled:
        if lines[line].strip() == b"0":
            notes.count_line = line
    is_known = max(notes.names_line, notes.count_line) >= 0
    if not is_known and not all(REMARK.match(lines[line]) for line in filled):
        raise FormatError("there are no rows of numbers between spaces, tabs, commas or semicolons")
    notes.names = unique_names(list(columns or notes.names))
    return notes
