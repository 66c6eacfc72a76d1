"""Splits: ways to turn a field into the columns that are coded.

Most fields are their own column. Others follow from earlier fields but for a small whole number and
a few last digits, and those two are coded instead.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from puncta.cloud import field_of, position_fields
from puncta.formats.content import PACKED_COLOURS
from puncta.stream.wire import Cursor, damaged, floats, listed, varint
from puncta.values.bits import deviated, deviations, spread_sample
from puncta.values.lattice import WHOLE_NUMBERS, Lattice, fitted_lattice

COLOUR_BYTES = [1, 2, 0, 3]  # green first: it predicts the others best
MAX_RAY = 1 << 24
SMALLEST_GUESS = 1e-30


class Kind(IntEnum):
    PLAIN = 0  # a column for each element
    BYTES = 1  # colour packed in four bytes
    UNIT = 2  # the last element of a unit vector: its sign, and a deviation
    RAY = 3  # a depth camera's x or y, over z: its pixel, and a deviation


@dataclass(frozen=True)
class Split:
    kind: Kind = Kind.PLAIN
    sources: tuple[int, ...] = ()  # the fields that a guess is made from
    rays: Lattice = WHOLE_NUMBERS

    def dtypes(self, field: np.dtype) -> list[np.dtype]:
        if self.kind is Kind.PLAIN:
            return [field.base] * (field.itemsize // field.base.itemsize)
        if self.kind is Kind.BYTES:
            return [np.dtype(np.uint8)] * 4
        return [np.dtype("<i4"), np.dtype(f"<i{field.itemsize}")]

    def others(self, records: np.ndarray) -> list[np.ndarray]:
        return [field_of(records, source).astype(np.float64) for source in self.sources]

    def guess(self, records: np.ndarray, choice: np.ndarray, dtype: np.dtype) -> np.ndarray:
        if self.kind is Kind.UNIT:
            rest = 1 - sum(other * other for other in self.others(records))
            guess = np.sqrt(np.maximum(rest, 0)) * (1 - 2.0 * choice)
        else:
            guess = self.rays.points(choice, np.dtype(np.float64)) * self.others(records)[0]
        # NaN payloads and denormals depend on the processor.
        return np.where(np.abs(guess) > SMALLEST_GUESS, guess, 0).astype(dtype)

    @np.errstate(all="ignore")
    def columns(self, records: np.ndarray, field: int) -> list[np.ndarray]:
        values = field_of(records, field)
        if self.kind is Kind.PLAIN:
            return list(values.T) if values.ndim > 1 else [values]
        if self.kind is Kind.BYTES:
            return [values[:, None].view(np.uint8)[:, byte] for byte in COLOUR_BYTES]
        if self.kind is Kind.UNIT:
            choice = np.signbit(values).astype("<i4")
        else:
            rays = self.rays.nearest(values / self.others(records)[0])
            choice = np.where(np.abs(rays) < MAX_RAY, rays, 0).astype("<i4")
        return [choice, deviations(values, self.guess(records, choice, values.dtype))]

    @np.errstate(all="ignore")
    def join(self, records: np.ndarray, field: int, columns: Sequence[np.ndarray]) -> None:
        values = field_of(records, field)
        if self.kind in (Kind.PLAIN, Kind.BYTES):
            for target, column in zip(self.columns(records, field), columns, strict=True):
                target[:] = column
        else:
            values[:] = deviated(self.guess(records, columns[0], values.dtype), columns[1])

    def pack(self) -> bytes:
        if self.kind in (Kind.PLAIN, Kind.BYTES):
            return varint(self.kind)
        rays = floats(self.rays) if self.kind is Kind.RAY else b""
        return varint(self.kind) + listed(map(varint, self.sources)) + rays

    @classmethod
    def read(cls, cursor: Cursor, dtype: np.dtype, field: int) -> Self:
        kind = cursor.member(Kind)
        if kind is Kind.PLAIN or (kind is Kind.BYTES and is_word(dtype[field])):
            return cls(kind)
        sources = cursor.listed(lambda: cursor.varint(len(dtype.names or ()) - 1))
        if kind is Kind.BYTES or not 0 < len(sources) < 4 or not are_floats(dtype, field, *sources):
            raise damaged("a field is split in an impossible way")
        return cls(kind, sources, Lattice(*cursor.floats(3)) if kind is Kind.RAY else WHOLE_NUMBERS)


def is_word(field: np.dtype) -> bool:
    return field.itemsize == 4 and not field.shape


def are_floats(dtype: np.dtype, *fields: int) -> bool:
    return all(dtype[field].kind == "f" and dtype[field].itemsize >= 4 for field in fields)


@np.errstate(all="ignore")
def choose_split(records: np.ndarray, field: int, earlier: Sequence[int]) -> Split:
    """`earlier` lists the fields that a decoder has by then, in order."""
    dtype, sample = records.dtype, spread_sample(records)
    names = dtype.names or ()
    if names[field].lower() in PACKED_COLOURS and is_word(dtype[field]):
        return Split(Kind.BYTES)
    if not are_floats(dtype, field):
        return Split()
    values = field_of(sample, field).astype(np.float64)
    noise = 4 * float(np.finfo(dtype[field]).eps)
    *across, depth = position_fields(dtype) or ("",)
    if names[field] in across:
        source = names.index(depth)
        if source in earlier and are_floats(dtype, source):
            slopes = np.unique(values / sample[depth])
            slopes = slopes[np.isfinite(slopes)]
            if rays := fitted_lattice(slopes, 4 * noise * np.abs(slopes).max(initial=0)):
                return Split(Kind.RAY, (source,), rays)
        return Split()
    for sources in tuple(earlier[-2:]), tuple(earlier[-3:]):
        if len(sources) > 1 and are_floats(dtype, *sources):
            split = Split(Kind.UNIT, sources)
            length = sum(other * other for other in split.others(sample)) + values * values
            is_varied = len(np.unique(values)) > len(values) // 16
            if is_varied and (np.abs(length - 1) < noise).mean() > 0.7:
                return split
    return Split()
