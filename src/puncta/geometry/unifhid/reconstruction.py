"""Feature-based reconstruction (FR): scores the voxels in each node, and keeps the best.

Above the last level, those voxels are the node's children. At the last they lie on the cloud's own
grid, which may be finer by any factor, and the children's guesses are interpolated to them.
"""

from typing import NamedTuple, Self

import numpy as np

from puncta.geometry.neighbourhood import CORNERS
from puncta.geometry.rounding import first_points
from puncta.geometry.unifhid.nodes import Nodes
from puncta.geometry.unifhid.ridges import mark_ridges
from puncta.jit import inline, kernel
from puncta.stream.wire import damaged

PULL = 3.0  # the logits that a voxel loses for each squared child's side that it is off the surface
OUTSIDE, NEVER = -4096, -1e30
MOST_CANDIDATES = 1 << 26


class Favours(NamedTuple):
    """What is added to the score of each node's best voxel, and to those on the surface's ridge."""

    best: float = 0.0
    ridge: float = 0.0


class Candidates(NamedTuple):
    """Voxels, node by node. In a node, x changes slowest."""

    nodes: np.ndarray
    edges: np.ndarray  # axis, cell: the first voxel of a node there
    ends: np.ndarray  # by node, in `scores`
    scores: np.ndarray

    @classmethod
    def of(
        cls, nodes: Nodes, guesses: np.ndarray, scale: float, top: np.ndarray, favours: Favours
    ) -> Self:
        """A child is `scale` voxels wide, and no voxel lies past `top`."""
        cells = nodes.level.cells
        firsts = first_points(cells, 2 * scale).astype(np.int32)
        edges = np.minimum(firsts, top[:, None].astype(np.int32) + 1)
        sizes = np.take_along_axis(np.diff(edges), cells, axis=1)
        ends = np.cumsum(sizes[0] * sizes[1] * sizes[2], dtype=np.int64)
        if ends[-1] > MOST_CANDIDATES:
            raise damaged("lossy positions have more cells than points")
        candidates = cls(cells, edges, ends, scores := np.empty(ends[-1], np.float32))
        score(
            candidates, guesses, np.array([1 / scale, PULL, favours.best]), np.empty(24, np.float32)
        )
        if favours.ridge:
            mark_ridges(
                (sizes, ends), nodes.table, guesses, scores, ridges := np.zeros(len(scores), bool)
            )
            np.add(scores, np.float32(favours.ridge), scores, where=ridges)
        return candidates

    def likeliest(self, count: int) -> np.ndarray:
        """Which `count` score highest. Of those that tie, the first."""
        least = np.partition(self.scores, -count)[-count]
        kept = self.scores >= least
        if surplus := np.count_nonzero(kept) - count:
            kept[np.flatnonzero(self.scores == least)[-surplus:]] = False
        return kept

    def voxels(self, kept: np.ndarray) -> np.ndarray:
        voxels = np.empty((3, np.count_nonzero(kept) + 1), np.int32)
        list_kept(self, kept, voxels)
        return voxels[:, :-1]

    def within(self, chosen: np.ndarray) -> "Candidates":
        """Those of the `chosen` nodes."""
        sizes = np.diff(self.ends, prepend=0)
        scores = self.scores[np.repeat(chosen, sizes)]
        return Candidates(
            self.nodes.compress(chosen, 1), self.edges, np.cumsum(sizes[chosen]), scores
        )


def rule_out(nodes: np.ndarray, guesses: np.ndarray, top: np.ndarray) -> None:
    """Make the children past the cell `top` the least likely."""
    for axis in range(3):
        for side in range(2):
            children = np.flatnonzero(CORNERS[:, axis] == side)
            guesses[np.ix_(2 * nodes[axis] + side > top[axis], children)] = OUTSIDE


def likeliest_children(
    nodes: Nodes, guesses: np.ndarray, favours: Favours, count: int
) -> np.ndarray:
    """As masks."""
    children = Candidates.of(nodes, guesses, 1, np.full(3, 1 << 30), favours)
    return np.packbits(children.likeliest(min(count, len(children.scores))), bitorder="little")


@inline
def voxels_along(candidates: Candidates, node: int, axis: int) -> range:
    cell = candidates.nodes[axis, node]
    return range(candidates.edges[axis, cell], candidates.edges[axis, cell + 1])


@inline
def blend(values: np.ndarray, half: int, share: float, blended: np.ndarray) -> None:
    """For the logit and each axis of the way: from its first `half` values towards the next."""
    for part in range(4):
        for at in range(half):
            low, high = values[2 * half * part + at], values[2 * half * part + half + at]
            blended[half * part + at] = low + (high - low) * np.float32(share)


@kernel
def score(
    candidates: Candidates, guesses: np.ndarray, numbers: np.ndarray, work: np.ndarray
) -> None:
    """Where the surface is uncertain no voxel is likely, but its mean is still thin and whole."""
    nodes, scores, (size, pull, favour) = candidates.nodes, candidates.scores, numbers
    plane, line, at = work[:16], work[16:], 0
    for node in range(len(guesses)):
        best, highest = -1, np.float32(NEVER)
        for x in voxels_along(candidates, node, 0):
            blend(guesses[node], 4, (x + 0.5) * size - 2 * nodes[0, node] - 0.5, plane)
            for y in voxels_along(candidates, node, 1):
                blend(plane, 2, (y + 0.5) * size - 2 * nodes[1, node] - 0.5, line)
                for z in voxels_along(candidates, node, 2):
                    share = np.float32((z + 0.5) * size - 2 * nodes[2, node] - 0.5)
                    value = line[0] + (line[1] - line[0]) * share
                    for axis in range(2, 8, 2):
                        way = line[axis] + (line[axis + 1] - line[axis]) * share
                        value -= np.float32(pull) * way * way
                    scores[at] = value if value > NEVER else NEVER
                    best, highest = (at, value) if value > highest else (best, highest)
                    at += 1
        if best >= 0:
            scores[best] += np.float32(favour)


@kernel
def list_kept(candidates: Candidates, kept: np.ndarray, voxels: np.ndarray) -> None:
    at, count = 0, np.uint64(0)
    for node in range(len(candidates.ends)):
        for x in voxels_along(candidates, node, 0):
            for y in voxels_along(candidates, node, 1):
                for z in voxels_along(candidates, node, 2):
                    voxels[0, count], voxels[1, count], voxels[2, count] = x, y, z
                    count += np.uint64(kept[at])
                    at += 1
