"""Each point's nearest neighbours in another cloud, with every tie."""

import math
from typing import NamedTuple, Self

import numpy as np

from puncta.geometry.kd_tree import Search, Tree, build_tree, find_nearest, new_search
from puncta.jit import kernel
from puncta.workers import Workers

MOST_TIES = 30
"""MPEG's limit."""
BATCH = 1 << 15


class Matches(NamedTuple):
    """Pairs of a source point and a nearest target point. Every source is in at least one."""

    sources: np.ndarray
    targets: np.ndarray
    first: np.ndarray
    """One of each source's targets."""
    squares: np.ndarray
    """Each source's squared distance from them."""


class Pairing(NamedTuple):
    """Two clouds matched both ways."""

    there: Matches
    back: Matches

    @classmethod
    def of(cls, original: np.ndarray, decoded: np.ndarray, workers: Workers) -> Self:
        """From two clouds of n x 3 finite positions."""
        ours, theirs = workers.map(build_tree, (original, decoded))
        return cls(match(original, theirs, workers), match(decoded, ours, workers))

    @property
    def error(self) -> float:
        """The root mean square distance, in the worse direction."""
        return math.sqrt(max(self.there.squares.mean(), self.back.squares.mean()))


def batches_of(positions: np.ndarray) -> list[np.ndarray]:
    return np.array_split(np.ascontiguousarray(positions, np.float64), len(positions) // BATCH + 1)


def match(positions: np.ndarray, tree: Tree, workers: Workers) -> Matches:
    def match_batch(batch: np.ndarray) -> tuple[np.ndarray, ...]:
        counts, targets = np.empty(len(batch), np.int64), np.empty(len(batch) * MOST_TIES, np.int64)
        squares = np.empty(len(batch))
        _list_ties(tree, batch, new_search(MOST_TIES), (counts, targets, squares))
        return counts, targets[: counts.sum()].copy(), squares

    parts = workers.map(match_batch, batches_of(positions))
    counts, targets, squares = map(np.concatenate, zip(*parts, strict=True))
    sources = np.repeat(np.arange(len(counts)), counts)
    return Matches(sources, targets, targets[np.cumsum(counts) - counts], squares)


@kernel
def _list_ties(
    tree: Tree, positions: np.ndarray, search: Search, found: tuple[np.ndarray, ...]
) -> None:
    (counts, targets, squares), listed = found, 0
    for point in range(len(positions)):
        counts[point] = find_nearest(tree, positions[point], search, True)
        squares[point] = search.squares[0]
        for tie in range(counts[point]):
            targets[listed] = tree.indices[search.found[tie]]
            listed += 1


def group_means(
    values: np.ndarray, members: np.ndarray, groups: np.ndarray, count: int
) -> np.ndarray:
    """Row `members[i]` is in group `groups[i]`. A group without members gets zeros."""
    means = np.zeros((count, values.shape[1]))
    _average(np.ascontiguousarray(values, np.float64), members, groups, np.zeros(count), means)
    return means


@kernel
def _average(
    values: np.ndarray,
    members: np.ndarray,
    groups: np.ndarray,
    sizes: np.ndarray,
    means: np.ndarray,
) -> None:
    for pair in range(len(members)):
        sizes[groups[pair]] += 1
        for column in range(values.shape[1]):
            means[groups[pair], column] += values[members[pair], column]
    for group in range(len(means)):
        for column in range(values.shape[1]):
            means[group, column] /= max(sizes[group], 1.0)
