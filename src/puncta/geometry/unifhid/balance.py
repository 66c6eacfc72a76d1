"""How many points to decode. More of them lie nearer the original's, but stray further from it.

D1 is the worse of those two errors, so the encoder looks for where they meet, on a sample.
"""

from collections.abc import Callable

import numpy as np

from puncta.geometry.matching import Pairing
from puncta.geometry.unifhid.offsets import points_from
from puncta.geometry.unifhid.reconstruction import Candidates
from puncta.geometry.unifhid.source import LEAVES, Leaves
from puncta.stream.limits import MAX_TILE_RECORDS
from puncta.values.morton import morton_codes
from puncta.workers import Workers

SAMPLE = 40_000
SHARES = np.arange(100, 130, 2) / 100  # points decoded for each true one. Fewer would leave holes
NEEDED = -0.3  # the score of a ridge that is only just believable
SCATTER = 0x9E3779B1


def sampled(blocks: np.ndarray, total: int) -> np.ndarray:
    """Which rows lie in a scattered choice of blocks that holds about `SAMPLE` of `total`."""
    return ((blocks % 65521 * SCATTER >> 8) & 0xFFFF) * total <= SAMPLE << 16


def meeting_point(choices: int, pairing: Callable[[int], Pairing | None], farthest: float) -> int:
    """The best of a halving search among choices that give ever more points.

    A point with no other within `farthest` has lost its own to the edge of the sample.
    """
    low, high, errors = 0, choices - 1, {}
    while low <= high:
        middle = (low + high) // 2
        there, back = np.inf, 0.0
        if found := pairing(middle):
            there, back = (np.minimum(way.squares, farthest**2).mean() for way in found)
        errors[middle] = max(there, back)
        low, high = (middle + 1, high) if there > back else (low, middle - 1)
    return min(errors, key=errors.__getitem__)


def balanced_count(candidates: Candidates, truth: np.ndarray, levels: int, workers: Workers) -> int:
    """`truth` is the true voxels, and blocks are `levels` above the nodes."""
    total, edges = truth.shape[1], np.append(candidates.edges.max(axis=0)[:: 1 << levels], 1 << 30)
    block_of = np.searchsorted(edges, np.arange(int(truth.max()) + 1), "right").astype(np.int32) - 1
    original = truth.compress(sampled(morton_codes(block_of[truth]), total), axis=1).astype(float)
    own = candidates.within(sampled(morton_codes(candidates.nodes >> levels), total))
    ranked = np.sort(candidates.scores[:: 2 * (len(candidates.scores) // SAMPLE // 8) + 1])[::-1]

    farthest = max(int(candidates.edges[:, 1].max()) * 2 ** (levels - 2), 3)

    def pairing(choice: int) -> Pairing | None:
        rank = int(SHARES[choice] * total * len(ranked) / len(candidates.scores))
        decoded = own.voxels(own.scores >= ranked[min(rank, len(ranked) - 1)]).astype(float)
        return Pairing.of(original, decoded, workers) if original.size and decoded.size else None

    return max(round(SHARES[meeting_point(len(SHARES), pairing, farthest)] * total), 1)


def whole_count(candidates: Candidates, total: int) -> int:
    """The fewest points that leave a surface without holes. A thin one needs more than it had."""
    return min(int(np.count_nonzero(candidates.scores > NEEDED)), round(SHARES[-1] * total))


def balanced_reach(
    cells: np.ndarray, offsets: np.ndarray, leaves: Leaves, reaches: np.ndarray, workers: Workers
) -> int:
    """The number of the reach. Never one that would give more points than there were."""
    total = int(leaves.counts.sum())
    rows = np.flatnonzero(sampled(np.arange(len(offsets)) >> 6, 2 * total))
    picks = np.repeat(rows, leaves.counts[rows])
    turns = np.arange(len(picks)) - np.searchsorted(picks, picks)
    own = leaves.offsets[picks, turns * LEAVES // leaves.counts[picks]]
    original = np.ascontiguousarray(own.T + cells.take(picks, axis=1) + 0.5)
    own_cells, own_offsets = cells.take(rows, axis=1), offsets[rows]

    def pairing(choice: int) -> Pairing:
        return Pairing.of(
            original, points_from(own_cells, own_offsets, reaches[-1 - choice]), workers
        )

    number = len(reaches) - 1 - meeting_point(len(reaches), pairing, 2)
    while points_from(cells, offsets, reaches[number]).shape[1] > min(total, MAX_TILE_RECORDS):
        number += 1
    return number
