"""The paper's coordinate-based networks (CBNs, section 3.3), evaluated exactly.

A network's parameters are its matrices of outputs by inputs, with any bias in the last column.
Its inputs are a block's latents and a position within the block, from -1 to 1.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from puncta.jit import inline, kernel
from puncta.nn.lanes import LANES, Floats, aligned, floats, floor, fma, least, most, sum_of, where
from puncta.nn.memory import get, put

OUTPUTS, LATENTS = 3, 32
TURN = 2 * math.pi


class Architecture(NamedTuple):
    title: str  # as the paper's plots have it
    latents: int
    shapes: tuple[tuple[int, int], ...]

    @property
    def parameters(self) -> int:
        return sum(rows * columns for rows, columns in self.shapes)


def perceptron(hidden: int) -> Architecture:
    shapes = (hidden, LATENTS + 4), (OUTPUTS, hidden + 1)
    return Architecture(f"mlp(35x{hidden}x3)", LATENTS, shapes)


LINEAR, POSITION_ATTENTION = "linear", "pa"
ARCHITECTURES = {
    LINEAR: Architecture("linear(3x3)", OUTPUTS, ((OUTPUTS, OUTPUTS),)),
    "mlp256": perceptron(256),
    "mlp64": perceptron(64),
    POSITION_ATTENTION: Architecture("pa(3x32x3)", LATENTS, ((LATENTS, 4), (OUTPUTS, LATENTS + 1))),
}


class Head(NamedTuple):
    """The part of a network that runs for each point. Arrays have a hidden unit to a lane."""

    position: np.ndarray  # x, y, z and 1 by hidden units
    output: np.ndarray  # outputs by hidden units
    bias: np.ndarray
    periodic: bool


def head_of(position: np.ndarray, output: np.ndarray, periodic: bool) -> Head:
    parts = position.T, output[:, :-1], output[:, -1]
    position, output, bias = (np.ascontiguousarray(part, np.float32) for part in parts)
    return Head(position, output, bias, periodic)


def split(network: str, matrices: Sequence[np.ndarray]) -> tuple[np.ndarray, Head]:
    """Any of the four networks as a matrix from latents to hidden units, and a head."""
    if network == POSITION_ATTENTION:
        return np.eye(LATENTS), head_of(matrices[0], matrices[1], True)
    if network == LINEAR:  # since relu(z) - relu(-z) is z
        both = np.eye(OUTPUTS, LANES) - np.eye(OUTPUTS, LANES, OUTPUTS)
        output = np.pad(np.hstack([matrices[0], -matrices[0]]), [(0, 0), (0, LANES - 5)])
        return both, head_of(np.zeros((LANES, 4)), output, False)
    hidden, output = matrices
    return hidden[:, :LATENTS].T, head_of(hidden[:, LATENTS:], output, False)


@inline
def sine(angle: Floats) -> Floats:
    """Within 0.00001 for small angles, and the same on every machine."""
    turns = angle * (1 / TURN)
    turns -= floor(turns + 0.5)
    x = least(abs(turns), 0.5 - abs(turns)) * where(turns < 0.0, -TURN, TURN)
    square = fma(x, x, 1e-12)
    series = fma(fma(square, 1 / 362880, -1 / 5040), square, 1 / 120)
    return x * fma(fma(series, square, -1 / 6), square, 1.0)


@inline
def phase_of(head: Head, row: int, rows: int, x: float, y: float, z: float) -> Floats:
    phase = fma(get(head.position, row), x, get(head.position, 3 * rows + row))
    phase = fma(get(head.position, rows + row), y, phase)
    return fma(get(head.position, 2 * rows + row), z, phase)


@inline
def outputs_at(
    head: Head, drive: np.ndarray, first: int, x: float, y: float, z: float
) -> tuple[float, float, float]:
    """`drive`, from its row `first` on, is what the block's latents give each hidden unit."""
    rows, a, b, c = head.output.shape[1] // LANES, floats(0.0), floats(0.0), floats(0.0)
    for row in range(rows):
        phase, latent = phase_of(head, row, rows, x, y, z), get(drive, first + row)
        hidden = latent * sine(phase) if head.periodic else most(latent + phase, 0.0)
        a = fma(hidden, get(head.output, row), a)
        b = fma(hidden, get(head.output, rows + row), b)
        c = fma(hidden, get(head.output, 2 * rows + row), c)
    return sum_of(a) + head.bias[0], sum_of(b) + head.bias[1], sum_of(c) + head.bias[2]


@kernel
def evaluate_points(
    head: Head,
    mix: tuple[np.ndarray, np.ndarray],
    queries: tuple[np.ndarray, np.ndarray],
    drive: np.ndarray,
    results: np.ndarray,
) -> None:
    (latents, matrix), (owners, inside), rows, last = mix, queries, len(drive) // LANES, -1
    for point in range(len(owners)):
        if owners[point] != last:
            last = owners[point]
            for row in range(rows):
                total = floats(0.0)
                for channel in range(latents.shape[1]):
                    total = fma(get(matrix, channel * rows + row), latents[last, channel], total)
                put(drive, row, total)
        x, y, z = inside[point, 0], inside[point, 1], inside[point, 2]
        a, b, c = outputs_at(head, drive, 0, x, y, z)
        results[point, 0], results[point, 1], results[point, 2] = a, b, c


def evaluate(
    head: Head, latents: np.ndarray, mix: np.ndarray, owners: np.ndarray, inside: np.ndarray
) -> np.ndarray:
    """The outputs at positions `inside` the blocks `owners`. All floats are float32."""
    results = np.empty((len(owners), OUTPUTS), np.float32)
    evaluate_points(head, (latents, mix), (owners, inside), aligned(mix.shape[1]), results)
    return results
