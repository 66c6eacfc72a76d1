"""Sparse lattices over the frame before, and displacements interpolated between their nodes."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from puncta.geometry.cell_index import cells_of, index_of, rows_in
from puncta.geometry.neighbourhood import CORNERS
from puncta.jit import inline, kernel
from puncta.nn.lanes import LANES, Floats, floats, fma, whole_batches
from puncta.nn.memory import RECORD, gather, get, put
from puncta.values.morton import distinct, morton_codes, run_starts

TICK_BITS = 4  # a tick is this fraction of a unit
WIDEST = 1 << 20  # of a box, in units
MOST_CELLS = 1 << 16  # of a lattice
LEAST_UNIT, GREATEST_UNIT = 1e-30, 1e30
OUTSIDE = (2 * WIDEST << TICK_BITS) - 1


class Box(NamedTuple):
    """Where a motion varies. A `unit` is about the spacing of the points."""

    low: np.ndarray
    high: np.ndarray
    unit: float

    @property
    def extent(self) -> float:
        return float((self.high - self.low).max() / self.unit)

    @property
    def top(self) -> int:
        """The scale of the one cell that holds it all: a cell of scale `s` is 2 ** s units wide."""
        return int(self.extent + 0.5).bit_length()

    def ticks(self, places: np.ndarray) -> np.ndarray:
        """Of the `places` inside, from half a unit under `low`. Those outside are `OUTSIDE`."""
        ticks = np.empty(places.shape, np.int32)
        count_ticks(places, self.low, self.high, (1 << TICK_BITS) / self.unit, ticks)
        return ticks


def span_of(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Without NaN, and without the sign of -0.0, which only some processors would keep."""
    return np.fmin.reduce(places, axis=1) + 0.0, np.fmax.reduce(places, axis=1) + 0.0


@kernel
def count_ticks(
    places: np.ndarray, low: np.ndarray, high: np.ndarray, rate: float, ticks: np.ndarray
) -> None:
    for point in range(places.shape[1]):
        is_inside = True
        for axis in range(3):
            is_inside &= (low[axis] <= places[axis, point]) & (places[axis, point] <= high[axis])
        for axis in range(3):
            tick = (places[axis, point] - low[axis]) * rate + (1 << TICK_BITS - 1)
            ticks[axis, point] = np.int32(tick if is_inside else OUTSIDE)


def codes_at(ticks: np.ndarray, scale: int) -> np.ndarray:
    return morton_codes(ticks >> TICK_BITS + scale)


def occupied(codes: np.ndarray, scale: int) -> np.ndarray:
    """The distinct cells inside the box, among `codes` in any order."""
    cells = distinct(codes[run_starts(codes)])
    return cells[cells < codes_at(np.full((3, 1), OUTSIDE, np.int32), scale)]


class Spots(NamedTuple):
    """Some places in a lattice, padded to whole batches."""

    cells: np.ndarray  # -1 where there is none
    shares: np.ndarray  # axis, place: how far across its cell
    size: int


class Lattice:
    """The nodes at the corners of the occupied `cells`, both as sorted Morton codes."""

    def __init__(self, cells: np.ndarray, scale: int) -> None:
        self.cells, self.scale = cells, scale
        corners = cells_of(cells)[:, :, None] + CORNERS.T[:, None]
        codes = morton_codes(corners.reshape(3, -1))
        self.nodes = distinct(codes)
        self.node_index = index_of(self.nodes)
        self.corners = rows_in(self.node_index, codes).reshape(-1, 8)

    @cached_property
    def homes(self) -> np.ndarray:
        """For each node, the cell of which it is each corner, or -1."""
        homes = np.full((len(self.nodes), 8), -1, np.int32)
        homes[self.corners, np.arange(8)] = np.arange(len(self.cells))[:, None]
        return homes

    def parents(self, coarser: "Lattice") -> np.ndarray:
        """For each node, eight nodes of the next coarser lattice of which it is the middle."""
        ends = cells_of(self.nodes)[:, :, None] + CORNERS.T[:, None] >> 1
        return rows_in(coarser.node_index, morton_codes(ends.reshape(3, -1))).reshape(-1, 8)

    def spots(self, ticks: np.ndarray, codes: np.ndarray | None = None) -> Spots:
        size, bits = ticks.shape[1], self.scale + TICK_BITS
        cells = np.full(whole_batches(size) * LANES, -1, np.int32)
        codes = codes_at(ticks, self.scale) if codes is None else codes
        cells[:size] = rows_in(index_of(self.cells), codes)
        shares = np.zeros((3, len(cells)), np.float32)
        shares[:, :size] = ticks & (1 << bits) - 1
        shares *= np.float32(1 / (1 << bits))
        return Spots(cells, shares, size)

    def at(self, spots: Spots, moves: np.ndarray) -> np.ndarray:
        """From a row of three for each node, three rows of float32. 0 outside the cells."""
        tables = np.zeros((8, len(self.cells) + 1, RECORD), np.float32)
        tables[:, 1:, :3] = moves[self.corners.T]
        result = np.empty_like(spots.shares)
        interpolate(tables, spots.cells + 1, spots.shares, result)
        return result[:, : spots.size]


def lattices_over(cells: np.ndarray, scale: int, top: int) -> list[Lattice]:
    """From the `top` scale down to that of the `cells`."""
    return [Lattice(distinct(cells >> 3 * up), scale + up) for up in range(top - scale, -1, -1)]


@inline
def toward(side: int, share: Floats) -> Floats:
    return share if side else 1.0 - share


@kernel
def interpolate(
    tables: np.ndarray, cells: np.ndarray, shares: np.ndarray, result: np.ndarray
) -> None:
    batches = len(cells) // LANES
    for batch in range(batches):
        u, v, w = get(shares, batch), get(shares, batches + batch), get(shares, 2 * batches + batch)
        x = y = z = floats(0.0)
        for corner in range(8):
            weight = toward(corner & 4, u) * toward(corner & 2, v) * toward(corner & 1, w)
            dx, dy, dz, _ = gather(tables[corner], cells, batch * LANES, 1)
            x, y, z = fma(weight, dx, x), fma(weight, dy, y), fma(weight, dz, z)
        put(result, batch, x)
        put(result, batches + batch, y)
        put(result, 2 * batches + batch, z)
