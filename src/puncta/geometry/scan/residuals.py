"""From where the sensor's model puts a point to the very numbers in the file.

An axis is a row of *cells*: the steps of a grid, or the floats in order. What the model leaves is
tracked along the beam, across it and above it. That gives each axis a mean and a spread, given the
axes before it, and counters learn the shape. Where the model is exact, this costs almost nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from puncta.geometry.scan.sensor import Vector, dot
from puncta.jit import inline, kernel
from puncta.stream.range_coder import RangeCoder, code_counted, code_uniform, new_counters

# Columns of `Residuals.axes`. With a step of 0, cells are float64 less some low bits.
ORIGIN, STEP, DROPPED = range(3)
MEANS, VARIANCES = range(2)
SMALLEST, LARGEST = 1e-30, 1e30
MANTISSA, BIAS = 52, 1023
SPREADS, PHASES, NODES, WIDEST_SPREAD = 8, 8, 32, 110
ZERO, SIGN, SIZES, LONGEST_RUN = 0, 1, 2, 6  # nodes: then a run of sizes on each side
LENGTHS = SIZES + 2 * LONGEST_RUN
REPEATS = 3 * SPREADS * PHASES * NODES
VARIANCE_RATE, OUTLIER, ROUNDING_VARIANCE = 1 / 16, 16.0, 0.13


class Residuals(NamedTuple):
    """`guesses` and `cells` are 3 x n. `rates` say how fast the three means follow the misses."""

    guesses: np.ndarray
    cells: np.ndarray
    axes: np.ndarray
    rates: np.ndarray
    noise: float  # a first guess at the spread


def room_for(points: int) -> int:
    """In symbols. An axis is at most 70 counted bits, each 1 in the long run, and 62 raw ones."""
    return 40 * points + 4 * REPEATS


def code_residuals(coder: RangeCoder, residuals: Residuals) -> None:
    """Decoding fills the cells."""
    _code_residuals(coder, new_counters(REPEATS + 1), residuals, np.zeros((2, 3)), np.zeros((4, 4)))


@inline
def value_of(axis: np.ndarray, cell: int) -> float:
    if axis[STEP]:
        return axis[ORIGIN] + cell * axis[STEP]
    size = float(np.int64((cell ^ cell >> 63) << int(axis[DROPPED])).view(np.float64))
    size = size if SMALLEST < size < LARGEST else 0.0
    return -size if cell < 0 else size


@inline
def locate(axis: np.ndarray, value: float) -> tuple[int, float, float]:
    """The nearest cell, how far past its middle the value lies in cells, and cells to a unit."""
    if axis[STEP]:
        density = 1 / axis[STEP]
        place = min(max((value - axis[ORIGIN]) * density, -1e18), 1e18)
        cell = np.floor(place + 0.5)
        return int(cell), place - cell, density
    if not SMALLEST < abs(value) < LARGEST:
        return 0, 0.0, 0.0
    bits, dropped = int(np.float64(abs(value)).view(np.int64)), int(axis[DROPPED])
    cell = bits + (1 << dropped >> 1) >> dropped
    exponent = 2 * BIAS + MANTISSA - dropped - (bits >> MANTISSA)
    density = float(np.int64(exponent << MANTISSA).view(np.float64))
    past = (abs(value) - value_of(axis, cell)) * density
    return (~cell, -past, density) if value < 0 else (cell, past, density)


@inline
def code_miss(coder: RangeCoder, counters: np.ndarray, context: int, miss: int) -> int:
    """Nothing, or a sign and a size: short ones in unary, and long ones by their length."""
    if code_counted(coder, counters, context + ZERO, int(miss == 0)):
        return 0
    negative = code_counted(coder, counters, context + SIGN, int(miss < 0))
    wanted, extra = ~miss if negative else miss - 1, 0
    while extra < LONGEST_RUN and code_counted(
        coder, counters, context + SIZES + 2 * extra + negative, int(wanted > extra)
    ):
        extra += 1
    if extra == LONGEST_RUN:
        wanted, length = wanted - (LONGEST_RUN - 1), 0
        while length < 62 and code_counted(
            coder, counters, context + min(LENGTHS + length, NODES - 1), int(wanted >> length > 1)
        ):
            length += 1
        extra += ((1 << length) | code_uniform(coder, 1 << length, wanted - (1 << length))) - 1
    return ~extra if negative else extra + 1


@kernel
def code_cell(
    coder: RangeCoder,
    counters: np.ndarray,
    axis: np.ndarray,
    rank: int,
    belief: tuple[float, float],
    cell: int,
) -> int:
    """Code a cell, given a mean and a variance. Bits well under the spread are sent as they are."""
    centre, past, density = locate(axis, belief[0])
    exponent = int(np.float64(belief[1] * density * density).view(np.int64) >> MANTISSA) - BIAS
    spread = min(max(exponent + 5, 0), WIDEST_SPREAD)  # half octaves, from a quarter of a cell
    shift = max(spread - SPREADS + 2 >> 1, 0)
    phase = 0 if shift else min(int(abs(past) * (2 * PHASES)), PHASES - 1)
    context = ((rank * SPREADS + spread - 2 * shift) * PHASES + phase) * NODES
    # Unsigned, as the cells of two float64 can lie further apart than an int64 holds.
    side, half = np.uint64(-1 if past < 0 else 1), np.uint64(1 << shift >> 1)
    miss = int(np.int64((np.uint64(cell) - np.uint64(centre)) * side + half))
    coarse = code_miss(coder, counters, context, miss >> shift)
    fine = code_uniform(coder, 1 << shift, miss & (1 << shift) - 1) if shift else 0
    return int(np.int64(np.uint64(centre) + (np.uint64(coarse << shift | fine) - half) * side))


@inline
def frame_at(x: float, y: float, z: float) -> tuple[float, tuple[Vector, Vector, Vector]]:
    """The distance, and the directions along the beam, across it and above it."""
    span = math.sqrt(x * x + y * y) + SMALLEST
    distance = math.sqrt(span * span + z * z)
    cosine, sine, level, rise = x / span, y / span, span / distance, z / distance
    above = -cosine * rise, -sine * rise, level
    return distance, ((cosine * level, sine * level, rise), (-sine, cosine, 0.0), above)


@inline
def tidy(value: float) -> float:
    return value if SMALLEST < abs(value) < LARGEST else 0.0


@kernel
def _code_residuals(
    coder: RangeCoder,
    counters: np.ndarray,
    residuals: Residuals,
    state: np.ndarray,
    work: np.ndarray,
) -> None:
    """`work` is the covariance of the axes, with their means in its last row."""
    guesses, cells, axes, rates, noise = residuals
    grid = max(axes[0, STEP], axes[1, STEP], axes[2, STEP])
    # A grid's rounding is the same in all directions, so it must not seem to tie the axes.
    least = grid * grid * ROUNDING_VARIANCE + SMALLEST
    state[VARIANCES, 0] = state[VARIANCES, 1] = state[VARIANCES, 2] = noise * noise
    guess = (np.nan, np.nan, np.nan)
    for point in range(cells.shape[1]):
        last, guess = (
            guess,
            (tidy(guesses[0, point]), tidy(guesses[1, point]), tidy(guesses[2, point])),
        )
        if guess == last:
            same = True
            for axis in range(3):
                same &= cells[axis, point] == cells[axis, point - 1]
            if code_counted(coder, counters, REPEATS, int(same)):
                for axis in range(3):
                    cells[axis, point] = cells[axis, point - 1]
                continue
        distance, frame = frame_at(*guess)
        scale = 1.0 if grid else distance  # floats are as exact as they are small
        means = state[MEANS, 0], state[MEANS, 1] * distance, state[MEANS, 2]
        variances = (
            max(state[VARIANCES, 0] * scale * scale, least),
            max(state[VARIANCES, 1] * scale * scale, least),
            max(state[VARIANCES, 2] * scale * scale, least),
        )
        for a in range(3):
            parts = frame[0][a], frame[1][a], frame[2][a]
            work[3, a] = guess[a] + dot(parts, means)
            parts = parts[0] * variances[0], parts[1] * variances[1], parts[2] * variances[2]
            for b in range(3):
                work[a, b] = dot(parts, (frame[0][b], frame[1][b], frame[2][b]))
        major = int(abs(guess[1]) > abs(guess[0]))
        for rank, axis in enumerate((major, 1 - major, 2)):
            variance = max(work[axis, axis], least)
            belief = work[3, axis], variance
            cells[axis, point] = code_cell(
                coder, counters, axes[axis], rank, belief, cells[axis, point]
            )
            work[axis, 3] = value_of(axes[axis], cells[axis, point])
            surprise = work[axis, 3] - work[3, axis]
            for other in range(rank + 1, 3):
                other = 1 - major if other == 1 else other
                gain = tidy(work[axis, other] / variance)
                work[3, other] += gain * surprise
                work[other, other] -= gain * work[axis, other]
                if other < 2:
                    work[other, 2] -= gain * work[axis, 2]
        miss = work[0, 3] - guess[0], work[1, 3] - guess[1], work[2, 3] - guess[2]
        for part in range(3):
            surprise = dot(frame[part], miss) - means[part]
            step = surprise * rates[part] / (distance if part == 1 else 1.0)
            state[MEANS, part] = tidy(state[MEANS, part] + step)
            square = min(surprise * surprise, OUTLIER * variances[part]) / (scale * scale)
            change = (square - state[VARIANCES, part]) * VARIANCE_RATE
            state[VARIANCES, part] = tidy(state[VARIANCES, part] + change)
