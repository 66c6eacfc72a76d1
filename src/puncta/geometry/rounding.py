"""Lossy geometry at its plainest: the cells in use on a coarser grid, through the octree.

It suits any cloud, so it is also the yardstick that the learned coders must beat.
"""

import math
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from puncta.geometry.lossy import Bounds, Points
from puncta.geometry.past import Past
from puncta.geometry.voxels import PREDICTED, decode_slab, encode_slab
from puncta.nn.models import Models
from puncta.stream.wire import Cursor, damaged, listed, varint
from puncta.values.bits import runs_of
from puncta.values.morton import MORTON_BITS, depth_of, morton_codes, run_starts, stable_order
from puncta.values.slabs import slab_count
from puncta.workers import Workers

SIDES = np.arange(1, 33)  # of a cell, in grid steps. Past these, the grid makes no difference
FEW_CELLS = 50_000
REGULAR_BITS = 0.25  # a cell, under which a sample says little: its cost is mostly adaptation
SAMPLE_MARGIN = 0.85


class Cells(NamedTuple):
    """The distinct cells, in Morton order."""

    side: float
    cells: np.ndarray
    codes: np.ndarray

    @classmethod
    def of(cls, points: Points, side: float) -> Self:
        side, cells = float(np.float32(side)), np.empty(points.positions.shape, np.int32)
        for row, places in zip(
            cells, places_of(points.positions, points.bounds, side), strict=True
        ):
            row[:] = places
        codes = morton_codes(cells)
        codes = codes[order := stable_order(codes)]
        starts = run_starts(codes)
        return cls(side, cells.take(order[starts], axis=1), codes[starts])

    @property
    def depth(self) -> int:
        return depth_of(self.codes)

    def pack(self, past: Past, models: Models, workers: Workers) -> bytes:
        slabs = np.array_split(self.codes, slab_count(len(self.codes)))
        past = past.with_shadows(self.depth)

        def tree(slab: int) -> bytes:
            return encode_slab(slabs[slab], self.depth, models, past=past._replace(slab=slab))

        head = struct.pack("<f", self.side) + varint(
            self.depth + PREDICTED * (past.places is not None)
        )
        return head + listed(workers.map(tree, range(len(slabs))))

    def least_bytes(self, models: Models) -> float:
        """What `pack` is not expected to get under, from a sample. 0 where there is no telling."""
        if len(self.codes) < FEW_CELLS:
            return 0.0
        sample = runs_of(self.codes)
        bits = 8 * len(encode_slab(sample, self.depth, models)) / len(sample)
        return max(bits - REGULAR_BITS, 0) * SAMPLE_MARGIN * len(self.codes) / 8


def places_of(positions: np.ndarray, bounds: Bounds, side: float) -> Iterator[np.ndarray]:
    """Each axis in cells. A grid's first point is half a step into the first cell."""
    for axis, low in zip(positions, bounds.low, strict=True):
        yield (np.rint((axis - low) / bounds.step) + 0.5 if bounds.step else axis - low) / side


def side_for(error: float, bounds: Bounds) -> float:
    """A cell's side for an RMS error: in steps of the grid, if there is one."""
    if not bounds.step:
        return 2 * error
    # A side between two whole numbers mixes cells of both widths. Even ones lack a middle point.
    squares = 3 * ((SIDES**2 - 1) / 12 + bounds.is_whole * (SIDES % 2 == 0) / 4)
    if (square := (error / bounds.step) ** 2) >= squares[-1]:
        return float(SIDES[-1] * math.sqrt(square / squares[-1]))
    width = int(np.searchsorted(squares, square, "right"))
    wide_share = (square - squares[width - 1]) / (squares[width] - squares[width - 1])
    return float(1 / ((1 - wide_share) / width + wide_share / (width + 1)))


def first_points(cells: np.ndarray, side: float) -> np.ndarray:
    """Along an axis, the grid's first point in each cell, up to one past the highest in use."""
    return np.ceil(np.arange(int(cells.max()) + 2) * side - 0.5)


def centres(cells: np.ndarray, side: float, bounds: Bounds) -> np.ndarray:
    """On a grid, the middle of those of its points that fall in each cell."""
    if not bounds.step:
        return (cells + 0.5) * side + bounds.low[:, None]
    firsts = first_points(cells, side)
    return ((firsts[:-1] + firsts[1:] - 1) * (bounds.step / 2))[cells] + bounds.low[:, None]


def choices(points: Points, error: float) -> list[Cells]:
    """Uneven cells roughen a regular shape, which can cost more than finer, even ones."""
    side = side_for(error, points.bounds)
    is_uneven = points.bounds.step and side % 1 and side < SIDES[-1]
    return [Cells.of(points, each) for each in (side, math.floor(side))[: 1 + bool(is_uneven)]]


def smallest(
    grids: list[Cells], bounds: Bounds, models: Models, workers: Workers
) -> tuple[bytes, Cells]:
    """The payload of the cheapest of these `choices`, and that one."""

    def packed(cells: Cells) -> tuple[bytes, Cells, dict[str, Any]]:
        learnt: dict[str, Any] = {}
        past = bounds.past(None if bounds.previous is None else cells.side, learnt)
        return cells.pack(past, models, workers), cells, learnt

    best = packed(grids[0])
    for other in grids[1:]:
        if other.least_bytes(models) <= len(best[0]):
            best = min(packed(other), best, key=lambda each: len(each[0]))
    bounds.keep(best[2])
    return best[:2]


def encode(
    points: Points, error: float, effort: str, models: Models, workers: Workers
) -> tuple[bytes, np.ndarray]:
    payload, found = smallest(choices(points, error), points.bounds, models, workers)
    return payload, centres(found.cells, found.side, points.bounds)


def decode(
    payload: bytes, bounds: Bounds, count: int, models: Models, workers: Workers
) -> np.ndarray:
    cursor = Cursor.over(payload, "a rounded octree")
    (side,) = struct.unpack("<f", cursor.take(4))
    is_predicted, depth = divmod(cursor.varint(PREDICTED + MORTON_BITS), PREDICTED)
    slabs = cursor.listed(lambda: (cursor.varint(count), cursor.blob()))
    cursor.finish()
    sizes = [size for size, _ in slabs]
    if sum(sizes) != count or not all(sizes) or len(sizes) != slab_count(count):
        raise damaged("an octree has the wrong number of points")
    if not 0 < side < math.inf or depth > MORTON_BITS:
        raise damaged("a rounded octree has an impossible grid")
    past = bounds.past(side if is_predicted else None, bounds.learnt).with_shadows(depth)

    def tree(slab: int) -> np.ndarray:
        return decode_slab(*slabs[slab], depth, models, past=past._replace(slab=slab))

    cells = workers.map(tree, range(len(slabs)))
    return centres(np.concatenate(cells, axis=1), side, bounds)
