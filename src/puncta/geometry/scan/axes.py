"""Turns a sweep's coordinates into the cells that the residuals are coded in, and back."""

from typing import NamedTuple, Self

import numpy as np

from puncta.geometry.scan.residuals import LARGEST, MANTISSA, SMALLEST
from puncta.stream.wire import Cursor, damaged, floats, varint
from puncta.values.bits import ordinals
from puncta.values.scales import Grid, StoredScale, Whole, pack_scale
from puncta.values.scaling import evenly_scaled


class Axis(NamedTuple):
    """Cell `i` is at `origin + i * step`. With no step, it is a float64 less `dropped` low bits."""

    origin: float
    step: float
    dropped: int
    scale: StoredScale | None = None

    @classmethod
    def read(cls, cursor: Cursor, dtype: np.dtype, count: int) -> Self:
        if dropped := cursor.varint(MANTISSA + 1):
            if dtype.kind != "f":
                raise damaged("an integer axis is coded as floats")
            return cls(0.0, 0.0, dropped - 1)
        origin, step = cursor.floats(2)
        if not (axis := cls(origin, step, 0, StoredScale.read(cursor, dtype, count))).is_possible():
            raise damaged("a sweep's grid is impossible")
        return axis

    def is_possible(self) -> bool:
        return abs(self.origin) < LARGEST and SMALLEST < self.step < LARGEST

    @np.errstate(all="ignore")
    def restore(self, cells: np.ndarray, dtype: np.dtype) -> np.ndarray:
        if self.scale:
            if cells.min() < 0:
                raise damaged("a value lies outside its range")
            return self.scale.restore(cells)
        signs = cells >> 63
        return ((cells ^ signs) << self.dropped | signs << 63).view(np.float64).astype(dtype)


def axis_of(column: np.ndarray, step: float | None) -> tuple[Axis, bytes, np.ndarray] | None:
    """Also the axis as stored, and the cells. None if its numbers are too large or small."""
    scale, cells = evenly_scaled(column, step)
    if isinstance(scale, Grid):
        lattice = scale.lattice
        origin = (lattice.origin + scale.first * lattice.step) / lattice.divisor
        axis = Axis(origin, lattice.step / lattice.divisor, 0)
    elif column.dtype.kind == "f":
        bits = column.astype(np.float64).view(np.int64)
        used = int(np.bitwise_or.reduce(bits)) | 1 << MANTISSA
        dropped, signs = (used & -used).bit_length() - 1, bits >> 63
        cells = (bits & np.iinfo(np.int64).max) >> dropped ^ signs
        return Axis(0.0, 0.0, dropped), varint(dropped + 1), cells
    elif isinstance(scale, Whole):
        axis = Axis(float(column[ordinals(column).argmin()]), float(scale.step), 0)
    else:
        return None
    if not axis.is_possible():
        return None
    packed = varint(0) + floats(axis[:2]) + pack_scale(scale, column, cells)
    return axis, packed, cells.astype(np.int64)
