"""Chooses a scale for a column. Only the encoder does this, so it is free to change."""

from typing import NamedTuple

import numpy as np

from puncta.values.bits import (
    OUTLIERS,
    bits_of,
    bulk_of,
    filled,
    ordinals,
    roughness,
    runs_of,
    spread_sample,
)
from puncta.values.lattice import MAX_INDEX, WHOLE_NUMBERS, Lattice, exact_lattice, fitted_lattice
from puncta.values.scales import (
    MAX_EXPONENT,
    MAX_LIMIT,
    FixedPoint,
    Grid,
    Scale,
    Table,
    Whole,
    narrowest,
    pack_scale,
)

MAX_ENTRIES, USES_PER_ENTRY = 1 << 16, 16
DISTINCT_SHARE, STRAY_SHARE = 0.95, 1 / 16
OUTLIER_SPAN, OUTLIER_MARGIN = 2.0**21, 64  # in cells, and in widths of the bulk
MODELLED_BITS = 20  # of a typical step between records; lower ones are noise to any model


class Scaled(NamedTuple):
    scale: Scale
    cells: np.ndarray


@np.errstate(all="ignore")
def evenly_scaled(column: np.ndarray, step: float | None = None) -> Scaled:
    """A scale whose cells all have one size, as geometry needs. `step` is a guess at it."""
    column = np.ascontiguousarray(column)
    if column.dtype.kind != "f":
        whole = as_whole(column)
        if whole.scale.limit > OUTLIER_SPAN:
            grid = as_grid(column, WHOLE_NUMBERS, False)
            return grid if grid and grid.scale.limit < whole.scale.limit / OUTLIER_MARGIN else whole
        return whole
    sample = np.sort(spread_sample(column))
    sample = sample[np.isfinite(sample)]
    if not len(sample) or (bits_of(column) == bits_of(column)[0]).all():
        return as_whole(column)
    sample = sample[len(sample) // OUTLIERS :][: len(sample) - len(sample) // OUTLIERS * 2]
    # Text rounds a coarse lattice to a fine decimal one, so the fit allows for that too.
    exact = exact_lattice(sample, step)
    tolerance = 2 * float(np.spacing(np.abs(sample).max()))
    fitted = fitted_lattice(sample, tolerance + (exact.step / exact.divisor if exact else 0))
    grid = (fitted and as_grid(column, fitted, True)) or (exact and as_grid(column, exact, False))
    return grid or as_fixed_point(column, sample)


def as_grid(column: np.ndarray, lattice: Lattice, is_inexact: bool) -> Scaled | None:
    """None if too many values stray, as a sample can miss what lies in the records between."""
    first, limit, cells = cells_from(lattice.nearest(column))
    grid = Grid(column.dtype, limit, first, lattice, is_inexact)
    strays = (grid.points(column, cells)[0] != column) & np.isfinite(column)
    return Scaled(grid, cells) if np.count_nonzero(strays) <= len(column) * STRAY_SHARE else None


def scaled(column: np.ndarray, step: float | None = None) -> Scaled:
    """The even scale, or a table of the distinct values where that looks smaller."""
    even = evenly_scaled(column, step)
    has_rest = isinstance(even.scale, FixedPoint) or getattr(even.scale, "is_inexact", False)
    most = MAX_ENTRIES if has_rest else min(MAX_ENTRIES, even.scale.limit // 2)
    sample = spread_sample(column)
    if len(np.unique(bits_of(sample))) > min(most, DISTINCT_SHARE * len(sample)):
        return even
    numbers = ordinals(column)
    in_order = np.sort(numbers)
    entries = in_order[np.append(True, in_order[1:] != in_order[:-1])]
    if len(entries) > most:
        return even
    if numbers.itemsize <= 2:  # looking up is many times quicker than searching
        ranks = np.searchsorted(entries, np.arange(int(entries[-1]) + 1))
        cells = narrowest(ranks, len(entries))[numbers]
    else:
        cells = narrowest(np.searchsorted(entries, numbers), len(entries))
    table = Scaled(Table(column.dtype, len(entries), entries), cells)
    if len(entries) * USES_PER_ENTRY <= len(column):
        return table
    # Ranks bend straight lines, which this estimate does not see.
    return table if rough_bits(table, column) + 1 < rough_bits(even, column) else even


def rough_bits(found: Scaled, column: np.ndarray) -> float:
    side = 8 * len(pack_scale(found.scale, column, found.cells)) / len(column)
    return side + roughness(np.diff(runs_of(found.cells).astype(np.int64)))


def typical_step(values: np.ndarray) -> float:
    steps = np.abs(np.diff(runs_of(values).astype(np.float64)))
    steps = steps[np.isfinite(steps)]
    return float(np.quantile(steps, 0.75)) if len(steps) else 0.0


def as_whole(column: np.ndarray) -> Scaled:
    numbers = ordinals(column)
    first = int(numbers.min())
    offsets = numbers - first
    span = int(offsets.max())
    step = min(max(int(np.gcd.reduce(spread_sample(offsets))), 1), MAX_LIMIT)
    if step > 1 and (offsets % step).any():
        step = 1
    noise = int(typical_step(offsets) / step).bit_length() - MODELLED_BITS
    noise = max(noise, (span // step // MAX_LIMIT).bit_length())
    step = min(step << noise, MAX_LIMIT)
    limit = span // step + 1
    cells = narrowest(offsets // step if step > 1 else offsets, limit)
    return Scaled(Whole(column.dtype, limit, first, step, noise > 0), cells)


def as_fixed_point(column: np.ndarray, sample: np.ndarray) -> Scaled:
    # Floats that were widened from a shorter type end in zeros.
    fraction = np.finfo(column.dtype).nmant
    used = int(np.bitwise_or.reduce(bits_of(sample))) | 1 << fraction
    precision = fraction + 2 - (used & -used).bit_length()
    large = float(np.quantile(np.abs(sample, dtype=np.float64), 0.99, method="lower"))
    exponent = int(np.frexp(large)[1]) - min(precision, 52)
    if step := typical_step(column):
        exponent = max(exponent, int(np.frexp(min(step, large))[1]) - MODELLED_BITS)
    exponent = min(max(exponent, -MAX_EXPONENT), MAX_EXPONENT)
    first, limit, cells = cells_from(np.trunc(np.ldexp(column.astype(np.float64), -exponent)))
    return Scaled(FixedPoint(column.dtype, limit, first, exponent, precision), cells)


def cells_from(indices: np.ndarray) -> tuple[int, int, np.ndarray]:
    """The first index, the limit and the cells. NaN and far outliers take the cell before them."""
    low, high = float(indices.min()), float(indices.max())
    if not -MAX_INDEX < low <= high < min(MAX_INDEX, low + OUTLIER_SPAN):
        low, high = bulk_of(indices, MAX_INDEX)
        margin = max(OUTLIER_MARGIN * (high - low), OUTLIER_SPAN / 4)
        indices = indices.astype(np.float64, copy=False)
        usable = (indices > max(low - margin, -MAX_INDEX)) & (
            indices < min(high + margin, MAX_INDEX)
        )
        indices = filled(indices, usable)
    whole = indices.astype(np.int64)
    first = int(whole.min())
    limit = int(whole.max()) - first + 1
    whole -= first
    return first, limit, narrowest(whole, limit)
