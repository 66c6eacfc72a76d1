"""The 18 neighbours of each node, found from its parent's with no search.

Each level's axes are turned so that the first is the one about to be split. So one net serves all.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from puncta.attributes.raht.tree import Level, children_of
from puncta.jit import inline, kernel
from puncta.values.morton import stable_order

SWEEP = (4, 2, 1)  # nodes are coded in the order of this weighted sum
AROUND, EARLIER = 18, 9  # the first half are before the node in the sweep
SLOTS = AROUND + 1  # the last is the node itself


def offsets() -> list[tuple[int, ...]]:
    near = [offset for offset in product((-1, 0, 1), repeat=3) if 0 < np.abs(offset).sum() < 3]
    return [*sorted(near, key=lambda offset: int(np.dot(offset, SWEEP))), (0, 0, 0)]


def routes() -> np.ndarray:
    """For each side and slot of a child: the parent's neighbour, and which side of that."""
    slots = offsets()
    table = [
        [(slots.index((side + z >> 1, x, y)), side + z & 1) for x, y, z in slots] for side in (0, 1)
    ]
    return np.array(table, np.uint8)


ROUTES = routes()
FACES = np.flatnonzero(np.abs(offsets()).sum(axis=1) == 1)  # the slots that share a face


class Family(NamedTuple):
    """What leads from the nodes of one level to their children's neighbours."""

    around: np.ndarray  # node, slot
    children: np.ndarray  # node, side


def root_neighbours() -> np.ndarray:
    around = np.zeros((2, SLOTS), np.uint32)
    around[1, AROUND] = 1
    return around


def family_of(level: Level, below: Level, around: np.ndarray) -> Family:
    family = Family(around, np.zeros((len(around), 2), np.uint32))
    list_children(level, below, family.children)
    return family


@kernel
def list_children(level: Level, below: Level, children: np.ndarray) -> None:
    for node in range(1, len(children)):
        left, right = children_of(level, node)
        children[node, below.keys[left] & 1] = left
        children[node, below.keys[right] & 1] = right


@inline
def link_child(family: Family, node: int, side: int, around: np.ndarray, row: int) -> None:
    for slot in range(SLOTS):
        other = family.around[node, ROUTES[side, slot, 0]]
        around[row, slot] = family.children[other, ROUTES[side, slot, 1]]


@kernel
def link_level(family: Family, below: Level, around: np.ndarray) -> None:
    node = np.uint64(0)
    around[0] = 0
    for child in range(1, len(around)):
        node += np.uint64(below.keys[child] >> 1 != below.keys[child - 1] >> 1)
        link_child(family, node, np.uint64(below.keys[child] & 1), around, child)


def neighbours_below(family: Family, below: Level) -> np.ndarray:
    around = np.empty((len(below.keys), SLOTS), np.uint32)
    link_level(family, below, around)
    return around


@inline
def every_third_bit(key: int) -> int:
    key &= 0x1249249249249249
    key = (key | key >> 2) & 0x10C30C30C30C30C3
    key = (key | key >> 4) & 0x100F00F00F00F00F
    key = (key | key >> 8) & 0x1F0000FF0000FF
    key = (key | key >> 16) & 0x1F00000000FFFF
    return (key | key >> 32) & 0x1FFFFF


@kernel
def list_splits(level: Level, nodes: np.ndarray, planes: np.ndarray) -> int:
    count = np.uint64(0)
    for node in range(1, len(level.keys)):
        nodes[count], planes[count] = node, level.keys[node]
        count += np.uint64(level.first[node + 1] - level.first[node] == 2)
    for split in range(np.int64(count)):
        key = planes[split]
        x, y, z = every_third_bit(key >> 2), every_third_bit(key >> 1), every_third_bit(key)
        planes[split] = SWEEP[0] * x + SWEEP[1] * y + SWEEP[2] * z
    return int(count)


def sweep_of(level: Level) -> np.ndarray:
    """The nodes with a detail, in an order in which those close together are seldom neighbours."""
    nodes, planes = np.empty(len(level.keys), np.uint32), np.empty(len(level.keys), np.int64)
    count = list_splits(level, nodes, planes)
    return nodes[stable_order(planes[:count])]
