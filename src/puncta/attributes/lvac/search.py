"""Finds the block at a cell, and the block nearest to a place."""

import math
from typing import NamedTuple

import numpy as np

from puncta.jit import inline, kernel
from puncta.nn.lanes import count_bits

BRICK_BITS = 6  # a brick is 4 by 4 by 4 cells, which are consecutive in Morton order
KEY, MASK, FIRST = range(3)
EMPTY = -1
GOLDEN = 0x61C8864680B583EB
FAR = 2.0**21  # past every cell; places are held within it where only a cell is wanted
RUN = 8  # blocks in a smallest box

Place = tuple[float, float, float]


class Bricks(NamedTuple):
    """A hash table of bricks: a key, a bit for each occupied cell, and the first block."""

    slots: np.ndarray


class Boxes(NamedTuple):
    """A heap of boxes around runs of blocks: box `n` holds boxes `2 n` and `2 n + 1`."""

    bounds: np.ndarray  # box, lowest or highest cell, axis
    cells: np.ndarray
    pending: int  # the most boxes that a search keeps waiting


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
    starts = np.arange(0, len(cells), RUN)
    leaves = 1 << (len(starts) - 1).bit_length()
    bounds = np.empty((2 * leaves, 2, 3))
    bounds[:, 0], bounds[:, 1] = np.inf, -np.inf
    for end, extreme in enumerate((np.minimum, np.maximum)):
        bounds[leaves : leaves + len(starts), end] = extreme.reduceat(cells, starts)
        for depth in reversed(range(leaves.bit_length() - 1)):
            below = bounds[2 << depth : 4 << depth, end]
            bounds[1 << depth : 2 << depth, end] = extreme(below[::2], below[1::2])
    return Boxes(bounds, cells, leaves.bit_length() + 1)


@inline
def distance_to(bounds: np.ndarray, box: int, place: Place) -> float:
    total = 0.0
    for axis in range(3):
        gap = max(bounds[box, 0, axis] - place[axis], place[axis] - bounds[box, 1, axis], 0.0)
        total += gap * gap
    return total


@inline
def nearest_block(boxes: Boxes, place: Place, pending: np.ndarray) -> int:
    """The block whose cell is nearest to `place`. Ties fall the same way on every machine."""
    (bounds, cells, _), leaves = boxes, len(boxes.bounds) // 2
    best, least, pending[0], waiting = 0, np.inf, 1, 1
    while waiting:
        waiting -= 1
        box = pending[waiting]
        while box < leaves and distance_to(bounds, box, place) < least:
            box *= 2
            box += distance_to(bounds, box + 1, place) < distance_to(bounds, box, place)
            pending[waiting] = box ^ 1
            waiting += 1
        if box >= leaves and distance_to(bounds, box, place) < least:
            for block in range((box - leaves) * RUN, min((box - leaves + 1) * RUN, len(cells))):
                x, y = cells[block, 0] - place[0], cells[block, 1] - place[1]
                z = cells[block, 2] - place[2]
                if x * x + y * y + z * z < least:
                    best, least = block, x * x + y * y + z * z
    return best


@kernel
def find_owners(bricks: Bricks, places: np.ndarray, owners: np.ndarray) -> None:
    for point in range(len(places)):
        x, y, z = cell_of(places[point, 0]), cell_of(places[point, 1]), cell_of(places[point, 2])
        owners[point] = node_at(bricks, x, y, z) - 1


@kernel
def find_nearest(boxes: Boxes, places: np.ndarray, pending: np.ndarray, owners: np.ndarray) -> None:
    for point in range(len(places)):
        place = places[point, 0] - 0.5, places[point, 1] - 0.5, places[point, 2] - 0.5
        owners[point] = nearest_block(boxes, place, pending)


def owners_of(bricks: Bricks, places: np.ndarray) -> np.ndarray:
    """The block that holds each place, or -1."""
    owners = np.empty(len(places), np.int64)
    find_owners(bricks, places, owners)
    return owners


def nearest_to(boxes: Boxes, places: np.ndarray) -> np.ndarray:
    owners = np.empty(len(places), np.int64)
    find_nearest(boxes, places, np.zeros(boxes.pending, np.int64), owners)
    return owners
