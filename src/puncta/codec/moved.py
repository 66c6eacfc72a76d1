"""The chunk of lossy positions: parts that a candidate coded, then strays, which are exact."""

from collections.abc import Sequence
from enum import IntFlag
from typing import NamedTuple

import numpy as np

from puncta.geometry import rounding
from puncta.geometry.lossy import Bounds, Candidate
from puncta.nn.models import Models
from puncta.stream.wire import Cursor, blob, damaged, listed, reals, varint
from puncta.values.bits import pack_array, read_array
from puncta.workers import Workers

FARTHEST = 1e30
SMALLEST = 1e-30  # a decoded coordinate under this is 0, which keeps float32 clear of denormals
EVEN = (1.0, 1.0, 1.0)

Aspect = tuple[float, float, float]
"""What makes the stored units of x, y and z equally long."""


class Has(IntFlag):
    ASPECT = 1
    STRAYS = 2


class Kind(IntFlag):
    ROUNDED = 1
    WHOLE = 2


class Part(NamedTuple):
    bounds: Bounds
    is_rounded: bool
    payload: bytes
    size: int
    """How many points it decodes to."""

    def pack(self) -> bytes:
        low, high, step, is_whole, _ = self.bounds
        kind = Kind.ROUNDED * self.is_rounded + Kind.WHOLE * is_whole
        head = varint(kind) + varint(self.size) + reals([*low, *high])
        return head + reals([step]) + blob(self.payload)


def pack(parts: Sequence[Part], strays: Sequence[np.ndarray], aspect: Aspect) -> bytes:
    has = Has.ASPECT * (aspect != EVEN) + Has.STRAYS * bool(len(strays[0]))
    return (
        varint(has)
        + (reals(aspect) if has & Has.ASPECT else b"")
        + listed(map(Part.pack, parts))
        + (b"".join(map(pack_array, strays)) if has & Has.STRAYS else b"")
    )


@np.errstate(all="ignore")
def store(
    columns: Sequence[np.ndarray], decoded: np.ndarray, bounds: Bounds, aspect: Aspect
) -> None:
    """Write a coder's points to the columns, in their own types."""
    for column, axis, factor in zip(columns, bounds.settle(decoded), aspect, strict=True):
        values = axis / factor if factor != 1 else axis
        if column.dtype.kind == "f":
            column[:] = np.where(np.abs(values) < SMALLEST, 0.0, values)
        else:
            limits = np.iinfo(np.uint8 if column.dtype.kind == "b" else column.dtype)
            column[:] = np.rint(values).clip(max(limits.min, -(2**62)), min(limits.max, 2**62))


def unpack(
    payload: bytes,
    candidate: Candidate,
    columns: Sequence[np.ndarray],
    models: Models,
    workers: Workers,
) -> None:
    """Fill in the columns."""
    cursor, done, total = Cursor.over(payload, "a chunk of lossy positions"), 0, len(columns[0])
    has = cursor.varint(Has.ASPECT | Has.STRAYS)
    x, y, z = cursor.reals(3) if has & Has.ASPECT else EVEN
    if not all(SMALLEST < factor < FARTHEST for factor in (x, y, z)):
        raise damaged("lossy positions have an impossible aspect")
    for _ in range(cursor.varint(total)):
        kind, count = cursor.varint(Kind.ROUNDED | Kind.WHOLE), cursor.varint(total - done)
        bounds = read_bounds(cursor, bool(kind & Kind.WHOLE))
        if not count:
            raise damaged("a part of the lossy positions is empty")
        decode = rounding.decode if kind & Kind.ROUNDED else candidate.decode
        decoded = decode(cursor.blob(), bounds, count, models, workers)
        if decoded.shape != (3, count):
            raise damaged("lossy positions have the wrong number of points")
        store([column[done : done + count] for column in columns], decoded, bounds, (x, y, z))
        done += count
    for column in columns:
        strays = read_array(cursor, column.dtype, total) if has & Has.STRAYS else column[:0]
        if len(strays) != total - done:
            raise damaged("lossy positions have the wrong number of points")
        column[done:] = strays
    cursor.finish()


def read_bounds(cursor: Cursor, is_whole: bool) -> Bounds:
    (low, high), (step,) = np.reshape(cursor.reals(6), (2, 3)), cursor.reals(1)
    is_box = ((low >= -FARTHEST) & (low <= high) & (high <= FARTHEST)).all()
    if not (is_box and is_whole <= step <= 2 * FARTHEST):
        raise damaged("lossy positions have an impossible box")
    return Bounds(low, high, step, is_whole)
