"""Puts a tile's points on the grid that its transform trees divide."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from puncta.attributes.raht.tree import Tree, build_tree
from puncta.values.morton import MORTON_BITS

TOP_CELL = (1 << MORTON_BITS) - 1
FARTHEST = 1e30  # a coordinate beyond this, like NaN, counts as the lowest of the others
SAMPLE, SMALL_GAP, TOLERANCE = 4096, 8, 0.05


class Slab(NamedTuple):
    """Part of a tile that is coded on its own. `rows` has the record at each leaf."""

    tree: Tree
    rows: np.ndarray


@np.errstate(all="ignore")
def from_lowest(column: np.ndarray) -> np.ndarray:
    values = column.astype(np.float64)
    low = values.min()
    if not -FARTHEST < low <= values.max() < FARTHEST:
        usable = np.abs(values) < FARTHEST
        low = values.min(where=usable, initial=FARTHEST)
        values[~usable] = low
    values -= low
    return values


def unit_of(offsets: Sequence[np.ndarray]) -> float:
    """The step of a grid that the points seem to sit on, or else one fine enough to part them."""
    finest = max(max(float(axis.max()) for axis in offsets) / TOP_CELL, 1 / FARTHEST)
    gaps = np.concatenate([np.diff(np.sort(axis[:: len(axis) // SAMPLE + 1])) for axis in offsets])
    gaps = gaps[gaps > 0]
    if len(gaps) and (unit := gaps.min()) > finest:
        small = gaps[gaps < SMALL_GAP * unit]
        multiples = np.rint(small / unit)
        if np.abs(small / unit - multiples).max() < TOLERANCE:
            return float(np.float32(small.sum() / multiples.sum()))
    return float(np.float32(finest))


def cells_of(offsets: Sequence[np.ndarray], unit: float) -> np.ndarray:
    cells = np.empty((len(offsets), len(offsets[0])), np.int32)
    for row, axis in zip(cells, offsets, strict=True):
        row[:] = np.minimum(axis / unit + 0.5, TOP_CELL)
    return cells


def halves_of(cells: np.ndarray) -> list[np.ndarray]:
    """The rows on each side of a plane across the longest axis, unless one side would be empty."""
    sample = cells[:, :: cells.shape[1] // SAMPLE + 1]
    axis = int(sample.max(axis=1).argmax())
    is_low = cells[axis] < np.sort(sample[axis])[sample.shape[1] // 2]
    return [rows for side in (is_low, ~is_low) if len(rows := np.flatnonzero(side))]


def slab_of(cells: np.ndarray, rows: np.ndarray) -> Slab:
    tree = build_tree(cells.take(rows, axis=1))
    return Slab(tree, rows[tree.order])
