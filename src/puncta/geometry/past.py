"""What the coder of a tree knows of the frame before, and what it leaves to the next."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from puncta.geometry.shadows import Shadow, shadows_of
from puncta.values.scales import FixedPoint, Grid, Scale, Whole


class Past(NamedTuple):
    """The same in encoder and decoder. In a key frame, only `learnt` is given."""

    places: np.ndarray | None = None
    """The moved points of the frame before, 3 x n float64 in cells: cell `c` is centred on `c`.

    They may be NaN, or far outside the tree.
    """
    inherited: Mapping[str, Any] = MappingProxyType({})
    learnt: dict[str, Any] | None = None
    slab: int = 0
    shadows: Sequence[Shadow] = ()

    def with_shadows(self, depth: int) -> "Past":
        """Made once, they serve all the slabs of a tree."""
        if self.places is None or self.shadows:
            return self
        return self._replace(shadows=shadows_of(self.places, depth))

    def recall(self, name: str) -> Any:
        """What the same slab of the frame before left, or else its first, or None."""
        return self.inherited.get(f"{name} {self.slab}", self.inherited.get(f"{name} 0"))

    def leave(self, name: str, state: object) -> None:
        if self.learnt is not None:
            self.learnt[f"{name} {self.slab}"] = state


NO_PAST = Past()


def first_and_step(scale: Scale) -> tuple[float, float]:
    """The value that cell 0 stands for, and the distance to the next."""
    if isinstance(scale, Grid):
        origin, step, divisor = map(np.float64, scale.lattice)
        return (origin + scale.first * step) / divisor, step / divisor
    if isinstance(scale, FixedPoint):
        return np.ldexp(float(scale.first), scale.exponent), np.ldexp(1.0, scale.exponent)
    if isinstance(scale, Whole) and scale.dtype.kind != "f":
        return scale.first + int(np.iinfo(scale.dtype).min) * 1.0, max(scale.step, 1)
    return 0.0, np.inf


@np.errstate(all="ignore")
def in_cells(places: np.ndarray, scales: Sequence[Scale], shifts: Sequence[int]) -> np.ndarray:
    """From stored units to those of a tree that leaves out `shifts` bits of each axis."""
    cells = np.empty(places.shape)
    for row, axis, scale, shift in zip(cells, places, scales, shifts, strict=True):
        first, step = first_and_step(scale)
        np.subtract(axis, first + step * ((1 << shift) - 1) / 2 if step < np.inf else 0, out=row)
        row /= step * (1 << shift)
    return cells
