"""The coded form of a field: each lattice's nodes, less what the coarser one gives there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from puncta.geometry.motion.lattice import Lattice
from puncta.jit import inline, kernel
from puncta.nn.lanes import bit_length
from puncta.stream.range_coder import (
    RangeCoder,
    code_choice,
    code_counted,
    code_uniform,
    new_counters,
    with_room,
)

MOVE_UNIT = 256  # of a node's move, to a unit of length
STEPS = np.array([0, *((2 + number % 2) << number // 2 for number in range(2, 25))])
"""In 1 / MOVE_UNIT. A lattice with a step of 0 adds nothing."""
MOST_BITS = 16  # of a residual
SUPPORTS, BUSTLES = 3, 4
ZEROS, SIGNS, SIZES = 0, 2 * SUPPORTS * BUSTLES, 2 * SUPPORTS * BUSTLES + 3
COUNTERS = SIZES + BUSTLES * MOST_BITS


class Layer(NamedTuple):
    step: int  # among the STEPS
    residuals: np.ndarray  # node, axis


@inline
def code_residual(
    coder: RangeCoder, counters: np.ndarray, contexts: tuple[int, int, int], value: int
) -> int:
    zero, sign, sizes = contexts
    if not code_counted(coder, counters, zero, int(value != 0)):
        return 0
    is_negative, size = code_counted(coder, counters, sign, int(value < 0)), 1
    while size < MOST_BITS and code_counted(
        coder, counters, sizes + size, int(bit_length(abs(value)) > size)
    ):
        size += 1
    least = 1 << size - 1
    return int((least + code_uniform(coder, least, abs(value) - least)) * (1 - 2 * is_negative))


@kernel
def code_nodes(
    coder: RangeCoder,
    counters: np.ndarray,
    homes: np.ndarray,
    tallies: np.ndarray,
    residuals: np.ndarray,
) -> None:
    """`tallies` has, by cell and axis, the sum of the residuals so far and that of their sizes."""
    for node in range(len(homes)):
        has_moved = 0
        for axis in range(3):
            cells, lean, total = 0, 0, 0
            for cell in homes[node]:
                if cell >= 0:
                    cells += 1
                    lean, total = lean + tallies[cell, axis, 0], total + tallies[cell, axis, 1]
            support = int(cells > 2) + int(cells > 4)
            bustle = int(total > 0) + int(total > cells) + int(total > 4 * cells)
            contexts = (
                ZEROS + (has_moved * SUPPORTS + support) * BUSTLES + bustle,
                SIGNS + 1 + int(lean > 0) - int(lean < 0),
                SIZES + bustle * MOST_BITS,
            )
            value = code_residual(coder, counters, contexts, residuals[node, axis])
            residuals[node, axis] = value
            has_moved |= int(value != 0)
            for cell in homes[node]:
                if cell >= 0:
                    tallies[cell, axis, 0] += value
                    tallies[cell, axis, 1] += abs(value)


def code_layer(
    coder: RangeCoder, counters: np.ndarray, lattice: Lattice, layer: Layer | None
) -> tuple[RangeCoder, Layer]:
    """A decoder gives no `layer`."""
    step, residuals = layer or Layer(0, np.zeros((len(lattice.nodes), 3), np.int64))
    coder = with_room(coder, 1 + residuals.size * (MOST_BITS + 2))
    if step := int(code_choice(coder, len(STEPS), step)):
        tallies = np.zeros((len(lattice.cells), 3, 2), np.int64)
        code_nodes(coder, counters, lattice.homes, tallies, residuals)
    return coder, Layer(step, residuals)


def refined(moves: np.ndarray, coarser: Lattice, lattice: Lattice) -> np.ndarray:
    """Whole moves at the nodes of the next lattice."""
    return moves[lattice.parents(coarser)].sum(axis=1) + 4 >> 3


def decode_moves(coder: RangeCoder, lattices: Sequence[Lattice]) -> np.ndarray:
    """At the nodes of the last lattice, in 1 / MOVE_UNIT."""
    counters, moves = new_counters(COUNTERS), np.zeros((len(lattices[0].nodes), 3), np.int64)
    for depth, lattice in enumerate(lattices):
        moves = refined(moves, lattices[depth - 1], lattice) if depth else moves
        coder, layer = code_layer(coder, counters, lattice, None)
        moves += STEPS[layer.step] * layer.residuals
    return moves
