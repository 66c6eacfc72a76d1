"""What the nets of a sweep see: a point's own ring so far, and the two rings below it.

The same features serve azimuth steps, ranges and other fields, each with a net of its own. Values
count from the previous point's, and sizes are relative to how far off recent guesses were.
"""

from typing import NamedTuple, Self

import numpy as np

from puncta.jit import inline, kernel
from puncta.nn.functions import clamp, exp, flush, rough_log2, squash
from puncta.nn.lanes import LANES, Floats, aligned, floats, floor, fma, least, most, where
from puncta.nn.memory import gather, get, put
from puncta.values.mixture import MEAN, SPREAD, TREND, form_of

FORM = form_of(trends=3, spikes=7)
CANDIDATES, TAPS = FORM.candidates, FORM.taps
INPUTS, TAP_COUNT = 96, 26
LESSON_ROWS, OUTPUTS = TAPS + TAP_COUNT, FORM.kernel + TAP_COUNT
MARGIN = 8  # blank entries at each end of a table, so that no neighbour lies outside it

# Neighbours: 8 earlier ones in the ring, 5 around the nearest one below, and 3 below that.
EARLIER, BELOW, FURTHER, NEIGHBOURS = 0, 10, 14, 16
# Rows of `Batch.picks`, after one for each neighbour.
HERE, RING, PICK_ROWS = range(NEIGHBOURS, NEIGHBOURS + 3)
# Columns of the table of points.
VALUE, MISS, GUIDE, HINT = range(4)
# What each ring remembers. A level is the logarithm of a miss, and a surface ends at a jump.
QUICK_MEAN, SLOW_MEAN, QUICK_LEVEL, SLOW_LEVEL, LAST_SURFACE, RISE, AGE, SWING, MEMORIES = range(9)
# Rows of `Batch.work`, after four for each neighbour.
MEMORY = 4 * NEIGHBOURS
OFFSETS = MEMORY + MEMORIES  # of the three nearest points below, in this ring's ticks
JUMP, WORK_ROWS = OFFSETS + 3, OFFSETS + 4
LN_2, FIRST_LEVEL = 0.693147, 1.0

Guides = tuple[np.ndarray, np.ndarray]
"""Known beforehand: a guide says which neighbours a point is like, and a hint how it errs."""


class Batch(NamedTuple):
    picks: np.ndarray
    work: np.ndarray
    lesson: np.ndarray

    @classmethod
    def blank(cls) -> Self:
        picks = aligned((PICK_ROWS, LANES), np.int32)
        return cls(picks, aligned((WORK_ROWS, LANES)), aligned((LESSON_ROWS, LANES)))


class Channel(NamedTuple):
    table: np.ndarray  # a point's value and miss are blank until it is coded
    memories: np.ndarray  # the first four of every ring, and then the others
    usual: float  # the commonest value
    column: float  # ticks from one column to the next
    are_steps: bool

    @classmethod
    def blank(
        cls, count: int, rings: int, usual: int, column: float, guides: Guides | None
    ) -> Self:
        table, memories = aligned((count + 2 * MARGIN, 4)), aligned((2, rings, 4))
        table[:, VALUE], memories[0, :, QUICK_LEVEL : SLOW_LEVEL + 1] = usual, FIRST_LEVEL
        if guides:
            table[MARGIN:-MARGIN, GUIDE], table[MARGIN:-MARGIN, HINT] = guides
        return cls(table, memories, float(usual), column, guides is None)


@inline
def near(work: np.ndarray, neighbour: int, column: int = VALUE) -> Floats:
    return get(work, 4 * neighbour + column)


@inline
def level_of(x: Floats) -> Floats:
    return rough_log2(abs(x) + 0.5)


@inline
def signed_log(x: Floats) -> Floats:
    size = rough_log2(abs(x) + 1.0) * 0.3
    return where(x < 0.0, -size, size)


@inline
def within(x: Floats, limit: Floats) -> Floats:
    return where(abs(x) < limit, x, 0.0)


@inline
def offer(rows: np.ndarray, first: int, values: tuple[Floats, ...]) -> int:
    for index in range(len(values)):
        put(rows, first + index, values[index])
    return first + len(values)


@kernel
def describe(channel: Channel, batch: Batch, units: np.ndarray) -> None:
    """Fill in the lesson and the net's inputs, the most telling of them first."""
    picks, work, lesson = batch
    for neighbour in range(NEIGHBOURS):
        offer(work, 4 * neighbour, gather(channel.table, picks, neighbour * picks.shape[1], 1))
    for half in range(2):
        records = channel.memories[half]
        offer(work, MEMORY + 4 * half, gather(records, picks, RING * picks.shape[1], 1))
    _, _, guide, hint = gather(channel.table, picks, HERE * picks.shape[1], 1)
    quick, slow = get(work, MEMORY + QUICK_LEVEL), get(work, MEMORY + SLOW_LEVEL)
    level = 0.5 * quick + 0.3 * slow + 0.2 * level_of(near(work, BELOW, MISS))
    spread = exp(level * LN_2)
    base, sharpness = near(work, 0), 1.0 / spread
    put(lesson, SPREAD, spread)
    put(lesson, MEAN, 0.0)
    lay_taps(work, lesson, spread)
    # A wider gap carries the slope further.
    widening = clamp((guide - near(work, 0, GUIDE)) * 0.25, 4.0) * get(lesson, TAPS)
    offer(lesson, TAPS + TAP_COUNT - 2, (spread * (hint - near(work, 0, HINT)), flush(widening)))
    lay_candidates(channel, work, lesson, spread)

    row = 0
    for tap in 0, 1, 2, 3, 4, 8, 9, 11, 12, 13, 15, 17, 18, 19, 20, 21:
        row = offer(units, row, (squash(get(lesson, TAPS + tap) * sharpness * 0.5),))
    for k in 0, 1, 2, BELOW - 1, BELOW, BELOW + 1, BELOW + 2:
        change = near(work, k) - near(work, k + 1 if k < 3 else k - 1)
        row = offer(units, row, (signed_log(change * sharpness),))
        row = offer(units, row, ((level_of(near(work, k, MISS)) - level) * 0.3,))
    for k in range(2, 7):
        row = offer(units, row, (signed_log(get(lesson, CANDIDATES + k) * sharpness),))
    for k in range(3):
        row = offer(units, row, (squash(get(work, OFFSETS + k) * (1 / channel.column)) * 0.5,))
    for k in 0, 1, BELOW, BELOW + 1:
        flags = near(work, k) == channel.usual, near(work, k) == 0.0
        row = offer(units, row, flags)
        row = offer(units, row, (signed_log(guide - near(work, k, GUIDE)),))
    age = get(work, MEMORY + AGE)
    levels = level * 0.3, (quick - level) * 0.5, (slow - level) * 0.5, level_of(base) * 0.15
    row = offer(units, row, levels)
    row = offer(units, row, (signed_log(guide), hint, near(work, 0, HINT), near(work, BELOW, HINT)))
    trend, swing = get(lesson, TREND) * sharpness, get(work, MEMORY + SWING) * sharpness
    row = offer(units, row, (level_of(age) * 0.3, squash(age * 0.1)))
    row = offer(units, row, (signed_log(trend), squash(swing)))
    row = offer(units, row, (get(lesson, CANDIDATES + 4) == channel.usual - base, floats(1.0)))

    # The nets of fast effort end here.
    for tap in 5, 6, 7, 10, 14, 16, 22:
        row = offer(units, row, (squash(get(lesson, TAPS + tap) * sharpness * 0.5),))
    for k in 3, 4, 5, BELOW - 2, FURTHER, FURTHER + 1:
        row = offer(units, row, ((level_of(near(work, k, MISS)) - level) * 0.3,))
        row = offer(units, row, (signed_log((near(work, k) - base) * sharpness),))
    for k in 1, 2, BELOW - 1, BELOW + 1:
        row = offer(units, row, (near(work, k, HINT), signed_log(near(work, k, MISS) * sharpness)))
    rises = near(work, BELOW) - near(work, FURTHER), near(work, BELOW - 1) - base
    row = offer(units, row, (signed_log(rises[0] * sharpness), signed_log(rises[1] * sharpness)))
    bend = get(lesson, TREND + 4) * sharpness
    offer(units, row, (signed_log(bend), signed_log(near(work, FURTHER, GUIDE))))


@inline
def lay_taps(work: np.ndarray, lesson: np.ndarray, spread: Floats) -> None:
    """Differences that may carry over to this point. Those across a jump are left out."""
    base, corner = near(work, 0), near(work, BELOW - 1)
    slope = least(abs(base - near(work, 1)), abs(near(work, 1) - near(work, 2)))
    jump, joined = fma(spread, 8.0, 2.0 * slope), floats(1.0)
    put(work, JUMP, jump)
    for k in range(1, 8):
        joined *= abs(near(work, k) - near(work, k - 1)) < jump
        put(lesson, TAPS + k - 1, (near(work, k) - base) * joined)
    # On a plane, a change of range below grows with the range.
    ratio = least(most((base + 1.0) / (abs(corner) + 1.0), 0.25), 4.0)
    row = TAPS + 7
    for k in BELOW - 2, BELOW, BELOW + 1, BELOW + 2:
        reach = jump * max(k - BELOW + 1, 1)
        row = offer(lesson, row, (within((near(work, k) - corner) * ratio, reach),))
    for k in BELOW - 1, BELOW, BELOW + 1, FURTHER:
        row = offer(lesson, row, (within(near(work, k) - base, 2.0 * jump),))
    for k in FURTHER, FURTHER + 1:
        row = offer(lesson, row, (within(near(work, k) - near(work, k - 1), jump),))
    for memory in QUICK_MEAN, SLOW_MEAN:
        row = offer(lesson, row, (within(get(work, MEMORY + memory) - base, 2.0 * jump),))
    risen = near(work, BELOW) + get(work, MEMORY + RISE) - base
    row = offer(lesson, row, (within(risen, 2.0 * jump),))
    for k in 0, 1, BELOW, BELOW + 1:
        row = offer(lesson, row, (within(near(work, k, MISS), jump),))


@inline
def lay_candidates(channel: Channel, work: np.ndarray, lesson: np.ndarray, spread: Floats) -> None:
    """Values that may recur exactly, and surfaces to which the ring may jump."""
    base, below, next_below = near(work, 0), near(work, BELOW), near(work, BELOW + 1)
    last, usual = get(work, MEMORY + LAST_SURFACE), floats(channel.usual)
    if channel.are_steps:  # the steps to the columns below
        others = floor(get(work, OFFSETS + 1) + 0.5), floor(get(work, OFFSETS + 2) + 0.5), 2 * usual
    else:
        others = next_below, last, floats(0.0)
    candidates = (base, near(work, 1), below, usual, *others)
    for index in range(len(candidates)):
        put(lesson, CANDIDATES + index, candidates[index] - base)
    jump, further = 2.0 * get(work, JUMP), near(work, FURTHER)
    if channel.are_steps:  # several returns were dropped
        trends = 3 * usual, 4 * usual, floats(0.0)
    else:
        beside = where(abs(next_below - below) > jump, next_below, near(work, BELOW + 2))
        beside = where(abs(near(work, BELOW - 1) - below) > jump, below, beside)
        # Over a plane, one over the range changes evenly from ring to ring.
        above = below * abs(further) / (most(2.0 * abs(further) - below, 0.5 * abs(further)) + 1.0)
        trends = beside, last, above
    for index in range(len(trends)):
        trend = trends[index] - base
        offer(lesson, TREND + 2 * index, (trend, fma(abs(trend), 1 / 16, 2.0 * spread)))


@kernel
def remember(channel: Channel, work: np.ndarray, change: Floats, miss: Floats) -> None:
    """Bring the rings' memories up to date, in `work`."""
    base, level, jump = near(work, 0), level_of(miss), get(work, JUMP)
    value, swing = base + change, get(work, MEMORY + SWING)
    targets = value, value, level, level, value - near(work, BELOW)
    rates = 1 / 4, 1 / 16, 1 / 4, 1 / 32, 1 / 8
    for index, memory in enumerate((QUICK_MEAN, SLOW_MEAN, QUICK_LEVEL, SLOW_LEVEL, RISE)):
        before = get(work, MEMORY + memory)
        put(work, MEMORY + memory, flush(fma(targets[index] - before, rates[index], before)))
    last = get(work, MEMORY + LAST_SURFACE)
    put(work, MEMORY + LAST_SURFACE, where(abs(change) > 2.0 * jump, base, last))
    # For steps, how long since a short one; for the others, since a jump.
    restarts = value < channel.usual if channel.are_steps else abs(change) > jump
    put(work, MEMORY + AGE, where(restarts, 0.0, least(get(work, MEMORY + AGE) + 1.0, 99.0)))
    put(work, MEMORY + SWING, flush(fma(within(change, jump), -0.15, swing * -0.85)))
