"""The moved frame before as soft occupancy, at every height of a tree.

Each point is shared among the eight cells around it, so a cell's *shade* tells how far the old
surface reaches into it, to a fraction of a voxel. A node's eight shades are the bytes of one word,
and a block is the eight words of a parent.
"""

from typing import NamedTuple

import numpy as np

from puncta.geometry.cell_index import BLOCK, FIRST, index_of, rows_in, slot_of
from puncta.jit import inline, kernel
from puncta.values.morton import MORTON_BITS, distinct, morton_codes, stable_order

WHOLE = 200  # the shade of a cell that has one point to itself
MOST_BLOCKS = 1 << 20
KEY_STEPS = 1 << MORTON_BITS * np.arange(2, -1, -1)

# While points are cast, a block has a fifth cell on each axis, which is later handed to the next
# block. It is 5x5 lines along z, each a word of five 12-bit sums. A point weighs 8 ** 3.
SUM_BITS, LINES = 12, 25
TOP_BITS = sum(1 << SUM_BITS * cell + SUM_BITS - 1 for cell in range(5))


class Blocks(NamedTuple):
    """In the order of their first use. A key holds a block's coordinates plus one."""

    table: np.ndarray
    keys: np.ndarray
    lines: np.ndarray  # the last block takes whatever has no room
    used: np.ndarray


@inline
def lines_of(blocks: Blocks, key: int) -> int:
    table, used = blocks.table, blocks.used[0]
    slot = slot_of(table, key)
    if not table[slot, BLOCK]:
        if used == len(blocks.keys):
            return int(used * LINES)
        table[slot, BLOCK], table[slot, FIRST], blocks.keys[used] = key + 1, used, key
        blocks.used[0] += 1
    return int(table[slot, FIRST] * LINES)


@inline
def add_to(blocks: Blocks, line: int, sums: int) -> None:
    """A sum stops short of its top bit."""
    total = blocks.lines[np.uint64(line)] + sums
    over = total & TOP_BITS
    blocks.lines[np.uint64(line)] = (total | over - (over >> SUM_BITS - 1)) ^ over


@kernel
def cast_points(places: np.ndarray, side: int, blocks: Blocks) -> None:
    for point in range(places.shape[1]):
        px, py, pz = places[0, point], places[1, point], places[2, point]
        if (px > -1) & (px < side) & (py > -1) & (py < side) & (pz > -1) & (pz < side):
            x, y, z = int(px * 8 + 32.5), int(py * 8 + 32.5), int(pz * 8 + 32.5)
            line = lines_of(blocks, (x >> 5) * KEY_STEPS[0] + (y >> 5) * KEY_STEPS[1] + (z >> 5))
            line += (x >> 3 & 3) * 5 + (y >> 3 & 3)
            sums = (8 - (z & 7) | (z & 7) << SUM_BITS) << SUM_BITS * (z >> 3 & 3)
            for step, share in (0, 8 - (x & 7)), (5, x & 7):
                add_to(blocks, line + step, sums * share * (8 - (y & 7)))
                add_to(blocks, line + step + 1, sums * share * (y & 7))


@inline
def hand_on(blocks: Blocks, axis: int, first: int, stride: int, count: int) -> None:
    """Add each block's fifth cells along an axis, which are in those lines, to the next block."""
    back, shift = (first, 0) if axis < 2 else (0, 4 * SUM_BITS)
    for block in range(blocks.used[0]):
        start, spilt = block * LINES + first, 0
        for line in range(count):
            spilt |= blocks.lines[start + line * stride] >> shift
        if spilt:
            other = lines_of(blocks, blocks.keys[block] + KEY_STEPS[axis]) + first - back
            for line in range(count):
                add_to(blocks, other + line * stride, blocks.lines[start + line * stride] >> shift)


@kernel
def gather_shades(blocks: Blocks, shades: np.ndarray) -> None:
    hand_on(blocks, 0, 20, 1, 5)
    hand_on(blocks, 1, 4, 5, 4)
    hand_on(blocks, 2, 0, 1, 19)
    for block in range(blocks.used[0]):
        for x in range(4):
            for y in range(4):
                line = blocks.lines[np.uint64(block * LINES + 5 * x + y)]
                for z in range(4):
                    total = line >> SUM_BITS * z & (1 << SUM_BITS) - 1
                    node = (x & 2) * 2 + (y & 2) + (z >> 1)
                    cell = 8 * node + (x & 1) * 4 + (y & 1) * 2 + (z & 1)
                    shades[block, cell] = min(total * WHOLE + 256 >> 9, 255)


@kernel
def sum_nodes(masses: np.ndarray, homes: np.ndarray, sums: np.ndarray) -> None:
    """Each block's 64 cells are the 8 children of its home among the `sums`."""
    for block in range(len(homes)):
        for node in range(8):
            total = 0
            for child in range(8):
                total += masses[block, 8 * node + child]
            sums[homes[block], node] = total


class Shadow(NamedTuple):
    """One height."""

    lookup: np.ndarray
    rows: np.ndarray  # of each block in the lookup's order, and last that of a blank one
    blocks: np.ndarray

    def under(self, parents: np.ndarray) -> np.ndarray:
        """By home: the words of all eight children of the `parents`, after a blank parent's."""
        found = np.concatenate([[-1], rows_in(self.lookup, morton_codes(parents))])
        return self.blocks.take(self.rows[found], axis=0).ravel()


def cast(places: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """The codes of the finest blocks, and their shades followed by a blank block's."""
    places, room = np.ascontiguousarray(places, np.float64), places.shape[1] // 8
    while True:
        room = min(1 << room.bit_length(), MOST_BLOCKS)
        table, lines = np.zeros((2 * room, 3), np.int64), np.zeros((room + 1) * LINES, np.int64)
        blocks = Blocks(table, np.empty(room, np.int64), lines, np.zeros(1, np.int64))
        cast_points(places, 1 << depth, blocks)
        gather_shades(blocks, shades := np.zeros((room + 1, 64), np.uint8))
        if (used := int(blocks.used[0])) < room or room == MOST_BLOCKS:
            break
        room *= 2
    # Blocks before the tree wrap round to codes far past it.
    cells = blocks.keys[:used] // KEY_STEPS[:, None] - 1 & (1 << MORTON_BITS) - 1
    return morton_codes(cells), shades[: used + 1]


def shadows_of(places: np.ndarray, depth: int) -> list[Shadow]:
    """By the height of the children, up to that of the root's."""
    codes, masses = cast(places, depth)
    shades, shadows = masses, []
    for height in range(1, depth + 1):
        order = stable_order(codes)
        rows = np.append(order, len(codes))
        shadows.append(Shadow(index_of(codes[order]), rows, shades.view(np.uint64)))
        parents = distinct(codes >> 3)
        sums = np.zeros((len(parents) + 1, 64), np.float32)
        homes = 8 * rows_in(index_of(parents), codes >> 3) + (codes & 7)
        sum_nodes(masses, homes, sums.reshape(-1, 8))
        # What counts is whether the surface touches a cell, so large sums are squeezed.
        shades = (255 * sums / (sums + np.float32(WHOLE << height - 1))).astype(np.uint8)
        codes, masses = parents, sums
    return shadows
