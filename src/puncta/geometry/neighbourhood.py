"""What an octree node can see around it, with no search.

Each parent has a table of its 27 neighbours. A node's *home* is its parent's number times 8 plus
its slot there, so the home of a node up to two cells away follows from that table. Parent 0 is a
blank that stands for empty space.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from puncta.jit import inline, kernel
from puncta.nn.lanes import count_bits

CORNERS = np.array(list(product((0, 1), repeat=3)))
AROUND = np.array(list(product((-1, 0, 1), repeat=3)))
CENTRE = 13
SWEEP = np.array([4, 2, 1])  # nodes are coded in the order of this weighted sum
EARLIER = np.concatenate([AROUND[:CENTRE], -2 * np.eye(3, dtype=int)])

# A context is 32-bit words: the planes of the 5x5x5 nodes around, the children of the EARLIER
# nodes, and a word of flags.
PLANES, CHILDREN, FLAGS, WORDS = 0, 5, 9, 10
ROW = 6  # bits of a plane's row
WINDOW = sum(0b11111 << ROW * row for row in range(5))
LEVEL_FLAGS = 3


def routes(offsets: np.ndarray) -> np.ndarray:
    """For each slot and offset: which of the parent's neighbours, and which slot of it."""
    target = CORNERS[:, None] + offsets
    return np.stack([(target // 2 + 1) @ [9, 3, 1], target % 2 @ [4, 2, 1]], 2).astype(np.uint8)


def input_bits() -> np.ndarray:
    """The word and bit of each of the net's inputs, the most telling first."""
    bits = [(0.0, FLAGS, bit) for bit in range(3 + LEVEL_FLAGS)]
    for x, y, z in product(range(-2, 3), repeat=3):
        if 0 < (distance := x * x + y * y + z * z) <= 6:
            bits.append((0.6 * distance, PLANES + x + 2, (y + 2) * ROW + z + 2))
    for (node, offset), (slot, corner) in product(enumerate(EARLIER), enumerate(CORNERS)):
        distance = np.square(offset + corner / 2 - 0.25).sum()
        bits.append((distance, CHILDREN + node // 4, node % 4 * 8 + slot))
    return np.array([place for _, *place in sorted(bits)], np.uint8)


ROUTES_AROUND, ROUTES_EARLIER, INPUT_BITS = routes(AROUND), routes(EARLIER), input_bits()


class Level(NamedTuple):
    """The nodes of one level in Morton order, and their parents."""

    cells: np.ndarray  # axis, node
    homes: np.ndarray
    around: np.ndarray  # parent, neighbour
    cubes: np.ndarray  # parent: six planes of the 6x6x6 nodes around it
    children: np.ndarray  # by home; 0 until coded


def root() -> Level:
    around = np.zeros((2, len(AROUND)), np.uint32)
    around[1, CENTRE] = 1
    return below(np.zeros((3, 1), np.int32), around, np.ones(1, np.uint8), 1)


def around_of(level: Level) -> np.ndarray:
    """The table of this level's own nodes, below a blank row."""
    around = np.empty((len(level.homes) + 1, len(AROUND)), np.uint32)
    link(level, np.zeros(len(level.children), np.uint32), around)
    return around


def below(cells: np.ndarray, around: np.ndarray, masks: np.ndarray, count: int) -> Level:
    """The next level, which has `count` nodes, once this one's child `masks` are known."""
    cubes = np.empty((len(around), 6), np.int64)
    fill_cubes(around, np.concatenate([np.zeros(1, np.uint8), masks]), cubes)
    return Level(*split(cells, masks, count), around, cubes, np.zeros(8 * len(around), np.uint8))


def split(cells: np.ndarray, masks: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The cells and homes of the children."""
    # The kernel writes every slot, and keeps one by moving on.
    children, homes = np.empty((3, count + 1), np.int32), np.empty(count + 1, np.uint32)
    list_children(cells, masks, children, homes)
    return np.ascontiguousarray(children[:, :count]), homes[:count]


@kernel
def list_children(
    cells: np.ndarray, masks: np.ndarray, children: np.ndarray, homes: np.ndarray
) -> None:
    child = np.uint64(0)
    for node in range(len(masks)):
        for slot in range(8):
            homes[child] = 8 * (node + 1) + slot
            child += np.uint64(masks[node] >> slot & 1)
    for axis in range(3):
        for index in range(child):
            home = homes[index]
            children[axis, index] = 2 * cells[axis, (home >> 3) - 1] + (home >> 2 - axis & 1)


@inline
def home_at(level: Level, home: int, route: np.ndarray) -> np.uint64:
    return np.uint64(8 * level.around[np.uint32(home >> 3), route[0]] + route[1])


@kernel
def link(level: Level, numbers: np.ndarray, around: np.ndarray) -> None:
    for node in range(len(level.homes)):
        numbers[level.homes[node]] = node + 1
    for node in range(len(level.homes)):
        home = level.homes[node]
        for offset in range(len(AROUND)):
            around[node + 1, offset] = numbers[
                home_at(level, home, ROUTES_AROUND[home & 7, offset])
            ]


@kernel
def fill_cubes(around: np.ndarray, masks: np.ndarray, cubes: np.ndarray) -> None:
    for parent in range(1, len(around)):
        for x in range(3):
            near, far = 0, 0
            for other in range(9):
                mask = int(np.int64(masks[around[parent, 9 * x + other]]))
                shift = other // 3 * 2 * ROW + other % 3 * 2
                near |= (mask & 3 | (mask >> 2 & 3) << ROW) << shift
                far |= (mask >> 4 & 3 | (mask >> 6) << ROW) << shift
            cubes[parent, 2 * x], cubes[parent, 2 * x + 1] = near, far


@inline
def plane_around(level: Level, home: int, plane: int) -> int:
    slot = home & 7
    return (
        level.cubes[home >> 3, (slot >> 2) + plane] >> (slot >> 1 & 1) * ROW + (slot & 1) & WINDOW
    )


@inline
def look_around(level: Level, node: int, height: int, words: np.ndarray, lane: int) -> int:
    """Write a node's context to a lane of `words`, and count the nodes near it."""
    home = level.homes[node]
    slot, near = home & 7, -1
    for plane in range(5):
        word = plane_around(level, home, plane)
        words[PLANES + plane, lane] = word
        near += count_bits(word)
    for group in range(len(EARLIER) // 4):
        word = 0
        for byte in range(4):
            other = home_at(level, home, ROUTES_EARLIER[slot, 4 * group + byte])
            word |= level.children[other] << 8 * byte
        words[CHILDREN + group, lane] = word
    words[FLAGS, lane] = slot | 8 << min(height, LEVEL_FLAGS)
    return near
