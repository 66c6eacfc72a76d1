"""Scales a group's values so that one step means the same for all: its peak becomes 255.

What no scale suits is kept exact: NaN, infinities, far outliers and normals of no length.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from puncta.attributes.groups import Space
from puncta.stream import zstd
from puncta.stream.wire import Cursor, blob, damaged, floats
from puncta.values.bits import filled

PEAK = 255.0
LARGEST, SMALLEST = 1e30, 1e-30
SAMPLE, TAIL = 8192, 200  # the bulk is a sample less a 200th at each end
MARKERS = 2
FINENESS = 2.0**12
WIDEST_PEAK, FARTHEST = 8, 32  # in widths of the bulk

Columns = Sequence[np.ndarray]


class Span(NamedTuple):
    """Decoded values lie from `low` to `high`. A quality's error is in proportion to `peak`."""

    low: float = 0
    high: float = PEAK
    peak: float = PEAK

    def pack(self) -> bytes:
        return floats(self)

    @classmethod
    def unpack(cls, cursor: Cursor) -> Self:
        span = cls(*cursor.floats(3))
        if not (-LARGEST <= span.low <= span.high <= LARGEST and 0 < span.peak <= 4 * LARGEST):
            raise damaged("a lossy chunk has an impossible range")
        return span


class Scaled(NamedTuple):
    span: Span
    values: list[np.ndarray]
    kept: np.ndarray | None  # column, point: where the value stays exact


@np.errstate(all="ignore")
def scaled(columns: Columns, space: Space) -> Scaled:
    if space.is_colour and all(column.dtype == np.uint8 for column in columns):
        return Scaled(Span(), list(columns), None)
    values = np.array(columns, np.float64)
    usable = np.abs(values) <= LARGEST
    if space is Space.DIRECTION:
        lengths = lengths_of(values)
        usable[:] = usable.all(axis=0) & (lengths > SMALLEST)
        values, span = values / lengths, Span(-1, 1, 2)
    elif usable.any():
        span = span_of(values, usable, space.is_colour, columns[0].dtype.kind == "f")
    else:
        span = Span()
    values = (values - span.low) * (PEAK / span.peak)
    if usable.all():
        return Scaled(span, list(values), None)
    return Scaled(span, list(map(filled, values, usable)), ~usable)


@np.errstate(all="ignore")
def rescaled(columns: Columns, span: Span) -> list[np.ndarray]:
    """Another frame's values, as `scaled` would give them for this span, and within it."""
    if span == Span() and all(column.dtype == np.uint8 for column in columns):
        return list(columns)
    values = np.array(columns, np.float64)
    reach = FARTHEST * span.peak
    usable = (values >= span.low - reach) & (values <= span.high + reach)
    values = (values.clip(span.low, span.high) - span.low) * (PEAK / span.peak)
    # Rounding keeps them clear of denormals.
    values = np.rint(values.clip(0, 4 * FARTHEST * PEAK) * FINENESS) / FINENESS
    return list(map(filled, values, usable))


def bulk_of(values: np.ndarray) -> tuple[float, float]:
    """A marker for missing data may be common, so the outermost distinct values go too."""
    sample = np.sort(values[:: len(values) // SAMPLE + 1])
    bottom, top = sample[len(sample) // TAIL], sample[-1 - len(sample) // TAIL]
    distinct = np.unique(sample)
    if skipped := max(len(distinct) // TAIL, min(len(distinct) // 4, MARKERS)):
        low, high = distinct[skipped], distinct[-1 - skipped]
        is_wide = max(bottom, low) < min(top, high)
        bottom, top = (max(bottom, low), min(top, high)) if is_wide else (low, high)
    return bottom, top


def span_of(values: np.ndarray, usable: np.ndarray, is_colour: bool, is_float: bool) -> Span:
    """Also takes the outliers out of `usable`."""
    bottom, top = bulk_of(values[usable])
    bulk = top - bottom
    if is_colour:
        # A type does not say what white is. Lighting may take a few values a little above it.
        bulk = max(2.0 ** math.frexp(0.8 * max(top, -bottom))[1], 1 if is_float else PEAK)
    if bulk:
        usable &= (values >= bottom - FARTHEST * bulk) & (values <= top + FARTHEST * bulk)
    low, high = values.min(where=usable, initial=top), values.max(where=usable, initial=bottom)
    peak = bulk if is_colour else min(high - low, WIDEST_PEAK * bulk or math.inf)
    # Adding zero drops the sign of -0.0, which min and max keep on some processors only.
    return Span(float(low) + 0.0, float(high) + 0.0, float(max(peak, SMALLEST)))


def lengths_of(vectors: np.ndarray) -> np.ndarray:
    x, y, z = vectors
    return np.sqrt(x * x + y * y + z * z)


@np.errstate(all="ignore")
def restore(
    columns: Columns, rows: np.ndarray | slice, values: Columns, span: Span, space: Space
) -> None:
    """Write scaled `values` back to some `rows` of the columns."""
    if span != Span():
        values = [each.astype(np.float64) * (span.peak / PEAK) + span.low for each in values]
    if space is Space.DIRECTION:
        lengths = lengths_of(np.array(values))
        values = list(np.where(lengths > 0, values / lengths, [[0], [0], [1]]))
    for column, decoded in zip(columns, values, strict=True):
        is_float = column.dtype.kind == "f"
        limits = np.finfo(column.dtype) if is_float else np.iinfo(column.dtype)
        low, high = max(span.low, float(limits.min)), min(span.high, float(limits.max))
        clipped = np.clip(decoded if is_float else np.rint(decoded), low, high)
        column[rows] = clipped + 0.0 if is_float else clipped.astype(column.dtype)


def pack_kept(columns: Columns, kept: np.ndarray) -> bytes:
    values = b"".join(column[rows].tobytes() for column, rows in zip(columns, kept, strict=True))
    return blob(zstd.pack(np.packbits(kept).tobytes())) + blob(zstd.pack(values))


def unpack_kept(cursor: Cursor, columns: Columns) -> np.ndarray:
    """Write the exact values to the columns, and say where they are."""
    size = len(columns) * len(columns[0])
    flags = np.frombuffer(zstd.unpack(cursor.blob(), (size + 7) // 8), np.uint8)
    kept = np.unpackbits(flags, count=size).view(np.bool_).reshape(len(columns), -1)
    sizes = [column.itemsize * int(rows.sum()) for column, rows in zip(columns, kept, strict=True)]
    data, at = zstd.unpack(cursor.blob(), sum(sizes)), 0
    for column, rows, size in zip(columns, kept, sizes, strict=True):
        column[rows] = np.frombuffer(data[at : at + size], column.dtype)
        at += size
    return kept
