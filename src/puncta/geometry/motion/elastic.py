"""Least squares over a lattice's moves: each cell has a matrix, as in finite elements."""

from itertools import product
from typing import NamedTuple, Self

import numpy as np

from puncta.geometry.motion.lattice import Lattice, Spots
from puncta.geometry.neighbourhood import CORNERS
from puncta.jit import inline, kernel
from puncta.nn.lanes import LANES, Floats, aligned, floats, fma
from puncta.nn.memory import get, get_lane, put

TERMS = 24  # of a cell: its corners, and within each the axes
FORCES, ROWS = TERMS, TERMS + 1
TURN_SHARE = 0.1  # of the stiffness against strain, which also holds against turning

LANE_TERMS = np.pad(np.arange(TERMS), (0, LANES - TERMS))
SIDES = np.ascontiguousarray(CORNERS[LANE_TERMS // 3].T, np.float32)
AXES = ((np.arange(3)[:, None] == LANE_TERMS % 3) & (np.arange(LANES) < TERMS)).astype(np.float32)


def cube_stiffness() -> np.ndarray:
    """A cell's rows for the mean squared strain in a unit cube, by Gauss's rule."""
    rows = np.zeros((ROWS, LANES), np.float32)
    for place in product(0.5 + np.array([-1, 1]) / np.sqrt(12), repeat=3):
        shares = np.where(CORNERS, place, 1 - np.array(place))
        slopes = shares.prod(axis=1, keepdims=True) / shares * (2 * CORNERS - 1)
        gradient = np.einsum("cb,ad->abcd", slopes, np.eye(3)).reshape(3, 3, TERMS)
        strain = (gradient + gradient.transpose(1, 0, 2)) / 2
        for part, share in (strain, 1), (gradient, TURN_SHARE):
            rows[:TERMS, :TERMS] += share / 8 * np.einsum("abi,abj->ij", part, part)
    return rows


STIFFNESS = cube_stiffness()


class Pulls(NamedTuple):
    """What some places ask for: the move `d` that makes `d . metric . d - 2 force . d` least."""

    metrics: np.ndarray  # axis, axis, place
    forces: np.ndarray


@inline
def by_axis(values: np.ndarray, place: int) -> Floats:
    x, y, z = values[0, place], values[1, place], values[2, place]
    return fma(get(AXES, 0), x, fma(get(AXES, 1), y, get(AXES, 2) * z))


@kernel
def assemble(spots: Spots, pulls: Pulls, matrices: np.ndarray, scratch: np.ndarray) -> None:
    for place in range(spots.size):
        first = spots.cells[place] * ROWS
        if first < 0:
            continue
        weights = floats(1.0)
        for axis in range(3):
            weights *= abs(1.0 - get(SIDES, axis) - spots.shares[axis, place])
        put(scratch, 0, weights)
        for axis in range(3):
            line = weights * by_axis(pulls.metrics[axis], place)
            for term in range(axis, TERMS, 3):
                put(matrices, first + term, fma(line, scratch[term], get(matrices, first + term)))
        force = by_axis(pulls.forces, place)
        put(matrices, first + FORCES, fma(weights, force, get(matrices, first + FORCES)))


@inline
def add_to_nodes(
    terms: Floats, corners: np.ndarray, result: np.ndarray, scratch: np.ndarray
) -> None:
    put(scratch, 0, terms)
    for corner in range(8):
        for axis in range(3):
            result[corners[corner], axis] += scratch[3 * corner + axis]


@kernel
def multiply_out(
    matrices: np.ndarray,
    corners: np.ndarray,
    moves: np.ndarray,
    result: np.ndarray,
    scratch: np.ndarray,
) -> None:
    for cell in range(len(corners)):
        x = y = z = floats(0.0)
        for corner in range(8):
            node, row = corners[cell, corner], cell * ROWS + 3 * corner
            x = fma(get(matrices, row), moves[node, 0], x)
            y = fma(get(matrices, row + 1), moves[node, 1], y)
            z = fma(get(matrices, row + 2), moves[node, 2], z)
        add_to_nodes(x + y + z, corners[cell], result, scratch)


@kernel
def gather_nodes(
    matrices: np.ndarray, corners: np.ndarray, blocks: np.ndarray, forces: np.ndarray
) -> None:
    for cell in range(len(corners)):
        for term in range(TERMS):
            node, axis = corners[cell, term // 3], term % 3
            forces[node, axis] += get_lane(matrices, cell * ROWS + FORCES, term)
            for other in range(3):
                entry = get_lane(matrices, cell * ROWS + term, term - axis + other)
                blocks[node, axis, other] += entry


def inner(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.einsum("na,na->", first, second))


class System(NamedTuple):
    """Moves and forces have a row of three float32 for each node."""

    matrices: np.ndarray
    corners: np.ndarray
    blocks: np.ndarray  # what ties each node to itself
    forces: np.ndarray
    scratch: np.ndarray

    @classmethod
    def of(
        cls,
        lattice: Lattice,
        spots: Spots,
        pulls: Pulls,
        stiffness: float = 0.0,
        rest: np.ndarray | None = None,
    ) -> Self:
        """The lattice is free of strain where its nodes have made the moves of `rest`."""
        matrices = aligned((len(lattice.cells), ROWS, LANES), blank=False)
        matrices[:] = np.float32(stiffness) * STIFFNESS
        if rest is not None:
            terms = rest[lattice.corners].reshape(-1, TERMS)
            matrices[:, FORCES] = np.einsum("ct,tl->cl", terms, matrices[0, :TERMS])
        nodes, scratch = len(lattice.nodes), aligned(LANES)
        pulls = Pulls(*(np.ascontiguousarray(part, np.float32) for part in pulls))
        assemble(spots, pulls, matrices, scratch)
        blocks, forces = np.zeros((nodes, 3, 3), np.float32), np.zeros((nodes, 3), np.float32)
        gather_nodes(matrices, lattice.corners, blocks, forces)
        return cls(matrices, lattice.corners, blocks, forces, scratch)

    def times(self, moves: np.ndarray) -> np.ndarray:
        result = np.zeros_like(self.forces)
        multiply_out(self.matrices, self.corners, moves, result, self.scratch)
        return result

    def solve(self, forces: np.ndarray, ridge: np.ndarray | float, rounds: int) -> np.ndarray:
        """By conjugate gradients. `ridge` is added to the diagonal, and must be positive."""
        scales = 1 / (np.einsum("naa->na", self.blocks) + ridge)
        moves, left, way = np.zeros_like(forces), forces.copy(), forces * scales
        first = size = inner(left, way)
        for _ in range(rounds):
            response = self.times(way) + ridge * way
            if not (size > 1e-6 * first and (curve := inner(way, response)) > 0):
                break
            moves += size / curve * way
            left -= size / curve * response
            size, last = inner(left, left * scales), size
            way = left * scales + size / last * way
        return moves
