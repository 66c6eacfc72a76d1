"""What the value net sees: eight neighbours, and two channels that were coded before this one.

The part of each neighbour's value that those *references* explain is taken out first, by a local
least-squares fit. What is left are the taps of the mixture, and the inputs are those taps divided
by their spread, so that one net serves fields of any size.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from puncta.jit import inline, kernel
from puncta.nn.functions import clamp, exp, flush, rough_log2, squash
from puncta.nn.lanes import (
    LANES,
    Floats,
    floats,
    floor,
    fma,
    ints,
    most,
    reinterpret,
    sqrt,
    where,
)
from puncta.nn.memory import gather, get, put
from puncta.values.mixture import CANDIDATES, KERNEL, MEAN, SPREAD, TAPS, TREND, TREND_SPREAD

NEIGHBOURS = 8
INPUTS = 96

# On a lattice a neighbour tells most by where it lies, so these offsets each have their own inputs.
SLOTS = np.array([o for o in product((-1, 0, 1), repeat=3) if o < (0, 0, 0) and 0 in o], np.float32)
NEAREST_TAPS, SLOT_TAPS, OTHER_TAPS = TAPS, TAPS + NEIGHBOURS, TAPS + NEIGHBOURS + len(SLOTS)
LESSON_ROWS = OTHER_TAPS + 7
OUTPUTS = KERNEL + LESSON_ROWS - TAPS

# Rows of the working memory: eight for each neighbour, then running moments and a matrix.
VALUE, MISS, FIRST, SECOND, X, Y, Z, WEIGHT, NEAR_ROWS = range(9)
MOMENTS = NEIGHBOURS * NEAR_ROWS
MATRIX = MOMENTS + 8
FITTED = MATRIX + (NEIGHBOURS + 3) * NEIGHBOURS  # two slopes, the zoom and two gains
WORK_ROWS = FITTED + 5

LARGEST_STEP = 2.0**26  # keeps fourth powers finite
LARGEST_OFFSET = 30.0
PRIOR_WEIGHT, MOMENT_MEMORY = 3.0, 50
KRIGING_DECAY, KRIGING_NUGGET = 0.6, 0.005


class Context(NamedTuple):
    """Points in coding order and in whole batches, after one blank batch."""

    places: np.ndarray  # point, (x, y, z, unused)
    neighbours: np.ndarray  # point, neighbour
    turns: np.ndarray  # 0, 1, 2 and so on
    unit: float  # one over the usual distance to the nearest neighbour
    along_records: bool  # the neighbours are the previous records, in turn


class Channel(NamedTuple):
    values: np.ndarray
    table: np.ndarray  # point, (value, miss as float bits, first reference, second reference)
    misses: np.ndarray  # the same memory as floats: column 1 is how far off the guess was
    reference_misses: np.ndarray  # reference, point
    limits: np.ndarray  # of this channel and of the references


@inline
def near(work: np.ndarray, neighbour: int, row: int) -> Floats:
    return get(work, neighbour * NEAR_ROWS + row)


@inline
def squared(x: Floats, y: Floats, z: Floats) -> Floats:
    return fma(x, x, fma(y, y, z * z))


@kernel
def measure_neighbours(context: Context, start: int, work: np.ndarray) -> None:
    """Offsets to the neighbours at a local scale, and weights by distance that add up to 1."""
    here = gather(context.places, context.turns, start, 1)
    for k in range(NEIGHBOURS):
        there = gather(context.places, context.neighbours, start * NEIGHBOURS + k, NEIGHBOURS)
        for axis in range(3):
            put(work, k * NEAR_ROWS + X + axis, (there[axis] - here[axis]) * context.unit)
    # A power of two, so that a lattice stays one: the fourth neighbour lies 1.2 to 2.4 away.
    reach = sqrt(most(squared(near(work, 3, X), near(work, 3, Y), near(work, 3, Z)), 0.01))
    zoom, total = 1.0 / reinterpret(reinterpret(reach * (1 / 1.2)) & 0x7F800000), floats(0.0)
    put(work, FITTED + 2, zoom)
    for k in range(NEIGHBOURS):
        for row in range(X, X + 3):
            put(work, k * NEAR_ROWS + row, flush(clamp(near(work, k, row) * zoom, LARGEST_OFFSET)))
        distance = squared(near(work, k, X), near(work, k, Y), near(work, k, Z)) + 1.0
        weight = most(1.0 / (distance * distance * distance), 1e-5)
        put(work, k * NEAR_ROWS + WEIGHT, weight)
        total += weight
    total = 1.0 / total
    for k in range(NEIGHBOURS):
        put(work, k * NEAR_ROWS + WEIGHT, near(work, k, WEIGHT) * total)


@inline
def centre(work: np.ndarray, row: int) -> Floats:
    total = floats(0.0)
    for k in range(NEIGHBOURS):
        total = fma(near(work, k, WEIGHT), near(work, k, row), total)
    return flush(total)


@inline
def moment(work: np.ndarray, a: int, a_mean: Floats, b: int, b_mean: Floats) -> Floats:
    total = floats(0.0)
    for k in range(NEIGHBOURS):
        product = (near(work, k, a) - a_mean) * (near(work, k, b) - b_mean)
        total = fma(near(work, k, WEIGHT), product, total)
    return total


@inline
def remember(work: np.ndarray, index: int, value: Floats) -> Floats:
    """A running mean, in each lane, of the batches so far."""
    before = get(work, MOMENTS + index)
    put(work, MOMENTS + index, flush(fma(value - before, 1 / MOMENT_MEMORY, before)))
    return before + value * (1 / MOMENT_MEMORY)


@inline
def fit_references(work: np.ndarray, means: tuple[Floats, Floats, Floats]) -> tuple[Floats, ...]:
    """Slopes of the value on both references, drawn towards their usual ones.

    Also each reference's local variance, and how its usual size compares with the value's.
    """
    value, first, second = means
    vv = moment(work, VALUE, value, VALUE, value)
    aa, bb = moment(work, FIRST, first, FIRST, first), moment(work, SECOND, second, SECOND, second)
    ab = moment(work, FIRST, first, SECOND, second)
    av, bv = moment(work, FIRST, first, VALUE, value), moment(work, SECOND, second, VALUE, value)
    # Edges would swamp a plain mean, so each point counts by its own size.
    share = 1.0 / sqrt(vv + aa + bb + 1.0)
    usual = PRIOR_WEIGHT / remember(work, 0, share)
    usual_v = fma(remember(work, 1, vv * share), usual, 0.05)
    usual_a = fma(remember(work, 2, aa * share), usual, 0.05)
    usual_b = fma(remember(work, 3, bb * share), usual, 0.05)
    a, b = (aa + usual_a) * 1.003, (bb + usual_b) * 1.003
    ab = fma(remember(work, 4, ab * share), usual, ab)
    av = fma(remember(work, 5, av * share), usual, av)
    bv = fma(remember(work, 6, bv * share), usual, bv)
    inverse = 1.0 / most(a * b - ab * ab, 1e-3)
    slope_a = flush(clamp((av * b - bv * ab) * inverse, LARGEST_STEP))
    slope_b = flush(clamp((bv * a - av * ab) * inverse, LARGEST_STEP))
    return slope_a, slope_b, aa, bb, sqrt(usual_v / usual_a), sqrt(usual_v / usual_b)


@inline
def likeness(x: Floats, y: Floats, z: Floats) -> Floats:
    distance = sqrt(squared(x, y, z)) * KRIGING_DECAY
    return exp(-distance) * (1.0 + distance)


@inline
def krige(work: np.ndarray, lesson: np.ndarray) -> Floats:
    """The best linear guess for a smooth field, which follows a slope where a mean lags behind.

    Three more rows under a Cholesky factorisation give the products that ordinary kriging needs.
    """
    size = NEIGHBOURS
    for i in range(size):
        x, y, z = near(work, i, X), near(work, i, Y), near(work, i, Z)
        for j in range(i):
            alike = likeness(x - near(work, j, X), y - near(work, j, Y), z - near(work, j, Z))
            put(work, MATRIX + i * size + j, alike)
        put(work, MATRIX + i * size + i, 1 + KRIGING_NUGGET)
        put(work, MATRIX + size * size + i, likeness(x, y, z))
        put(work, MATRIX + (size + 1) * size + i, 1.0)
        put(work, MATRIX + (size + 2) * size + i, get(lesson, NEAREST_TAPS + i))
    to_value, to_one, mean_value, mean_one = floats(0.0), floats(0.0), floats(0.0), floats(0.0)
    for j in range(size):
        pivot, scale = MATRIX + j * size, floats(0.0)
        for row in range(pivot, MATRIX + (size + 3) * size, size):
            entry = get(work, row + j)
            for m in range(j):
                entry = fma(-get(work, row + m), get(work, pivot + m), entry)
            if row == pivot:
                scale = 1.0 / sqrt(most(entry, KRIGING_NUGGET))
            put(work, row + j, flush(entry * scale))
        last = MATRIX + size * size + j
        target, one, value = get(work, last), get(work, last + size), get(work, last + 2 * size)
        to_value, to_one = fma(target, value, to_value), fma(target, one, to_one)
        mean_value, mean_one = fma(one, value, mean_value), fma(one, one, mean_one)
    return clamp(to_value + (1.0 - to_one) * mean_value / mean_one, LARGEST_STEP)


@inline
def fetch_values(context: Context, channel: Channel, start: int, work: np.ndarray) -> Floats:
    """Values count from the nearest neighbour's, and references from the point's own."""
    _, _, first, second = gather(channel.table, context.turns, start, 1)
    base = ints(0)
    for k in range(NEIGHBOURS):
        there = gather(channel.table, context.neighbours, start * NEIGHBOURS + k, NEIGHBOURS)
        if not k:
            base = there[0]
        put(work, k * NEAR_ROWS + VALUE, clamp(floats(there[0] - base), LARGEST_STEP))
        put(work, k * NEAR_ROWS + MISS, reinterpret(there[1]))
        put(work, k * NEAR_ROWS + FIRST, clamp(floats(there[2] - first), LARGEST_STEP))
        put(work, k * NEAR_ROWS + SECOND, clamp(floats(there[3] - second), LARGEST_STEP))
    return floats(base), floats(first), floats(second)


@inline
def in_slot(
    context: Context, work: np.ndarray, lesson: np.ndarray, slot: int
) -> tuple[Floats, ...]:
    """How far a slot is filled, and the tap, miss and references of what fills it."""
    filled, tap, miss, first, second = (
        floats(0.0),
        floats(0.0),
        floats(0.0),
        floats(0.0),
        floats(0.0),
    )
    for k in range(NEIGHBOURS):
        x, y, z = near(work, k, X), near(work, k, Y), near(work, k, Z)
        share = most(1.0 - squared(x - SLOTS[slot, 0], y - SLOTS[slot, 1], z - SLOTS[slot, 2]), 0.0)
        if context.along_records:
            share = floats(k == slot)
        filled += share
        tap = fma(share, get(lesson, NEAREST_TAPS + k), tap)
        miss = fma(share, near(work, k, MISS), miss)
        first = fma(share, near(work, k, FIRST), first)
        second = fma(share, near(work, k, SECOND), second)
    scale = 1.0 / most(filled, 1.0)
    return filled * scale, tap * scale, miss * scale, first * scale, second * scale


@inline
def size_of(x: Floats) -> Floats:
    return squash(rough_log2(abs(x) + 0.25) * 0.5)


@kernel
def describe(
    context: Context,
    channel: Channel,
    start: int,
    work: np.ndarray,
    lesson: np.ndarray,
    inputs: np.ndarray,
) -> None:
    """Write the lesson and the net's inputs for one batch. A small net takes only the first 63."""
    measure_neighbours(context, start, work)
    base, first_here, second_here = fetch_values(context, channel, start, work)
    value, first, second = centre(work, VALUE), centre(work, FIRST), centre(work, SECOND)
    slope_a, slope_b, aa, bb, gain_a, gain_b = fit_references(work, (value, first, second))
    for row, fitted in (0, slope_a), (1, slope_b), (3, gain_a), (4, gain_b):
        put(work, FITTED + row, fitted)
    mean = value - slope_a * first - slope_b * second
    nearest, next_nearest = near(work, 0, VALUE), near(work, 1, VALUE)
    scatter, missed = floats(0.0), floats(0.0)
    for k in range(NEIGHBOURS):
        explained = fma(slope_a, near(work, k, FIRST), slope_b * near(work, k, SECOND))
        tap = flush(clamp(near(work, k, VALUE) - explained - mean, LARGEST_STEP))
        put(lesson, NEAREST_TAPS + k, tap)
        scatter = fma(near(work, k, WEIGHT), abs(tap), scatter)
        missed = fma(near(work, k, WEIGHT), abs(near(work, k, MISS)), missed)
    spread = fma(scatter + missed, 0.4, 0.25)
    scale = 1.0 / spread
    scale_a = 1.0 / (sqrt(fma(first, first, aa)) + 0.5)
    scale_b = 1.0 / (sqrt(fma(second, second, bb)) + 0.5)

    # Exact repeats: of a neighbour, or of how it differs from this point in a reference.
    for k in range(4):
        put(lesson, CANDIDATES + k, near(work, k, VALUE))
    put(lesson, CANDIDATES + 4, -near(work, 0, FIRST))
    if context.along_records:
        # Steps repeat too. The trend is the last step again, or one scaled as the reference's is.
        third = near(work, 2, VALUE)
        put(lesson, CANDIDATES + 5, -next_nearest)
        put(lesson, CANDIDATES + 6, next_nearest - third)
        bend = abs(third - 2.0 * next_nearest)
        earlier_bend = abs(next_nearest - 2.0 * third + near(work, 3, VALUE))
        trend, trend_spread = -next_nearest, where(bend < earlier_bend, bend, earlier_bend) + 0.5
    else:
        put(lesson, CANDIDATES + 5, next_nearest - near(work, 1, FIRST))
        put(lesson, CANDIDATES + 6, -near(work, 0, SECOND))
        trend, trend_spread = get(lesson, NEAREST_TAPS) + mean, spread
    put(lesson, SPREAD, spread)
    put(lesson, MEAN, mean)
    put(lesson, TREND, trend)
    put(lesson, TREND_SPREAD, trend_spread)

    batch, batches = start // LANES, len(channel.values) // LANES
    miss_a = get(channel.reference_misses, batch)
    miss_b = get(channel.reference_misses, batches + batch)
    row = 0
    for tap in (
        miss_a * gain_a,
        miss_b * gain_b,
        first * gain_a,
        second * gain_b,
        krige(work, lesson),
        near(work, 0, MISS),
        near(work, 1, MISS),
    ):
        put(lesson, OTHER_TAPS + row, flush(tap))
        put(inputs, row, squash(flush(tap * scale)))
        row += 1
    same_first = near(work, 0, FIRST) == 0.0
    for feature in (
        size_of(spread),
        size_of(missed),
        size_of(scatter),
        size_of(miss_a),
        size_of(miss_b),
        squash(rough_log2(scale_a) * 0.5 + 1.0),
        squash(rough_log2(scale_b) * 0.5 + 1.0),
        squash(slope_a / gain_a),
        squash(slope_b / gain_b),
        squash(miss_a * scale_a),
        squash(miss_b * scale_b),
        clamp(fma(base + mean, 4 / channel.limits[0], -2.0), 2.0),
        clamp(fma(first_here, 4 / channel.limits[1], -2.0), 2.0),
        clamp(fma(second_here, 4 / channel.limits[2], -2.0), 2.0),
        (mean - floor(mean) - 0.5) * scale,
        next_nearest == nearest,
        same_first,
        same_first * (near(work, 0, SECOND) == 0.0),
        squash(get(lesson, NEAREST_TAPS) * scale),
        near(work, 0, WEIGHT) * 2.0,
        squash(rough_log2(trend_spread * scale) * 0.5),
        squash(flush((trend - mean) * scale)),
        near(work, 2, VALUE) == nearest,
        near(work, 3, VALUE) == nearest,
        near(work, 1, FIRST) == 0.0,
        near(work, 1, WEIGHT) * 2.0,
        squash(get(lesson, NEAREST_TAPS + 1) * scale),
        squash(near(work, 0, FIRST) * scale_a),
        squash(near(work, 1, FIRST) * scale_a),
    ):
        put(inputs, row, feature)
        row += 1
    extra = row + 3 * len(SLOTS) + 1
    for slot in range(len(SLOTS)):
        filled, tap, miss, slot_a, slot_b = in_slot(context, work, lesson, slot)
        put(lesson, SLOT_TAPS + slot, flush(tap))
        put(inputs, row + 3 * slot, filled)
        put(inputs, row + 3 * slot + 1, squash(flush(tap * scale)))
        put(inputs, row + 3 * slot + 2, squash(flush(slot_a * scale_a)))
        put(inputs, extra + 2 * slot, squash(flush(miss * scale)))
        put(inputs, extra + 2 * slot + 1, squash(flush(slot_b * scale_b)))
    put(inputs, extra - 1, size_of(near(work, 0, MISS) * scale))
    row = extra + 2 * len(SLOTS)
    for k in range(2, NEIGHBOURS):
        put(inputs, row + 2 * k - 4, squash(get(lesson, NEAREST_TAPS + k) * scale))
        put(inputs, row + 2 * k - 3, abs(squash(near(work, k - 2, FIRST) * scale_a)))
    put(inputs, INPUTS - 2, size_of(near(work, 1, MISS) * scale))
