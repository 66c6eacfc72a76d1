"""Scales: ways to turn a column of any type into integers from 0, and back bit for bit.

A scale gives each value a *cell*, which a model codes. Whatever the cell leaves open, such as low
bits or a NaN, is the *rest*, which the scale stores itself.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from puncta.stream.wire import Cursor, blob, damaged, floats, signed, varint
from puncta.values.bits import (
    bits_of,
    deviated,
    deviations,
    from_ordinals,
    ordinals,
    pack_array,
    read_array,
)
from puncta.values.lattice import MAX_INDEX, Lattice
from puncta.values.raw import pack_digits, unpack_digits

MAX_LIMIT = 1 << 61
MAX_EXPONENT = 900


def narrowest(cells: np.ndarray, limit: int) -> np.ndarray:
    return cells.astype(np.min_scalar_type(limit - 1) if limit <= 1 << 32 else np.int64, copy=False)


@dataclass(frozen=True)
class Scale(ABC):
    """Cells lie under `limit`."""

    dtype: np.dtype
    limit: int

    @abstractmethod
    def pack(self, column: np.ndarray, cells: np.ndarray) -> bytes:
        """The scale's own numbers, then the rest."""

    @classmethod
    @abstractmethod
    def read(cls, cursor: Cursor, dtype: np.dtype, limit: int, count: int) -> Self:
        """Read the scale's own numbers."""

    @abstractmethod
    def restore(self, cursor: Cursor, cells: np.ndarray) -> np.ndarray:
        """Read the rest, and give the column."""

    @property
    def zero(self) -> int:
        """How many cells the first one lies above the value 0, where that has a meaning."""
        return 0


@dataclass(frozen=True)
class Whole(Scale):
    """Bit patterns in order of value: `first` + cell * `step`, and a remainder if `is_inexact`."""

    first: int
    step: int
    is_inexact: bool

    def offsets(self, column: np.ndarray) -> np.ndarray:
        return ordinals(column) - self.first

    def pack(self, column: np.ndarray, cells: np.ndarray) -> bytes:
        numbers = divmod(self.first, 1 << 32)
        packed = b"".join(map(varint, (*numbers, self.step, self.is_inexact)))
        if self.is_inexact:
            packed += blob(pack_digits(cells, self.step, self.offsets(column) % self.step))
        return packed

    @classmethod
    def read(cls, cursor: Cursor, dtype: np.dtype, limit: int, count: int) -> Self:
        first = cursor.varint(2**32 - 1) << 32 | cursor.varint(2**32 - 1)
        return cls(dtype, limit, first, cursor.varint(MAX_LIMIT), bool(cursor.varint(1)))

    def restore(self, cursor: Cursor, cells: np.ndarray) -> np.ndarray:
        width = f"<u{self.dtype.itemsize}"
        step, first = np.array([self.step, self.first], np.uint64).astype(width)
        numbers = cells.astype(width) * step + first
        if self.is_inexact:
            numbers += unpack_digits(cells, self.step, cursor.blob()).astype(width)
        return from_ordinals(numbers, self.dtype)

    @property
    def zero(self) -> int:
        return (self.first - int(ordinals(np.zeros(1, self.dtype))[0])) // max(self.step, 1)


@dataclass(frozen=True)
class Table(Scale):
    """The rank among the distinct values, whose ordinals are `entries`."""

    entries: np.ndarray

    def pack(self, column: np.ndarray, cells: np.ndarray) -> bytes:
        return pack_array(np.diff(self.entries, prepend=self.entries.dtype.type(0)))

    @classmethod
    def read(cls, cursor: Cursor, dtype: np.dtype, limit: int, count: int) -> Self:
        gaps = read_array(cursor, f"<u{dtype.itemsize}", count)
        if len(gaps) != limit:
            raise damaged("a table of values has the wrong length")
        return cls(dtype, limit, np.cumsum(gaps, dtype=gaps.dtype))

    def restore(self, cursor: Cursor, cells: np.ndarray) -> np.ndarray:
        return from_ordinals(self.entries, self.dtype)[cells]


@dataclass(frozen=True)
class Indexed(Scale):
    """Cell 0 is index `first`. Values that come out wrong are listed, so any scale is exact."""

    first: int

    def indices(self, cells: np.ndarray) -> np.ndarray:
        return np.add(cells, self.first, dtype=np.int64)

    def pack_strays(self, column: np.ndarray, result: np.ndarray) -> bytes:
        # A decoder whose processor is set to flush denormals could not work them out.
        is_stray = bits_of(column) != bits_of(result)
        if column.dtype.kind == "f":
            is_stray |= is_denormal(column)
        rows = np.flatnonzero(is_stray)
        return pack_array(np.diff(rows, prepend=0).astype("<u4")) + pack_array(column[rows])

    def with_strays(self, cursor: Cursor, result: np.ndarray) -> np.ndarray:
        rows = np.cumsum(read_array(cursor, "<u4", len(result)), dtype=np.int64)
        strays = read_array(cursor, self.dtype, len(result))
        if len(rows) != len(strays) or rows.max(initial=0) >= len(result):
            raise damaged("a stray value lies outside its tile")
        result[rows] = strays
        return result


def is_denormal(column: np.ndarray) -> np.ndarray:
    """Read from the bits, which no processor setting changes. Zero wraps round to the top."""
    return (bits_of(column) << 1) - 1 < (2 << np.finfo(column.dtype).nmant) - 1


@dataclass(frozen=True)
class Grid(Indexed):
    """A lattice. If `is_inexact`, each of its points in use is moved by a few last digits."""

    lattice: Lattice
    is_inexact: bool

    def points(self, column: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """What the cells stand for, and the corrections that take them to `column`."""
        result = self.lattice.points(self.indices(cells), self.dtype)
        if not self.is_inexact:
            return result, None
        _, rows, ranks = np.unique(cells, return_index=True, return_inverse=True)
        steps = deviations(column[rows], result[rows])
        return deviated(result, steps[ranks]), steps

    def pack(self, column: np.ndarray, cells: np.ndarray) -> bytes:
        packed = signed(self.first) + floats(self.lattice) + varint(self.is_inexact)
        result, steps = self.points(column, cells)
        if steps is not None:
            packed += pack_array(steps + 1)  # -1 would fill every byte plane
        return packed + self.pack_strays(column, result)

    @classmethod
    def read(cls, cursor: Cursor, dtype: np.dtype, limit: int, count: int) -> Self:
        first, lattice = cursor.signed(), Lattice(*cursor.floats(3))
        return cls(dtype, limit, first, lattice, bool(cursor.varint(1)))

    def restore(self, cursor: Cursor, cells: np.ndarray) -> np.ndarray:
        result = self.lattice.points(self.indices(cells), self.dtype)
        if self.is_inexact:
            used, ranks = np.unique(cells, return_inverse=True)
            steps = read_array(cursor, f"<i{self.dtype.itemsize}", len(cells)) - 1
            if len(steps) != len(used):
                raise damaged("a grid has the wrong number of corrections")
            result = deviated(result, steps[ranks])
        return self.with_strays(cursor, result)

    @property
    def zero(self) -> int:
        return self.first


@dataclass(frozen=True)
class FixedPoint(Indexed):
    """Multiples of 2 ** `exponent`, towards zero, then the other bits of `precision` raw."""

    exponent: int
    precision: int

    def low_widths(self, indices: np.ndarray) -> np.ndarray:
        widths = np.maximum(self.precision - np.frexp(indices)[1], 0)
        return np.where(indices == 0, 0, widths).astype(np.int64)

    def join(self, indices: np.ndarray, widths: np.ndarray, digits: np.ndarray) -> np.ndarray:
        magnitudes = np.ldexp((np.abs(indices) << widths | digits) * 1.0, self.exponent - widths)
        return np.copysign(magnitudes, indices).astype(self.dtype)

    def pack(self, column: np.ndarray, cells: np.ndarray) -> bytes:
        indices = self.indices(cells)
        widths = self.low_widths(indices)
        scaled = np.ldexp(np.abs(column, dtype=np.float64), widths - self.exponent)
        digits = np.where(scaled < 2 * MAX_INDEX, scaled, 0).astype(np.int64) & (1 << widths) - 1
        return (
            signed(self.first)
            + signed(self.exponent)
            + varint(self.precision)
            + blob(pack_digits(cells, 1 << widths, digits))
            + self.pack_strays(column, self.join(indices, widths, digits))
        )

    @classmethod
    def read(cls, cursor: Cursor, dtype: np.dtype, limit: int, count: int) -> Self:
        first, exponent, precision = cursor.signed(), cursor.signed(), cursor.varint(53)
        if abs(exponent) > MAX_EXPONENT:
            raise damaged("a scale has an impossible exponent")
        return cls(dtype, limit, first, exponent, precision)

    def restore(self, cursor: Cursor, cells: np.ndarray) -> np.ndarray:
        indices = self.indices(cells)
        widths = self.low_widths(indices)
        digits = unpack_digits(cells, 1 << widths, cursor.blob())
        return self.with_strays(cursor, self.join(indices, widths, digits))


KINDS: tuple[type[Scale], ...] = (Whole, Table, Grid, FixedPoint)


@np.errstate(all="ignore")
def pack_scale(scale: Scale, column: np.ndarray, cells: np.ndarray) -> bytes:
    head = varint(KINDS.index(type(scale))) + varint(scale.limit - 1)
    return head + blob(scale.pack(np.ascontiguousarray(column), cells))


@dataclass(frozen=True)
class StoredScale:
    """A scale as read from a stream, with its rest still packed until the cells are known."""

    scale: Scale
    rest: Cursor

    @classmethod
    def read(cls, cursor: Cursor, dtype: np.dtype, count: int) -> Self:
        kind, limit = KINDS[cursor.varint(len(KINDS) - 1)], cursor.varint(MAX_LIMIT - 1) + 1
        if kind is FixedPoint and dtype.kind != "f":
            raise damaged("an integer field has a scale for floats")
        rest = Cursor.over(cursor.blob(), cursor.part)
        return cls(kind.read(rest, dtype, limit, count), rest)

    @np.errstate(all="ignore")
    def restore(self, cells: np.ndarray) -> np.ndarray:
        if cells.max() >= self.scale.limit:
            raise damaged("a value lies outside its range")
        return self.scale.restore(self.rest, cells)
