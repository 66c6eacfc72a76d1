"""A cloud as seen from the decoded nodes, which may be lossy: the true one, or a reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from puncta.geometry.neighbourhood import AROUND, CENTRE, CORNERS, ROUTES_AROUND
from puncta.geometry.octree import masks_of
from puncta.jit import inline, kernel
from puncta.nn.lanes import LANES, aligned, count_bits, lowest_bit
from puncta.values.morton import MORTON_BITS, morton_codes, run_starts, stable_order

LEAVES = 8  # points that stand for a node's own
SPREAD_BITS = REFINEMENTS = 3
FINER_LEVELS = 2  # of a reference, under the cells of the point branch
FINENESS = 256  # the places in a cell that a reference's point may have along an axis
MIDDLE = 0.5 - 0.5 / FINENESS
FAR = 2.0  # no way to the surface is longer along an axis


class Tree(NamedTuple):
    """Every level's nodes in one list, the root first. Node 0 is a blank."""

    masks: np.ndarray
    firsts: np.ndarray  # the number of a node's first child
    centres: np.ndarray  # the mean of its points from the middle of its cell, and how many
    starts: np.ndarray  # of each level

    @classmethod
    def of(cls, levels: Sequence[np.ndarray], leaves: np.ndarray | None = None) -> "Tree":
        """From each level's child masks. Without their `centres`, `leaves` are single points."""
        points = int(np.bitwise_count(levels[-1]).sum())
        levels = [np.zeros(1, np.uint8), *levels, np.zeros(points, np.uint8)]
        masks, starts = np.concatenate(levels), np.cumsum([len(level) for level in levels])
        counts = np.bitwise_count(masks[: starts[-2]])
        firsts = np.cumsum(counts, dtype=np.int32) - counts + 2
        tree = cls(masks, firsts, np.zeros((len(masks), 4), np.float32), starts)
        tree.centres[len(firsts) :] = (0, 0, 0, 1) if leaves is None else leaves
        find_centres(tree)
        return tree

    @classmethod
    def around(cls, places: np.ndarray, depth: int, finer: int = 0) -> "Tree | None":
        """Of those points that lie in a tree of `depth`, with `finer` levels more.

        Places are in cells, from the middle of the first.
        """
        if depth + finer > MORTON_BITS:
            return None
        cells, within = np.empty(places.shape, np.int32), np.empty((places.shape[1], 4), np.uint8)
        if not (count := bin_points(places, 1 << depth, FINENESS << finer, cells, within)):
            return None
        codes = morton_codes(cells[:, :count])
        starts = run_starts(codes := codes[order := stable_order(codes)])
        leaves = np.empty((len(starts), 4), np.float32)
        find_leaves(within, order, np.append(starts, count), leaves)
        return cls.of(masks_of(codes[starts], depth + finer), leaves)

    @property
    def depth(self) -> int:
        return len(self.starts) - 2

    def masks_at(self, depth: int) -> np.ndarray:
        return self.masks[self.starts[depth] : self.starts[depth + 1]]


class Leaves(NamedTuple):
    offsets: np.ndarray  # node, leaf, axis: from the middle of its cell
    counts: np.ndarray

    @classmethod
    def of(cls, places: np.ndarray) -> tuple["Leaves", np.ndarray]:
        """From three rows of points, in cells. Also gives the nodes' Morton codes."""
        # In Morton order within a node too, so that evenly spaced picks cover it.
        finer = min(SPREAD_BITS, MORTON_BITS - int(places.max()).bit_length())
        codes = morton_codes((places * (1 << finer)).astype(np.int32))
        codes = codes[order := stable_order(codes)] >> 3 * finer
        starts = run_starts(codes)
        counts = np.diff(starts, append=len(codes))
        picks = starts[:, None] + counts[:, None] * np.arange(1, 2 * LEAVES, 2) // (2 * LEAVES)
        offsets = places.T[order[picks]] % 1 - 0.5
        return cls(offsets.astype(np.float32), counts), codes[starts]

    def inputs(self, rows: slice) -> np.ndarray:
        offsets, counts = self.offsets[rows], self.counts[rows, None]
        inputs = aligned((len(counts), LEAVES, LANES))
        inputs[:, :, :3], inputs[:, :, 3] = 4 * offsets, 2 - 4 / (counts + 1)
        return inputs.reshape(-1, LANES)


@dataclass(frozen=True)
class View:
    """The tree's node, or the blank, at each of the 27 cells around each decoded node."""

    tree: Tree
    depth: int
    twins: np.ndarray

    @classmethod
    def from_root(cls, tree: Tree) -> "View":
        return cls(tree, 0, (np.arange(len(AROUND))[None] == CENTRE).astype(np.uint32))

    def below(self, homes: np.ndarray) -> "View":
        twins = np.empty((len(homes), len(AROUND)), np.uint32)
        follow_twins(self.tree, homes, self.twins, twins)
        return View(self.tree, self.depth + 1, twins)

    def masks(self) -> np.ndarray:
        return self.tree.masks[self.twins[:, CENTRE]]

    @cached_property
    def ways(self) -> np.ndarray:
        """By decoded node: whether each child exists, then their ways to the nearest point."""
        ways = aligned((len(self.twins), LANES))
        find_ways(self.tree, self.twins, np.empty((8 * len(AROUND), 4)), ways)
        return ways

    def centres(self) -> np.ndarray:
        """By node of the tree: whether each child exists, then their points' mean x, y and z."""
        start, end = self.tree.starts[self.depth : self.depth + 2]
        list_centres(self.tree, start, centres := aligned((end - start, LANES)))
        return centres

    def table(self) -> np.ndarray:
        """The rows of `centres` around each decoded node."""
        before = np.uint32(self.tree.starts[self.depth] - 1)
        return np.maximum(self.twins, before) - before


@kernel
def bin_points(
    places: np.ndarray, side: int, fineness: int, cells: np.ndarray, within: np.ndarray
) -> int:
    """List the cells of the points that lie in a cube, and where each point is within its own."""
    count = 0
    for point in range(places.shape[1]):
        x, y, z = places[0, point] + 0.5, places[1, point] + 0.5, places[2, point] + 0.5
        if 0 <= x < side and 0 <= y < side and 0 <= z < side:
            for axis in range(3):
                fine = int((places[axis, point] + 0.5) * fineness)
                cells[axis, count], within[count, axis] = divmod(fine, FINENESS)
            count += 1
    return count


@kernel
def find_leaves(
    within: np.ndarray, order: np.ndarray, starts: np.ndarray, leaves: np.ndarray
) -> None:
    for leaf in range(len(leaves)):
        x, y, z, count = 0, 0, 0, starts[leaf + 1] - starts[leaf]
        for point in order[starts[leaf] : starts[leaf + 1]]:
            x, y, z = x + within[point, 0], y + within[point, 1], z + within[point, 2]
        share = 1 / (FINENESS * count)
        leaves[leaf, 0], leaves[leaf, 1] = x * share - MIDDLE, y * share - MIDDLE
        leaves[leaf, 2], leaves[leaf, 3] = z * share - MIDDLE, count


@inline
def child_of(tree: Tree, node: int, slot: int) -> int:
    mask = np.int64(tree.masks[node])
    return (tree.firsts[node] + count_bits(mask & (1 << slot) - 1)) * (mask >> slot & 1)


@kernel
def find_centres(tree: Tree) -> None:
    centres = tree.centres
    for node in range(len(tree.firsts) - 1, 0, -1):
        mask, child = np.int64(tree.masks[node]), tree.firsts[node]
        x = y = z = points = np.float32(0)
        while mask:
            slot, weight = lowest_bit(mask), centres[child, 3]
            x += weight * (centres[child, 0] + np.float32(slot >> 2))
            y += weight * (centres[child, 1] + np.float32(slot >> 1 & 1))
            z += weight * (centres[child, 2] + np.float32(slot & 1))
            points, child, mask = points + weight, child + 1, mask & mask - 1
        centres[node, 0], centres[node, 1] = x / points / 2 - 0.25, y / points / 2 - 0.25
        centres[node, 2], centres[node, 3] = z / points / 2 - 0.25, points


@kernel
def follow_twins(tree: Tree, homes: np.ndarray, above: np.ndarray, twins: np.ndarray) -> None:
    for node in range(len(homes)):
        for offset in range(len(AROUND)):
            route = ROUTES_AROUND[homes[node] & 7, offset]
            twins[node, offset] = child_of(tree, above[(homes[node] >> 3) - 1, route[0]], route[1])


@kernel
def list_centres(tree: Tree, start: int, centres: np.ndarray) -> None:
    for node in range(len(centres)):
        for slot in range(8):
            child = child_of(tree, start + node, slot)
            if child:
                centres[node, slot] = 1
                for axis in range(3):
                    centres[node, 8 + 8 * axis + slot] = 4 * tree.centres[child, axis]


@inline
def refined(tree: Tree, node: int, way: tuple[float, float, float]) -> tuple[float, float, float]:
    """From the way to a node's mean, that to its nearest point, through the nearest children."""
    size = 1.0
    for _ in range(REFINEMENTS):
        mask = np.int64(tree.masks[node])
        if not mask:
            break
        x = way[0] - size * (tree.centres[node, 0] + 0.25)
        y = way[1] - size * (tree.centres[node, 1] + 0.25)
        z = way[2] - size * (tree.centres[node, 2] + 0.25)
        size /= 2
        shortest, child = 1e9, tree.firsts[node]
        while mask:
            slot = lowest_bit(mask)
            dx = x + size * (tree.centres[child, 0] + (slot >> 2))
            dy = y + size * (tree.centres[child, 1] + (slot >> 1 & 1))
            dz = z + size * (tree.centres[child, 2] + (slot & 1))
            length = dx * dx + dy * dy + dz * dz
            if length < shortest:
                shortest, node = length, int(np.int64(child))
                way = dx, dy, dz
            child, mask = child + 1, mask & mask - 1
    return way


@kernel
def find_ways(tree: Tree, twins: np.ndarray, near: np.ndarray, ways: np.ndarray) -> None:
    for node in range(len(twins)):
        count = 0
        for offset in range(len(AROUND)):
            twin = twins[node, offset]
            mask, child = np.int64(tree.masks[twin]), tree.firsts[twin]
            while mask:
                for axis in range(3):
                    cell = 2 * AROUND[offset, axis] + CORNERS[lowest_bit(mask), axis]
                    near[count, axis] = cell + tree.centres[child, axis]
                near[count, 3] = child
                count, child, mask = count + 1, child + 1, mask & mask - 1
        for slot in range(8 if count else 0):
            x, y, z = CORNERS[slot, 0], CORNERS[slot, 1], CORNERS[slot, 2]
            best = 1 << 62
            for other in range(count):
                dx, dy, dz = near[other, 0] - x, near[other, 1] - y, near[other, 2] - z
                best = min(best, int((dx * dx + dy * dy + dz * dz) * 4096) << 8 | other)
            found = near[best & 255]
            way = refined(tree, int(found[3]), (found[0] - x, found[1] - y, found[2] - z))
            ways[node, slot] = (tree.masks[twins[node, CENTRE]] >> slot & 1) - 0.5
            for axis in range(3):
                ways[node, 8 + 8 * axis + slot] = min(max(way[axis], -FAR), FAR)
