"""Nearest neighbours among voxels, several times quicker than a tree while they are near.

The voxels are listed column by column. A search looks at the columns in rings around the point,
until the next ring is farther than the nearest voxel found. A word for each column rules
most of them out without a look at their lists.
"""

from typing import NamedTuple, Self

import numpy as np

from puncta.jit import inline, kernel
from puncta.values.morton import stable_order

REACH = 12
MOST_COLUMNS = 8  # for each voxel
WIDEST, FARTHEST = 1 << 20, 1 << 50


def ring_offsets() -> np.ndarray:
    u, v = np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1].reshape(2, -1)
    offsets = np.stack([u, v, u * u + v * v], axis=1)
    return offsets[np.argsort(offsets[:, 2], kind="stable")][: np.sum(offsets[:, 2] <= REACH**2)]


RINGS = ring_offsets()
"""Two offsets and their squared length, nearest first."""
ROOTS = np.sqrt(np.arange(REACH**2 + 1)).astype(np.int64)


class Frame(NamedTuple):
    """A box around two clouds, with a margin. Columns run along its shortest axis."""

    low: np.ndarray
    axes: np.ndarray
    sides: np.ndarray

    @classmethod
    def around(cls, first: np.ndarray, second: np.ndarray) -> Self | None:
        """From 3 x n whole numbers. None if most columns would be empty."""
        low = np.minimum(first.min(axis=1), second.min(axis=1)) - REACH
        sides = np.maximum(first.max(axis=1), second.max(axis=1)) + REACH + 1 - low
        axes = np.argsort(-sides, kind="stable")
        is_compact = sides[axes[:2]].prod() <= MOST_COLUMNS * first.shape[1]
        if not is_compact or sides.max() > WIDEST or np.abs(low).max() > FARTHEST:
            return None
        return cls(low, axes, sides[axes].astype(np.int64))

    def places(self, positions: np.ndarray) -> np.ndarray:
        """The number of each voxel's column, and its depth there."""
        u, v, depths = (positions[axis] - self.low[axis] for axis in self.axes)
        return np.array([u * self.sides[1] + v, depths], np.int32)


class Columns(NamedTuple):
    starts: np.ndarray
    depths: np.ndarray
    indices: np.ndarray
    filters: np.ndarray  # by column: a bit for each depth, modulo 64
    rings: np.ndarray  # the offset in columns, and its squared length

    @classmethod
    def of(cls, places: np.ndarray, frame: Frame) -> Self:
        order = stable_order(places[0] * frame.sides[2] + places[1])
        counts = np.bincount(places[0] + 1, minlength=frame.sides[0] * frame.sides[1] + 1)
        rings = np.stack([RINGS[:, 0] * frame.sides[1] + RINGS[:, 1], RINGS[:, 2]], axis=1)
        mark_depths(places, filters := np.zeros(len(counts), np.int64))
        return cls(counts.cumsum(dtype=np.int32), places[1].take(order), order, filters, rings)


@kernel
def mark_depths(places: np.ndarray, filters: np.ndarray) -> None:
    for voxel in range(places.shape[1]):
        filters[places[0, voxel]] |= 1 << (places[1, voxel] & 63)


@inline
def filter_of(first: int, count: int) -> int:
    """The bits of so many depths from the `first` on."""
    bits, turn = (1 << count) - 1, first & 63
    return bits << turn | bits >> 1 >> 63 - turn


@inline
def first_from(depths: np.ndarray, start: int, stop: int, depth: int) -> int:
    while start < stop:
        middle = start + stop >> 1
        start, stop = (middle + 1, stop) if depths[middle] < depth else (start, middle)
    return start


@kernel
def list_ties(
    columns: Columns, places: np.ndarray, most: int, found: tuple[np.ndarray, ...]
) -> None:
    """A point with no voxel in reach gets a count of 0."""
    (counts, targets, squares), depths, listed = found, columns.depths, 0
    for point in range(len(counts)):
        depth, least, count = places[1, point], REACH * REACH, 0
        for ring in range(len(columns.rings)):
            across = columns.rings[ring, 1]
            if across > least:
                break
            column = places[0, point] + columns.rings[ring, 0]
            spare = ROOTS[np.uint64(least - across)]
            if not columns.filters[np.uint64(column)] & filter_of(depth - spare, 2 * spare + 1):
                continue
            start, stop = np.int64(columns.starts[column]), np.int64(columns.starts[column + 1])
            place = first_from(depths, start, stop, depth - spare)
            while place < stop and depths[place] <= depth + spare:
                square = across + (depths[place] - depth) ** 2
                if square < least:
                    least, count = square, 0
                if square == least and count < most:
                    targets[listed + count] = columns.indices[place]
                    count += 1
                place += 1
        counts[point], squares[point] = count, least
        listed += count
