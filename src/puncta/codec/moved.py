"""The chunk of lossy positions: parts that a candidate coded, then strays, which are exact."""

from collections.abc import Mapping, Sequence
from enum import IntFlag
from typing import NamedTuple

import numpy as np

from puncta.geometry.lossy import Bounds, Candidate
from puncta.nn.models import Models
from puncta.stream.chunk import Coder
from puncta.stream.wire import Cursor, damaged, reals, varint
from puncta.values.bits import pack_array, read_array
from puncta.workers import Workers

FARTHEST = 1e30
SMALLEST = 1e-30  # a decoded coordinate under this is 0, which keeps float32 clear of denormals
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


class Part(NamedTuple):
    coder: Coder
    bounds: Bounds
    payload: bytes
    size: int
    """How many points it decodes to."""

    def pack(self, aspect: Aspect, has_more: bool) -> bytes:
        bounds = self.bounds
        options = {
            Has.STEP: reals([bounds.step]) * (bounds.step not in (0, 1)),
            Has.ASPECT: reals(aspect) * (aspect != EVEN),
            Has.MORE: (varint(self.size) + varint(len(self.payload))) * has_more,
        }
        has = Has.WHOLE * bounds.is_whole + Has.GRID * (bounds.step > 0)
        has += sum(flag for flag, option in options.items() if option)
        head = varint(has << CODER_BITS | CODERS.index(self.coder))
        return head + reals([*bounds.low, *bounds.high]) + b"".join(options.values()) + self.payload


def pack(parts: Sequence[Part], strays: Sequence[np.ndarray], aspect: Aspect) -> bytes:
    end = varint(STRAYS) + b"".join(map(pack_array, strays)) if len(strays[0]) else b""
    return b"".join(part.pack(aspect, bool(end) or part is not parts[-1]) for part in parts) + end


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
    candidates: Mapping[Coder, Candidate],
    columns: Sequence[np.ndarray],
    models: Models,
    workers: Workers,
) -> None:
    """Fill in the columns."""
    cursor = Cursor.over(payload, "a chunk of lossy positions")
    miscounted = damaged("lossy positions have the wrong number of points")
    while left := len(columns[0]):
        has, coder = divmod(cursor.varint(most=0x7F), 1 << CODER_BITS)
        if coder == STRAYS:
            for column in columns:
                if len(strays := read_array(cursor, column.dtype, left)) != left:
                    raise miscounted
                column[:] = strays
            break
        bounds, aspect = read_bounds(cursor, has), read_aspect(cursor, has)
        count = cursor.varint(left) if has & Has.MORE else left
        own = cursor.blob() if has & Has.MORE else cursor.take(cursor.remaining)
        if not count:
            raise miscounted
        decoded = candidates[CODERS[coder]].decode(own, bounds, count, models, workers)
        if decoded.shape != (3, count):
            raise miscounted
        store([column[:count] for column in columns], decoded, bounds, aspect)
        columns = [column[count:] for column in columns]
    cursor.finish()


def read_bounds(cursor: Cursor, has: int) -> Bounds:
    low, high = np.reshape(cursor.reals(6), (2, 3))
    (step,) = cursor.reals(1) if has & Has.STEP else (float(bool(has & Has.GRID)),)
    is_box = ((low >= -FARTHEST) & (low <= high) & (high <= FARTHEST)).all()
    if not (is_box and (is_whole := bool(has & Has.WHOLE)) <= step <= 2 * FARTHEST):
        raise damaged("lossy positions have an impossible box")
    return Bounds(low, high, step, is_whole)


def read_aspect(cursor: Cursor, has: int) -> Aspect:
    x, y, z = cursor.reals(3) if has & Has.ASPECT else EVEN
    if not all(SMALLEST < factor < FARTHEST for factor in (x, y, z)):
        raise damaged("lossy positions have an impossible aspect")
    return x, y, z
