"""The columns that a PLY or PCD header declares, and how they meet the fields of records."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from puncta.errors import FormatError

MOST_FIELDS = 1 << 14
MOST_RECORD_BYTES = 1 << 24

Lose = Callable[[str], None]
"""Called with what a format cannot hold. It raises unless the user allowed loss."""


@dataclass(frozen=True)
class Column:
    name: str
    """The field of the records. Unlike `spelling`, it is unique."""
    spelling: bytes
    dtype: np.dtype
    repeat: int = 1
    length_dtype: np.dtype | None = None
    """Set for a list, whose rows each start with their own length."""
    length_name: str = ""
    """The field that holds a list's lengths where they vary."""

    @property
    def is_list(self) -> bool:
        return self.length_dtype is not None

    @property
    def shape(self) -> tuple[int, ...]:
        return () if self.repeat == 1 else (self.repeat,)


class Span(NamedTuple):
    """Where a column lies in each of some rows, counted in bytes or in words."""

    first: np.ndarray
    lengths: np.ndarray

    def places(self, step: int) -> np.ndarray:
        """The place of every value, row after row."""
        before = np.cumsum(self.lengths) - self.lengths
        return (
            np.repeat(self.first - before * step, self.lengths)
            + np.arange(self.lengths.sum()) * step
        )


class Rows(Protocol):
    """A block of whole rows, binary or text."""

    raw: bytes
    spans: dict[str, Span]

    def values(self, column: Column) -> np.ndarray:
        """The column's values, row after row."""

    def replaced(self, changes: dict[Column, np.ndarray]) -> bytes:
        """The block with other values in some columns."""


def check_field_count(count: int) -> None:
    if count > MOST_FIELDS:
        raise FormatError(f"{count:,} fields are over the limit of {MOST_FIELDS:,}")


def check_record_size(size: int) -> None:
    if size > MOST_RECORD_BYTES:
        raise FormatError(f"a point may take at most {MOST_RECORD_BYTES >> 20} MB")


def unique_names(names: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
    columns = [Column(name, b"", np.dtype("u1")) for name in (*taken, *names)]
    return [column.name for column in with_unique_names(columns)[len(taken) :]]


def with_unique_names(columns: Sequence[Column]) -> list[Column]:
    """Number repeated names (`_`, `__2`, `__3`), and name the lengths of lists."""
    declared = {column.name for column in columns}
    uses: dict[str, int] = {}

    def unused(name: str, is_declared: bool) -> str:
        candidate = name
        while candidate in uses or (candidate in declared and not is_declared):
            uses[name] = uses.get(name, 1) + 1
            candidate, is_declared = f"{name}_{uses[name]}", False
        uses[candidate] = 1
        return candidate

    return [
        replace(
            column,
            name=(name := unused(column.name, is_declared=True)),
            length_name=unused(f"{name}_count", is_declared=False) if column.is_list else "",
        )
        for column in columns
    ]


def columns_for(
    dtype: np.dtype,
    declared: Iterable[Column],
    declare: Callable[[str], Column],
    is_text: bool,
) -> list[Column]:
    """The columns to write: those of the old header that still fit, then new ones."""
    names = dtype.names or ()
    columns = [
        column if _holds(column, dtype[column.name], is_text) else declare(column.name)
        for column in declared
        if column.name in names
    ]
    covered = {name for column in columns for name in (column.name, column.length_name)}
    return columns + [declare(name) for name in names if name not in covered]


def _holds(column: Column, field: np.dtype, is_text: bool) -> bool:
    if not is_text and field.base != column.dtype.newbyteorder("<"):
        return False
    if column.length_dtype is None:
        return field.shape == column.shape
    return bool(field.shape) and (is_text or field.shape[0] <= np.iinfo(column.length_dtype).max)


def spelling_for(name: str, lose: Lose) -> bytes:
    """A field's name as one word, so that it cannot add to or break a header."""
    word = "".join(letter if letter.isprintable() and letter != " " else "_" for letter in name)
    if word != name:
        lose(f"the field name {name!r}")
    return word.encode()


def stored_type(field: np.dtype) -> np.dtype:
    """The field's type, or a wider one for bool and float16, which no header here can declare."""
    return np.dtype({"|b1": "u1", "<f2": "<f4"}.get(field.base.str, field.base))


def lengths_in(run: np.ndarray, column: Column) -> np.ndarray:
    """How many values each record has in the column."""
    width = run.dtype[column.name].itemsize // run.dtype[column.name].base.itemsize
    if column.length_name in (run.dtype.names or ()):
        return run[column.length_name].astype(np.int64).clip(0, width)
    return np.full(len(run), width)


def in_use(lengths: np.ndarray, width: int) -> np.ndarray:
    """Which cells of rows padded to `width` hold values."""
    return np.arange(width) < lengths[:, None]
