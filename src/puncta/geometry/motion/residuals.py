"""The coded form of a field: each lattice's nodes, less what the coarser one gives there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from puncta.geometry.motion.lattice import Lattice
from puncta.jit import inline, kernel
from puncta.nn.lanes import bit_length
from puncta.stream.range_coder import (
    COUNTER_BITS,
    TOTAL,
    RangeCoder,
    code_choice,
    code_counted,
    code_uniform,
    with_room,
)

MOVE_UNIT = 256  # of a node's move, to a unit of length
STEPS = np.array([0, *((2 + number % 2) << number // 2 for number in range(2, 25))])
"""In 1 / MOVE_UNIT. A lattice with a step of 0 adds nothing."""
MOST_BITS = 16  # of a residual
SUPPORTS, BUSTLES, LEANS = 3, 5, 5
ZEROS, SIGNS = 0, 2 * SUPPORTS * BUSTLES
SIZES = SIGNS + LEANS
FIRST_USES = 4  # how much the first odds count, as payloads are too short to learn them


def first_counters() -> np.ndarray:
    """The odds of a residual not being 0, of being negative, and of having one more bit."""
    moving = np.multiply.outer([1, 2, 4, 6, 5, 6], [1, 2, 3, 3, 4]).ravel()
    growing = np.repeat([18, 18, 22, 28, 44], MOST_BITS)
    odds = np.concatenate([moving, [56, 48, 32, 16, 8], growing])
    return (odds * (TOTAL // 64) << COUNTER_BITS | FIRST_USES).astype(np.int32)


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
            bustle = int(total > 0) + int(2 * total > cells) + int(total > cells)
            bustle += int(total > 3 * cells)
            leaning = (int(lean != 0) + int(abs(lean) > cells)) * (1 if lean > 0 else -1)
            contexts = (
                ZEROS + (has_moved * SUPPORTS + support) * BUSTLES + bustle,
                SIGNS + LEANS // 2 + leaning,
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
    counters, moves = first_counters(), np.zeros((len(lattices[0].nodes), 3), np.int64)
    for depth, lattice in enumerate(lattices):
        moves = refined(moves, lattices[depth - 1], lattice) if depth else moves
        coder, layer = code_layer(coder, counters, lattice, None)
        moves += STEPS[layer.step] * layer.residuals
    return moves
