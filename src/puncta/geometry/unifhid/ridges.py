"""Finds the voxels that keep a guessed surface whole.

Keeping only the best scores would thicken the surface where the model is sure of it, and tear it
elsewhere. So every line of voxels that crosses it favours its best, of a node and the two beside.
"""

import numpy as np

from puncta.geometry.neighbourhood import CENTRE
from puncta.jit import inline, kernel

TAP_STEPS = np.array([9, 3, 1])
CROSSING_SHARE = 0.2  # of the normal's largest squared component, for an axis to cross the surface


@inline
def convergence(guesses: np.ndarray, axis: int) -> float:
    """How quickly the ways to the surface change along an axis: its share of the normal."""
    total = 0.0
    for child in range(8):
        way = guesses[8 + 8 * axis + child]
        total += -way if child >> 2 - axis & 1 else way
    return total


@inline
def best_in(scores: np.ndarray, first: int, length: int, stride: int) -> int:
    best = first
    for step in range(1, length):
        best = first + step * stride if scores[first + step * stride] > scores[best] else best
    return best


@kernel
def mark_ridges(
    blocks: tuple[np.ndarray, np.ndarray],
    table: np.ndarray,
    guesses: np.ndarray,
    scores: np.ndarray,
    ridges: np.ndarray,
) -> None:
    """`blocks` has each node's voxels along each axis, and where they end in `scores`."""
    sizes, ends = blocks
    for node in range(len(ends)):
        x, y, z = sizes[0, node], sizes[1, node], sizes[2, node]
        shares = (
            convergence(guesses[node], 0),
            convergence(guesses[node], 1),
            convergence(guesses[node], 2),
        )
        largest = max(shares)
        for axis in range(3):
            if shares[axis] < min(largest, CROSSING_SHARE * largest):
                continue
            outer = (x if axis > 0 else 1) * (y if axis > 1 else 1)
            length, inner = sizes[axis, node], (y if axis < 1 else 1) * (z if axis < 2 else 1)
            before = np.int64(table[node, CENTRE - TAP_STEPS[axis]]) - 1
            after = np.int64(table[node, CENTRE + TAP_STEPS[axis]]) - 1
            earlier = sizes[axis, before] if before >= 0 else 0
            later = sizes[axis, after] if after >= 0 else 0
            for row in range(-outer, 0):
                for column in range(inner if length else 0):
                    at = best_in(scores, ends[node] + row * length * inner + column, length, inner)
                    is_best = True
                    if earlier:
                        first = ends[before] + row * earlier * inner + column
                        is_best = scores[at] > scores[best_in(scores, first, earlier, inner)]
                    if later and is_best:
                        first = ends[after] + row * later * inner + column
                        is_best = scores[at] >= scores[best_in(scores, first, later, inner)]
                    ridges[at] |= is_best
