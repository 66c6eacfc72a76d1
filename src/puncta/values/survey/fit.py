"""A least-squares fit in each lane, over that lane's recent records.

A fit is one array of rows. Its user writes the inputs from row 0 on and calls `estimate`. Once the
truth is known, `observe` adds the example, and `solve` or `renew` brings the slopes up to date.
"""

import numpy as np

from puncta.jit import inline, kernel
from puncta.nn.functions import clamp, flush
from puncta.nn.lanes import LANES, Floats, floats, fma, most, sum_of
from puncta.nn.memory import get, put

SIDE = 16  # the inputs and the truth are at most this many
WEIGHT, MEMORY, SLOPES = SIDE, SIDE + 1, SIDE + 2
MOMENTS = SLOPES + SIDE  # the lower triangle of a square
FACTORS = MOMENTS + SIDE * SIDE
FIT_ROWS = FACTORS + SIDE * SIDE
RELATIVE_RIDGE = 1.001  # keeps float32 from failing on inputs that repeat each other
LARGEST_INPUT, LARGEST_SLOPE = 2.0**32, 2.0**20
LARGEST_WEIGHTED = 1e5
RENEW_EVERY, EARLY_ROWS, POOLED = 8, 128, 0.1


@inline
def offer(fit: np.ndarray, row: int, value: Floats) -> None:
    put(fit, row, flush(clamp(value, LARGEST_INPUT)))


@inline
def estimate(fit: np.ndarray, size: int) -> Floats:
    total = floats(0.0)
    for row in range(size):
        total = fma(get(fit, row), get(fit, SLOPES + row), total)
    return flush(clamp(total, LARGEST_INPUT))


@inline
def observe(fit: np.ndarray, size: int, truth: Floats, noise: Floats, memory: Floats) -> None:
    """The example counts by one over its `noise` squared, and older ones fade by `memory`."""
    offer(fit, size, truth)
    put(fit, WEIGHT, 1.0 / noise)
    put(fit, MEMORY, memory)
    add_example(fit, size)


@kernel
def add_example(fit: np.ndarray, size: int) -> None:
    for i in range(size + 1):
        put(fit, i, flush(clamp(get(fit, i) * get(fit, WEIGHT), LARGEST_WEIGHTED)))
        for j in range(i + 1):
            at = MOMENTS + i * SIDE + j
            put(fit, at, flush(fma(get(fit, i), get(fit, j), get(fit, at) * get(fit, MEMORY))))


@kernel
def solve(fit: np.ndarray, size: int, ridge: float) -> None:
    """By an LDL factorisation, with the truth as one more row."""
    for j in range(size):
        pivot, scale = FACTORS + j * SIDE, floats(0.0)
        for i in range(j, size + 1):
            entry = get(fit, MOMENTS + i * SIDE + j)
            if i == j:
                entry = fma(entry, RELATIVE_RIDGE, ridge)
            for k in range(j):
                entry = fma(
                    -get(fit, FACTORS + i * SIDE + k), get(fit, FACTORS + k * SIDE + j), entry
                )
            if i == j:
                scale = 1.0 / most(entry, ridge)
            else:
                put(fit, pivot + i, flush(entry))
                put(fit, FACTORS + i * SIDE + j, flush(clamp(entry * scale, LARGEST_SLOPE)))
    for j in range(size - 1, -1, -1):
        slope = get(fit, FACTORS + size * SIDE + j)
        for i in range(j + 1, size):
            slope = fma(-get(fit, FACTORS + i * SIDE + j), get(fit, SLOPES + i), slope)
        put(fit, SLOPES + j, flush(clamp(slope, LARGEST_SLOPE)))


@kernel
def renew(fit: np.ndarray, size: int, row: int) -> None:
    """Now and then, draw each lane's sums towards the mean of all lanes, and solve."""
    if row % (4 if row < EARLY_ROWS else RENEW_EVERY):
        return
    for i in range(size + 1):
        for at in range(MOMENTS + i * SIDE, MOMENTS + i * SIDE + i + 1):
            own = get(fit, at)
            put(fit, at, flush(fma(sum_of(own) * np.float32(1 / LANES) - own, POOLED, own)))
    solve(fit, size, 2.0)


@inline
def move_origin(fit: np.ndarray, size: int, row: int, distance: Floats) -> None:
    """Rewrite the past as if input `row` had always been less by `distance` times input 0."""
    own, first = MOMENTS + row * SIDE, get(fit, MOMENTS)
    square = get(fit, own + row) - distance * (2.0 * get(fit, own) - distance * first)
    for k in range(size + 1):
        at = own + k if k < row else MOMENTS + k * SIDE + row
        put(fit, at, flush(fma(-distance, get(fit, MOMENTS + k * SIDE), get(fit, at))))
    put(fit, own + row, flush(most(square, 0.0)))
