"""Chooses the residuals of a field that are worth their bits."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import product

import numpy as np

from puncta.geometry.motion.elastic import ROWS, Pulls, System, add_to_nodes, inner
from puncta.geometry.motion.fitting import spots_of
from puncta.geometry.motion.lattice import Lattice
from puncta.geometry.motion.residuals import (
    MOST_BITS,
    MOVE_UNIT,
    STEPS,
    Layer,
    code_layer,
    first_counters,
    refined,
)
from puncta.geometry.motion.surface import Patches
from puncta.jit import inline, kernel
from puncta.nn.lanes import fma
from puncta.nn.memory import get
from puncta.stream.range_coder import bits_used, finish, new_encoder

PLAN = (4, 400.0, 32.0), (2, 25.0, 32.0), (0, 1.0, 80.0)
"""The lattices that are coded, by how far each is above the last. Coding all costs a third more.

Each has the price of its bits, which is high where a finer one will mend its misses, and then what
a miss of one step at a usual node is worth, at that price.
"""
SWEEPS, SOLVES, RIDGE = 5, 10, 4.0
FEW_BYTES = 16
LARGEST = (1 << MOST_BITS) - 1
NUDGES = np.array([nudge for nudge in product((-1, 0, 1), repeat=3) if 0 < np.abs(nudge).sum() < 3])
BITS = np.concatenate([[0], 4.2 + 1.8 * np.log2(np.arange(1, 64))])
"""What a residual of each size is taken to cost, over one of 0."""


@inline
def bits_of(x: int, y: int, z: int) -> float:
    last = len(BITS) - 1
    return float(BITS[min(abs(x), last)] + BITS[min(abs(y), last)] + BITS[min(abs(z), last)])


@inline
def loss_from(block: np.ndarray, force: np.ndarray, x: float, y: float, z: float) -> float:
    """What moving one node adds to the sum of squares."""
    return float(
        x * (block[0, 0] * x + 2 * (block[0, 1] * y + block[0, 2] * z - force[0]))
        + y * (block[1, 1] * y + 2 * (block[1, 2] * z - force[1]))
        + z * (block[2, 2] * z - 2 * force[2])
    )


@kernel
def nudge_nodes(
    system: System,
    homes: np.ndarray,
    step: float,
    price: float,
    forces: np.ndarray,
    residuals: np.ndarray,
) -> None:
    """Give each node in turn the change that saves most. `forces` are those left unmet."""
    for node in range(len(homes)):
        a, b, c = residuals[node, 0], residuals[node, 1], residuals[node, 2]
        block, force, best = system.blocks[node], forces[node], (0, 0, 0)
        least = price * bits_of(a, b, c)
        for nudge in range(len(NUDGES) + 1):
            x, y, z = -a, -b, -c
            if nudge < len(NUDGES):
                x, y, z = NUDGES[nudge, 0], NUDGES[nudge, 1], NUDGES[nudge, 2]
            cost = price * bits_of(a + x, b + y, c + z) + loss_from(
                block, force, x * step, y * step, z * step
            )
            if cost < least:
                least, best = cost, (x, y, z)
        if best == (0, 0, 0):
            continue
        for axis in range(3):
            residuals[node, axis] += best[axis]
        for corner in range(8):
            cell = homes[node, corner]
            if cell >= 0:
                row = cell * ROWS + 3 * corner
                change = get(system.matrices, row) * (-step * best[0])
                for axis in range(1, 3):
                    change = fma(get(system.matrices, row + axis), -step * best[axis], change)
                add_to_nodes(change, system.corners[cell], forces, system.scratch)


def step_for(system: System, worth: float) -> int:
    weights = np.einsum("naa->n", system.blocks).astype(np.float64)
    usual = np.square(weights).sum() / max(weights.sum(), 1e-30)
    wanted = MOVE_UNIT * np.sqrt(worth / max(usual, 1e-30))
    return 1 + int(np.abs(np.log(STEPS[1:] / wanted)).argmin())


def layer_for(
    system: System, lattice: Lattice, moves: np.ndarray, price: float, step_bits: float
) -> tuple[Layer, float]:
    """The best to add to `moves`, and the bits that it saves before its own are counted."""
    step = float(STEPS[number := step_for(system, price * step_bits)] / MOVE_UNIT)
    forces = system.forces - system.times((moves / MOVE_UNIT).astype(np.float32))
    ideal = system.solve(forces, 0.1 * price / step**2, SOLVES)
    # Bits grow slowly with size, so small residuals are held back harder than large ones.
    ridge = RIDGE * price / (np.square(ideal) + 0.5 * step**2)
    ideal += system.solve(forces - system.times(ideal) - ridge * ideal, ridge, SOLVES)
    residuals = np.rint(ideal / step).clip(SWEEPS - LARGEST, LARGEST - SWEEPS).astype(np.int64)
    left = forces - system.times((residuals * step).astype(np.float32))
    for _ in range(SWEEPS):
        nudge_nodes(system, lattice.homes, step, price, left, residuals)
    return Layer(number, residuals), inner(residuals * step, forces + left)


def encode_down_to(
    lattices: Sequence[Lattice], system_at: Callable[[int], System]
) -> tuple[float, bytes]:
    """The bits that a field on these lattices saves over its own, and its payload."""
    coder, counters, total = new_encoder(), first_counters(), 0.0
    prices = {len(lattices) - 1 - above: terms for above, *terms in PLAN}
    moves = np.zeros((len(lattices[0].nodes), 3), np.int64)
    for depth, lattice in enumerate(lattices):
        moves, layer = refined(moves, lattices[depth - 1], lattice) if depth else moves, None
        if depth in prices:
            best, saved = layer_for(system_at(depth), lattice, moves, *prices[depth])
            bits = bits_used(code_layer(new_encoder(), counters.copy(), lattice, best)[0])
            if saved > prices[depth][0] * bits:
                layer, total = best, total + saved
        coder, layer = code_layer(coder, counters, lattice, layer)
        moves += STEPS[layer.step] * layer.residuals
    return total - bits_used(coder), finish(coder)


def encode_moves(lattices: Sequence[Lattice], patches: Patches, pulls: Pulls) -> tuple[int, bytes]:
    """How many lattices are worth coding, and their payload. `pulls` weigh misses in bits."""
    system_at = cache(lambda at: System.of(lattices[at], spots_of(patches, lattices[at]), pulls))
    most, result = 0.0, (0, b"")
    for levels in range(1, len(lattices) + 1):
        gain, payload = encode_down_to(lattices[:levels], system_at)
        if gain > most:
            most, result = gain, (levels, payload)
        elif most and len(payload) > len(result[1]) + FEW_BYTES:
            break
    return result
