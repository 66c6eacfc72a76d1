"""Finds the block at a cell, and the block nearest to a place."""

import math
from typing import NamedTuple

import numpy as np

from puncta.jit import inline, kernel
from puncta.nn.lanes import (
    LANES,
    Floats,
    aligned,
    count_bits,
    floats,
    fma,
    lane_numbers,
    least_of,
    lowest_bit,
    mask_of,
    most,
    where,
    whole_batches,
)
from puncta.nn.memory import get, put

BRICK_BITS = 6  # a brick is 4 by 4 by 4 cells, which are consecutive in Morton order
KEY, MASK, FIRST = range(3)
EMPTY = -1
GOLDEN = 0x61C8864680B583EB
FAR = 2.0**21  # past every cell; places are held within it where only a cell is wanted
REMOTE, NOWHERE = 1e9, 1e18  # the farthest place that is searched from, and where empty boxes are


class Bricks(NamedTuple):
    """A hash table of bricks: a key, a bit for each occupied cell, and the first block."""

    slots: np.ndarray


class Boxes(NamedTuple):
    """A tree of boxes around runs of blocks. Node `n` has children `32 n` to `32 n + 31`."""

    bounds: np.ndarray  # node, lowest or highest cell, axis, child
    firsts: np.ndarray  # where the nodes of each depth start


def bricks_of(keys: np.ndarray, cells: np.ndarray) -> Bricks:
    count = int(np.count_nonzero(np.diff(keys >> BRICK_BITS))) + 1
    bricks = Bricks(np.zeros((4 << count.bit_length(), 3), np.int64))
    bricks.slots[:, KEY] = EMPTY
    lay_bricks(bricks, cells)
    return bricks


@inline
def key_of(x: int, y: int, z: int) -> int:
    """Never negative, and its own for every brick from just outside the grid to `FAR`."""
    return (x + 8 >> 2) << 42 | (y + 8 >> 2) << 21 | (z + 8 >> 2)


@inline
def slot_of(bricks: Bricks, key: int) -> int:
    slots, last = bricks.slots, len(bricks.slots) - 1
    slot = (key ^ key >> 29) * GOLDEN >> 36 & last
    while slots[slot, KEY] != key and slots[slot, KEY] != EMPTY:
        slot = slot + 1 & last
    return slot


@inline
def bit_of(x: int, y: int, z: int) -> int:
    return (x & 2) << 4 | (y & 2) << 3 | (z & 2) << 2 | (x & 1) << 2 | (y & 1) << 1 | z & 1


@kernel
def lay_bricks(bricks: Bricks, cells: np.ndarray) -> None:
    for block in range(len(cells) - 1, -1, -1):
        x, y, z = np.int64(cells[block, 0]), np.int64(cells[block, 1]), np.int64(cells[block, 2])
        slot = slot_of(bricks, key_of(x, y, z))
        bricks.slots[slot, KEY], bricks.slots[slot, FIRST] = key_of(x, y, z), block
        bricks.slots[slot, MASK] |= 1 << bit_of(x, y, z)


@inline
def node_at(bricks: Bricks, x: int, y: int, z: int) -> int:
    """One more than the number of the block at a cell, or 0 for empty space."""
    slot, bit = slot_of(bricks, key_of(x, y, z)), bit_of(x, y, z)
    mask = bricks.slots[slot, MASK]
    return (bricks.slots[slot, FIRST] + count_bits(mask << 63 - bit)) * (mask >> bit & 1)


@inline
def cell_of(place: float) -> int:
    return math.floor(min(max(place, -4.0), FAR))


def boxes_of(cells: np.ndarray) -> Boxes:
    depths, boxes = list[np.ndarray](), np.stack([cells.T, cells.T]).astype(np.float32)
    while not depths or len(depths[0]) > 1:
        padded = np.empty((2, 3, whole_batches(boxes.shape[2]) * LANES), np.float32)
        padded[0], padded[1], padded[..., : boxes.shape[2]] = NOWHERE, -NOWHERE, boxes
        nodes = padded.reshape(2, 3, -1, LANES)
        depths.insert(0, nodes.transpose(2, 0, 1, 3))
        boxes = np.stack([nodes[0].min(axis=2), nodes[1].max(axis=2)])
    bounds = aligned((sum(map(len, depths)), 2, 3, LANES))
    np.concatenate(depths, out=bounds)
    return Boxes(bounds, np.cumsum([0, *map(len, depths[:-1])]))


@inline
def distances_to(bounds: np.ndarray, node: int, places: np.ndarray, point: int) -> Floats:
    """Squared, from a place to the centres in each child's box."""
    total = floats(0.0)
    for axis in range(3):
        place = min(max(places[point, axis] - 0.5, -REMOTE), REMOTE)
        low, high = get(bounds, 6 * node + axis), get(bounds, 6 * node + 3 + axis)
        gap = most(most(low - place, place - high), 0.0)
        total = fma(gap, gap, total)
    return total


@kernel
def find_owners(bricks: Bricks, places: np.ndarray, owners: np.ndarray) -> None:
    for point in range(len(places)):
        x, y, z = cell_of(places[point, 0]), cell_of(places[point, 1]), cell_of(places[point, 2])
        owners[point] = node_at(bricks, x, y, z) - 1


@kernel
def find_nearest(boxes: Boxes, places: np.ndarray, waiting: np.ndarray, owners: np.ndarray) -> None:
    """Nearest box first. `waiting` has, for each depth, the distances of the children not tried."""
    (bounds, firsts), last = boxes, len(boxes.firsts) - 1
    for point in range(len(places)):
        least, depth, node, owners[point] = np.float32(NOWHERE * REMOTE), 0, 0, 0
        put(waiting, 0, distances_to(bounds, 0, places, point))
        while depth >= 0:
            distances = get(waiting, depth)
            closest = least_of(distances)
            lane = lowest_bit(mask_of(distances == closest))
            if closest < least and depth < last:
                put(waiting, depth, where(lane_numbers() == lane, np.inf, distances))
                depth, node = depth + 1, node * LANES + lane
                put(waiting, depth, distances_to(bounds, firsts[depth] + node, places, point))
            else:
                if closest < least:
                    least, owners[point] = closest, node * LANES + lane
                depth, node = depth - 1, node // LANES


def owners_of(bricks: Bricks, places: np.ndarray) -> np.ndarray:
    """The block that holds each place, or -1."""
    owners = np.empty(len(places), np.int64)
    find_owners(bricks, places, owners)
    return owners


def nearest_to(boxes: Boxes, places: np.ndarray) -> np.ndarray:
    owners = np.empty(len(places), np.int64)
    find_nearest(boxes, places, aligned((len(boxes.firsts), LANES)), owners)
    return owners
