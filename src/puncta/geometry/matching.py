"""Each point's nearest neighbours in another cloud, with every tie."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from puncta.geometry.kd_tree import Search, Tree, build_tree, find_nearest, new_search
from puncta.geometry.voxel_search import Columns, Frame, list_ties
from puncta.jit import kernel
from puncta.workers import Workers

MOST_TIES = 30
"""MPEG's limit."""
BATCH = 1 << 15
NEAR_SQUARE = 60  # of the distance between voxels, on average: past it, a tree is quicker

Found = tuple[np.ndarray, ...]
"""How many others tie for each point, all of those, and the squared distance of each point's."""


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
        """From two clouds of 3 x n finite positions."""
        clouds = original, decoded
        if all(map(is_whole, clouds)) and (frame := Frame.around(*clouds)):
            places = workers.map(frame.places, clouds)
            columns = workers.map(partial(Columns.of, frame=frame), places)
            if is_near(places[0], columns[1]):
                there = match_voxels(places[0], columns[1], (original, decoded), workers)
                return cls(there, match_voxels(places[1], columns[0], (decoded, original), workers))
        ours, theirs = workers.map(build_tree, (original.T, decoded.T))
        return cls(match(original.T, theirs, workers), match(decoded.T, ours, workers))

    @property
    def error(self) -> float:
        """The root mean square distance, in the worse direction."""
        return math.sqrt(max(self.there.squares.mean(), self.back.squares.mean()))


def batches_of(positions: np.ndarray) -> list[np.ndarray]:
    return np.array_split(np.ascontiguousarray(positions, np.float64), len(positions) // BATCH + 1)


def match(positions: np.ndarray, tree: Tree, workers: Workers) -> Matches:
    def search(batch: np.ndarray, found: Found) -> None:
        _list_ties(tree, batch, new_search(MOST_TIES), found)

    return _matches(*_searched(search, batches_of(positions), workers))


def is_whole(positions: np.ndarray) -> bool:
    return all((axis == np.rint(axis)).all() for axis in positions)


def is_near(places: np.ndarray, columns: Columns) -> bool:
    sample = np.ascontiguousarray(places[:, :: places.shape[1] // 1024 + 1])
    found = _room_for(sample.shape[1])
    list_ties(columns, sample, MOST_TIES, found)
    return bool(found[2].mean() < NEAR_SQUARE)


def match_voxels(
    places: np.ndarray, columns: Columns, clouds: tuple[np.ndarray, np.ndarray], workers: Workers
) -> Matches:
    def search(batch: np.ndarray, found: Found) -> None:
        list_ties(columns, np.ascontiguousarray(batch.T), MOST_TIES, found)

    batches = np.array_split(places.T, places.shape[1] // BATCH + 1)
    counts, targets, squares = _searched(search, batches, workers)
    if len(far := np.flatnonzero(counts == 0)):
        rest = match(clouds[0][:, far].T, build_tree(clouds[1].T), workers)
        targets = np.insert(targets, np.cumsum(counts)[far][rest.sources], rest.targets)
        counts[far], squares[far] = np.bincount(rest.sources), rest.squares
    return _matches(counts, targets, squares)


def _room_for(count: int) -> Found:
    return np.empty(count, np.int64), np.empty(count * MOST_TIES, np.int64), np.empty(count)


def _searched(
    search: Callable[[np.ndarray, Found], None], batches: list[np.ndarray], workers: Workers
) -> Found:
    def search_batch(batch: np.ndarray) -> Found:
        counts, targets, squares = found = _room_for(len(batch))
        search(batch, found)
        return counts, targets[: counts.sum()].copy(), squares

    return tuple(map(np.concatenate, zip(*workers.map(search_batch, batches), strict=True)))


def _matches(counts: np.ndarray, targets: np.ndarray, squares: np.ndarray) -> Matches:
    sources = np.repeat(np.arange(len(counts)), counts)
    return Matches(sources, targets, targets[np.cumsum(counts) - counts], squares)


@kernel
def _list_ties(tree: Tree, positions: np.ndarray, search: Search, found: Found) -> None:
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
