"""Finds the evenly spaced values, if any, that a sample of floats sits on."""

from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

import numpy as np

MAX_INDEX = 2.0**52
MAX_DECIMALS = 12
AGREEMENT = 0.98
FEWEST_VALUES = 8
SMALLEST_STEP = 1e-20  # keeps a point that should be 0 clear of denormals


class Lattice(NamedTuple):
    """Point `i` is (origin + i * step) / divisor, worked out in float64."""

    origin: float
    step: float
    divisor: float

    def nearest(self, values: np.ndarray) -> np.ndarray:
        if self != WHOLE_NUMBERS or values.dtype.kind != "f":
            values = (values.astype(np.float64) * self.divisor - self.origin) / self.step
        return np.rint(values)

    def points(self, indices: np.ndarray, dtype: np.dtype) -> np.ndarray:
        if self != WHOLE_NUMBERS:
            indices = (self.origin + indices * self.step) / self.divisor
        return indices.astype(dtype)


WHOLE_NUMBERS = Lattice(0.0, 1.0, 1.0)


def multiples_of(step: float) -> Lattice:
    """3 * 0.1 is not 0.3, but 3 * 1 / 10 is: text then prints as briefly as the step was typed."""
    return Lattice(0.0, *map(float, Decimal(repr(step)).as_integer_ratio()))


def exact_lattice(values: np.ndarray, step: float | None) -> Lattice | None:
    """A decimal lattice that gives nearly all of the sorted `values` bit for bit."""
    for lattice in decimal_lattices(step):
        indices = lattice.nearest(values)
        fits = (lattice.points(indices, values.dtype) == values) & (np.abs(indices) < MAX_INDEX)
        # Any float lies on a lattice that is finer than its own last digit.
        spacing = np.spacing(np.abs(values[fits]).max(initial=0))
        if fits.mean() >= AGREEMENT and lattice.step / lattice.divisor >= spacing:
            gaps = np.diff(indices[fits].astype(np.int64))
            stride = int(np.gcd.reduce(gaps))
            if stride == 1 or np.count_nonzero(gaps) < FEWEST_VALUES:
                return lattice
            origin = float(indices[fits][0]) % stride * lattice.step
            return Lattice(origin, stride * lattice.step, lattice.divisor)
    return None


def decimal_lattices(step: float | None) -> Iterator[Lattice]:
    if step:
        yield multiples_of(step)
    for decimals in range(MAX_DECIMALS + 1):
        yield Lattice(0.0, 1.0, float(10**decimals))
    for decimals in range(1, MAX_DECIMALS + 1):
        yield Lattice(0.0, 1 / 10**decimals, 1.0)  # 3 * 0.1 is not 3 / 10


def fitted_lattice(values: np.ndarray, tolerance: float) -> Lattice | None:
    """A lattice of any step and origin that comes within `tolerance` of all the `values`."""
    values = np.unique(values).astype(np.float64)
    gaps = np.diff(values)
    wide = gaps[gaps > 2 * tolerance]
    if len(wide) < FEWEST_VALUES or (step := wide.min()) < max(8 * tolerance, SMALLEST_STEP):
        return None
    # Short gaps fix the step well enough to count longer ones, and so on.
    for reach in 1.5, 4, 32, 1024, np.inf:
        near = gaps[gaps < reach * step]
        step = near.sum() / np.rint(near / step).sum()
    indices = np.concatenate([[0], np.cumsum(np.rint(gaps / step))])
    centred, offsets = indices - indices.mean(), values - values[0]
    step = (centred * offsets).sum() / np.square(centred).sum()
    misses = offsets - indices * step
    if not np.abs(misses - misses.mean()).max() <= tolerance:
        return None
    return Lattice(float(values[0] + misses.mean()), float(step), 1.0)
