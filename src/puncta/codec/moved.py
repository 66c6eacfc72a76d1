"""The chunk of lossy positions: parts that a candidate coded, then strays, which are exact."""

from collections.abc import Mapping, Sequence
from enum import IntFlag
from typing import Any, NamedTuple

import numpy as np

from puncta.codec.positions import position_columns
from puncta.geometry.lossy import LARGEST_WHOLE, Bounds, Candidate
from puncta.geometry.margins import cropped
from puncta.nn.models import Models
from puncta.stream.chunk import Chunk, Coder
from puncta.stream.limits import MAX_TILE_RECORDS
from puncta.stream.wire import Cursor, damaged, reals, varint
from puncta.values.bits import pack_array, read_array
from puncta.values.reference import Reference
from puncta.workers import Workers

FARTHEST = 1e30
SMALLEST = 1e-30  # a decoded coordinate under this is 0, which keeps float32 clear of denormals
STILL_SAMPLE = 1000
EVEN = (1.0, 1.0, 1.0)

Aspect = tuple[float, float, float]
"""What makes the stored units of x, y and z equally long."""


CODERS = Coder.LOSSY_OCTREE, Coder.LOSSY_UNIFHID, Coder.LOSSY_SCAN
STRAYS = len(CODERS)
CODER_BITS = 2


class Has(IntFlag):
    """The rest of a part's first byte, above its coder's place in `CODERS`, or `STRAYS`."""

    MORE = 1
    WHOLE = 2
    GRID = 4
    STEP = 8
    ASPECT = 16
    MARGINS = 32


class Margins(NamedTuple):
    """The wider box that the coder was given, and how many points it decodes there."""

    bounds: Bounds
    size: int

    def pack(self) -> bytes:
        return pack_box(self.bounds) + varint(self.size)


class Part(NamedTuple):
    coder: Coder
    bounds: Bounds
    payload: bytes
    """Empty where the points of the frame before are kept."""
    size: int
    """How many points it decodes to."""
    margins: Margins | None = None

    def pack(self, aspect: Aspect, has_more: bool) -> bytes:
        bounds = self.bounds
        options = {
            Has.STEP: reals([bounds.step]) * (bounds.step not in (0, 1)),
            Has.ASPECT: reals(aspect) * (aspect != EVEN),
            Has.MARGINS: self.margins.pack() if self.margins else b"",
            Has.MORE: (varint(self.size) + varint(len(self.payload))) * has_more,
        }
        has = Has.WHOLE * bounds.is_whole + Has.GRID * (bounds.step > 0)
        has += sum(flag for flag, option in options.items() if option)
        head = varint(has << CODER_BITS | CODERS.index(self.coder))
        return head + pack_box(bounds) + b"".join(options.values()) + self.payload


def pack_box(bounds: Bounds) -> bytes:
    return reals([*bounds.low, *bounds.high])


def pack(parts: Sequence[Part], strays: Sequence[np.ndarray], aspect: Aspect) -> bytes:
    end = varint(STRAYS) + b"".join(map(pack_array, strays)) if len(strays[0]) else b""
    return b"".join(part.pack(aspect, bool(end) or part is not parts[-1]) for part in parts) + end


@np.errstate(all="ignore")
def positions_of(records: np.ndarray, aspect: Aspect) -> tuple[np.ndarray, np.ndarray]:
    """3 x n, and which of them can be coded with loss."""
    columns = position_columns(records)
    positions, usable = np.array(columns, np.float64), np.ones(len(records), np.bool_)
    for axis, column, factor in zip(positions, columns, aspect, strict=True):
        limit = FARTHEST if column.dtype.kind == "f" else LARGEST_WHOLE
        limit = min(limit, FARTHEST / factor)
        if not -limit < axis.min(initial=0) <= axis.max(initial=0) < limit:
            usable &= np.abs(axis) < limit
        if factor != 1:
            axis *= factor
    return positions, usable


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


def predicted(bounds: Bounds, reference: Reference | None, aspect: Aspect) -> Bounds:
    if reference is None:
        return bounds
    previous = reference.places
    previous = previous if aspect == EVEN else previous * np.array(aspect)[:, None]
    if not -FARTHEST < previous.min() <= previous.max() < FARTHEST:
        previous = previous.compress((np.abs(previous) < FARTHEST).all(axis=0), axis=1)
    return bounds._replace(previous=previous if previous.size else None, inherited=reference.learnt)


def is_unmoved(reference: Reference) -> bool:
    """Judged by a sample."""
    rows = slice(None, None, len(reference.records) // STILL_SAMPLE + 1)
    positions, usable = positions_of(reference.records[rows], EVEN)
    return np.array_equal(positions[:, usable], reference.places[:, rows][:, usable])


def learnt_by(parts: Sequence[Part]) -> dict[str, Any]:
    return {name: state for part in parts for name, state in (part.bounds.learnt or {}).items()}


def unpack(
    chunk: Chunk,
    candidates: Mapping[Coder, Candidate],
    columns: Sequence[np.ndarray],
    models: Models,
    workers: Workers,
    reference: Reference | None,
) -> None:
    """Fill in the columns."""
    cursor = Cursor.over(chunk.payload, "a chunk of lossy positions")
    miscounted = damaged("lossy positions have the wrong number of points")
    while left := len(columns[0]):
        has, coder = divmod(cursor.varint(most=0xFF), 1 << CODER_BITS)
        if coder == STRAYS:
            for column in columns:
                if len(strays := read_array(cursor, column.dtype, left)) != left:
                    raise miscounted
                column[:] = strays
            break
        bounds, aspect = read_bounds(cursor, has), read_aspect(cursor, has)
        bounds = predicted(bounds, reference, aspect)._replace(learnt=chunk.learnt)
        margins = read_margins(cursor, bounds) if has & Has.MARGINS else None
        count = cursor.varint(left) if has & Has.MORE else left
        own = cursor.blob() if has & Has.MORE else cursor.take(cursor.remaining)
        outer, coded = margins or (bounds, count)
        if not (count and coded):
            raise miscounted
        decode = candidates[CODERS[coder]].decode
        decoded = decode(own, outer, coded, models, workers) if own else outer.previous_within()
        decoded = cropped(decoded, outer, bounds) if margins else decoded
        if decoded.shape != (3, count):
            raise miscounted
        store([column[:count] for column in columns], decoded, bounds, aspect)
        columns = [column[count:] for column in columns]
    cursor.finish()


def read_box(cursor: Cursor) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.reshape(cursor.reals(6), (2, 3))
    if not ((low >= -FARTHEST) & (low <= high) & (high <= FARTHEST)).all():
        raise damaged("lossy positions have an impossible box")
    return low, high


def read_margins(cursor: Cursor, bounds: Bounds) -> Margins:
    low, high = read_box(cursor)
    return Margins(bounds._replace(low=low, high=high), cursor.varint(MAX_TILE_RECORDS))


def read_bounds(cursor: Cursor, has: int) -> Bounds:
    low, high = read_box(cursor)
    (step,) = cursor.reals(1) if has & Has.STEP else (float(bool(has & Has.GRID)),)
    if not (is_whole := bool(has & Has.WHOLE)) <= step <= 2 * FARTHEST:
        raise damaged("lossy positions have an impossible grid")
    return Bounds(low, high, step, is_whole)


def read_aspect(cursor: Cursor, has: int) -> Aspect:
    x, y, z = cursor.reals(3) if has & Has.ASPECT else EVEN
    if not all(SMALLEST < factor < FARTHEST for factor in (x, y, z)):
        raise damaged("lossy positions have an impossible aspect")
    return x, y, z
