"""The region-adaptive hierarchical transform (RAHT), for any number of channels.

Space is halved along x, y and z in turn. A node holds the mean of its points, and one with two
children has a *detail*: the right child's mean less the left's. A detail times its node's gain
is an orthonormal coefficient.

In every array of nodes, node 0 is a blank that stands for empty space.
"""

import math
from typing import NamedTuple

import numpy as np

from puncta.jit import inline, kernel
from puncta.nn.lanes import bit_length
from puncta.nn.memory import RECORD
from puncta.values.morton import MORTON_BITS, morton_codes, stable_order

CHANNELS = RECORD - 1  # that the coders take together, which leaves a record one number to spare
KEY_BITS = 3 * MORTON_BITS
SHARED_CELLS = 0.05  # of the points: below that, finer levels cost more time than they save bits


class Level(NamedTuple):
    """Nodes in Morton order. The children of node `n` run from `first[n]` to `first[n + 1]`."""

    keys: np.ndarray
    weights: np.ndarray  # points below each node
    first: np.ndarray


class Tree(NamedTuple):
    levels: list[Level]  # from the root to the leaves, which are the points
    order: np.ndarray  # the point at each leaf
    places: np.ndarray  # axis, leaf: in units of a leaf's side
    octaves: int = 0  # by which a leaf is narrower than a cell

    def depth_for(self, cells: float) -> int:
        """That of the first level whose nodes are no wider than so many cells, or the leaves'."""
        octaves = max(math.frexp(cells)[1] - 1 + self.octaves, 0) if cells > 0 else 0
        return max(len(self.levels) - 1 - 3 * octaves, 0)

    def on_leaves(self, depth: int, means: np.ndarray) -> np.ndarray:
        """Each leaf takes its record from its node at that depth."""
        if depth == len(self.levels) - 1:
            return means
        return means.repeat(self.levels[depth].weights.clip(1).astype(np.int64), axis=0)


def new_records(count: int) -> np.ndarray:
    return np.zeros((count, RECORD), np.float32)


def build_tree(cells: np.ndarray) -> Tree:
    """From three rows of coordinates under 2 ** 21, in any order and with any duplicates."""
    keys = morton_codes(cells)
    order = np.arange(len(keys))
    if (keys[1:] < keys[:-1]).any():
        order = stable_order(keys)
        keys, cells = keys[order], cells[:, order]
    leaves = np.full(len(keys) + 1, -1)
    octaves = tell_apart(keys, leaves[1:])
    levels = [Level(leaves, np.ones(len(leaves), np.float32), np.zeros(0, np.uint32))]
    levels[0].weights[0] = 0
    while len(levels[-1].keys) > 2:
        levels.append(level_above(levels[-1]))
    return Tree(levels[::-1], order, cells.astype(np.float32) * np.float32(2.0**octaves), octaves)


def tell_apart(keys: np.ndarray, leaves: np.ndarray) -> int:
    """Give each point a key of its own: a cell, then its rank there. Returns the octaves added."""
    partings = np.zeros(KEY_BITS + 1, np.int64)
    count_partings(keys, partings)
    shared = np.cumsum(partings)[::3]
    dropped = max(int(np.count_nonzero(shared <= shared[0] + SHARED_CELLS * len(keys))) - 1, 0)
    while True:
        added = -(-int(rank_in_cells(keys, 3 * dropped, leaves)).bit_length() // 3)
        if int(keys[-1]).bit_length() + 3 * (added - dropped) <= KEY_BITS:
            leaves |= keys >> 3 * dropped << 3 * added
            return added - dropped
        dropped += 1


@kernel
def count_partings(keys: np.ndarray, partings: np.ndarray) -> None:
    for point in range(1, len(keys)):
        partings[bit_length(keys[point] ^ keys[point - 1])] += 1


@kernel
def rank_in_cells(keys: np.ndarray, shift: int, ranks: np.ndarray) -> int:
    rank, top, last = 0, 0, -1
    for point in range(len(keys)):
        cell = keys[point] >> shift
        ranks[point] = rank = (rank + 1) * (cell == last)
        top, last = max(top, rank), cell
    return top


def level_above(level: Level) -> Level:
    size = len(level.keys)
    above = Level(np.empty(size, np.int64), np.empty(size, np.float32), np.empty(size + 1, "u4"))
    count = pair_up(level, above) + 1
    return Level(above.keys[:count], above.weights[:count], above.first[: count + 1])


@kernel
def pair_up(below: Level, above: Level) -> int:
    node, last, weight = np.uint64(0), -1, np.float32(0)
    above.keys[0], above.weights[0], above.first[0], above.first[1] = -1, 0, 0, 1
    for child in range(1, len(below.keys)):
        key = below.keys[child] >> 1
        node += np.uint64(key != last)
        weight = weight * np.float32(key == last) + below.weights[child]
        above.keys[node], above.weights[node], last = key, weight, key
        above.first[node + np.uint64(1)] = child + 1
    return int(node)


@inline
def children_of(level: Level, node: int) -> tuple[np.uint32, np.uint32]:
    """The left and right child, which are one and the same where there is no detail."""
    return level.first[node], np.uint32(level.first[node + 1] - 1)


@kernel
def average(level: Level, below: Level, values: np.ndarray, means: np.ndarray) -> None:
    means[0] = 0
    for node in range(1, len(means)):
        left, right = children_of(level, node)
        share = below.weights[right] / level.weights[node]
        for channel in range(means.shape[1]):
            start = values[left, channel]
            means[node, channel] = start + share * (values[right, channel] - start)


def means_of(tree: Tree, leaves: np.ndarray) -> list[np.ndarray]:
    """Each level's means, from the root down, given a row for the blank and for each leaf."""
    means = [leaves]
    for level, below in zip(tree.levels[-2::-1], tree.levels[::-1], strict=False):
        means.append(np.empty((len(level.keys), leaves.shape[1]), leaves.dtype))
        average(level, below, means[-2], means[-1])
    return means[::-1]


def splits_of(level: Level, below: Level) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the nodes with a detail: the left child, the right child's share, and the gain."""
    left = level.first[:-1][np.diff(level.first) == 2]
    on_left, on_right = (below.weights[left + side, None].astype(np.float64) for side in (0, 1))
    share = on_right / (on_left + on_right)
    return left, share, np.sqrt(on_left * share)


def transform(tree: Tree, values: np.ndarray) -> np.ndarray:
    """Orthonormal coefficients, from coarse to fine, of a row of `values` for each leaf."""
    leaves = np.zeros((len(values) + 1, values.shape[1]))
    leaves[1:] = values
    means = means_of(tree, leaves)
    parts = [means[0][1:] * np.sqrt(len(values))]
    for level, below, children in zip(tree.levels, tree.levels[1:], means[1:], strict=False):
        left, _, gain = splits_of(level, below)
        parts.append((children[left + 1] - children[left]) * gain)
    return np.concatenate(parts)


def invert(tree: Tree, coefficients: np.ndarray) -> np.ndarray:
    """The values that `transform` would turn into these coefficients."""
    means, used = coefficients[[0, 0]] / np.sqrt(len(coefficients)), 1
    for level, below in zip(tree.levels, tree.levels[1:], strict=False):
        left, share, gain = splits_of(level, below)
        details = coefficients[used : used + len(left)] / gain
        means = np.repeat(means, np.diff(level.first), axis=0)
        means[left] -= share * details
        means[left + 1] += (1 - share) * details
        used += len(left)
    return means[1:]
