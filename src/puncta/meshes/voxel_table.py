"""A hash table that gathers coloured samples into voxels. Voxel i spans i - 0.5 up to i + 0.5."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from puncta.cloud import Cloud
from puncta.jit import inline
from puncta.meshes.surface import Triple

AXIS_BITS = 21
AXIS_MASK = (1 << AXIS_BITS) - 1
CHANNELS = ("red", "green", "blue")
EMPTY = -1
SCATTER = 0x2545F4914F6CDD1D


class VoxelTable(NamedTuple):
    slots: np.ndarray
    """Indices into `keys` and `sums`, which fill in order of arrival and so stay in cache."""
    keys: np.ndarray
    sums: np.ndarray
    """Weighted red, green and blue, then the weight."""
    used: np.ndarray
    keep_last: bool
    """Whether a voxel takes its last sample's colour, and not the mean."""


class Voxels(NamedTuple):
    positions: np.ndarray
    """Unique, and sorted by x, y, z."""
    colours: np.ndarray
    """Not yet rounded."""

    def records(self, with_colour: bool = True) -> np.ndarray:
        colours = np.rint(self.colours).clip(0, 255).astype(np.uint8)
        columns = dict(zip(CHANNELS, colours.T, strict=True)) if with_colour else {}
        return Cloud(self.positions, **columns).records


def gather_voxels(
    fill: Callable[[VoxelTable], None], expected: float, keep_last: bool = False
) -> Voxels:
    """Run `fill` on a table for `expected` voxels, and again on a larger one if that fills up."""
    capacity = int(expected) + 1024
    table = VoxelTable(
        np.full(2 << capacity.bit_length(), EMPTY, np.int32),
        np.empty(capacity, np.int64),
        np.zeros((capacity, 4)),
        np.zeros(1, np.int64),
        keep_last,
    )
    fill(table)
    if table.used[0] == capacity:
        return gather_voxels(fill, 4 * capacity, keep_last)
    order = np.argsort(table.keys[: table.used[0]])
    keys, sums = table.keys[order], table.sums.take(order, axis=0)
    axes = [(keys >> place * AXIS_BITS & AXIS_MASK).astype(np.int32) for place in (2, 1, 0)]
    return Voxels(np.stack(axes, axis=1), sums[:, :3] / sums[:, 3:])


@inline
def cell_of(coordinate: float) -> int:
    return math.floor(coordinate + 0.5)


@inline
def deposit(table: VoxelTable, position: Triple, colour: Triple, weight: float) -> None:
    """Add a sample to its voxel. A full table drops new voxels."""
    key = 0
    for coordinate in position:
        key = key << AXIS_BITS | cell_of(coordinate) & AXIS_MASK
    mask = len(table.slots) - 1
    slot = (key ^ key >> 29) * SCATTER >> 32 & mask
    while table.slots[slot] != EMPTY and table.keys[table.slots[slot]] != key:
        slot = slot + 1 & mask
    if table.slots[slot] == EMPTY:
        if table.used[0] == len(table.keys):
            return
        table.slots[slot] = table.used[0]
        table.keys[table.used[0]] = key
        table.used[0] += 1
    voxel = table.slots[slot]
    kept = 0.0 if table.keep_last else 1.0
    for channel in range(3):
        table.sums[voxel, channel] = kept * table.sums[voxel, channel] + weight * colour[channel]
    table.sums[voxel, 3] = kept * table.sums[voxel, 3] + weight
